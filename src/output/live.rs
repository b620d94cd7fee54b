//! The display on a terminal: a bar for each node, and a line for each thing that is waited for.

use std::time::Duration;

use console::Term;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use itertools::Itertools;

use super::Layout;
use crate::event::Status;
use crate::snapshot::Str;
use crate::text::{printable, some_of, span};

const MOST_BARS: usize = 8;
const MOST_LINES_EACH: usize = 3;

/// Where a roll stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fleet {
    pub done: Vec<Str>,
    pub in_progress: Vec<Str>,
    pub waiting: Vec<Str>,
    /// At the pace so far.
    pub time_left: Option<Duration>,
}

impl Fleet {
    pub fn describe(&self) -> String {
        let parts = [("done", &self.done), ("in progress", &self.in_progress), ("waiting", &self.waiting)];
        let part = |(label, nodes): (&str, &Vec<Str>)| match nodes.len() {
            0 => format!("0 {label}"),
            number => format!("{number} {label} ({})", some_of(nodes, 2)),
        };
        let left = self.time_left.map(|left| format!("; about {} left", span(left)));
        format!("Roll: {}{}", parts.map(part).join(", "), left.unwrap_or_default())
    }
}

pub struct Live {
    all: MultiProgress,
    bars: Vec<ProgressBar>,
    text: ProgressBar,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ")
}

impl Live {
    pub fn new() -> Self {
        let all = MultiProgress::with_draw_target(ProgressDrawTarget::stderr());
        let text = all.add(ProgressBar::no_length().with_style(style("{msg}")));
        Self { all, bars: Vec::new(), text }
    }

    /// Prints above the display.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.all.suspend(print)
    }

    pub fn draw(&mut self, status: &Status, fleet: Option<&Fleet>, age: Duration) {
        let mut nodes: Vec<_> = status.nodes.iter().collect();
        if nodes.len() > MOST_BARS {
            nodes = nodes.into_iter().sorted_by_key(|node| node.done == node.total).take(MOST_BARS).collect();
        }
        for bar in self.bars.drain(nodes.len().min(self.bars.len())..) {
            bar.finish_and_clear();
            self.all.remove(&bar);
        }
        while self.bars.len() < nodes.len() {
            let bar = ProgressBar::new(0).with_style(style("{prefix} [{wide_bar}] {pos:>3}/{len} pods gone"));
            self.bars.push(self.all.insert_before(&self.text, bar));
        }
        let name_width = nodes.iter().map(|node| node.node.len()).max().unwrap_or_default();
        for (bar, node) in self.bars.iter().zip(&nodes) {
            bar.set_prefix(format!("{:name_width$}", printable(&node.node)));
            bar.set_length(node.total as u64);
            bar.set_position(node.done as u64);
        }
        self.text.set_message(lines(status, fleet, age, nodes.len()));
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.bars.iter().chain([&self.text]).for_each(ProgressBar::finish_and_clear);
    }
}

fn lines(status: &Status, fleet: Option<&Fleet>, age: Duration, bars: usize) -> String {
    let term = Term::stderr();
    let layout = Layout::of(&term, false);
    let fleet = fleet.map(|fleet| layout.paragraph(&fleet.describe(), "  "));
    let mut room = usize::from(term.size().0).saturating_sub(bars + 6).clamp(2, 16);
    let mut shown = Vec::new();
    for item in &status.waiting {
        let text =
            layout.paragraph(&format!("{:>6}  {}", span(item.for_how_long + age), item.describe()), &" ".repeat(10));
        let lines: Vec<_> = text.lines().take(MOST_LINES_EACH).collect();
        let Some(rest) = room.checked_sub(lines.len()) else { break };
        room = rest;
        shown.push(lines.join("\n"));
    }
    let hidden = status.waiting.len() - shown.len();
    shown.into_iter().chain((hidden > 0).then(|| format!("        and {hidden} more"))).chain(fleet).join("\n")
}

//! The display on a terminal: a line for each node that is out, and one for each thing that is waited for.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indicatif::{InMemoryTerm, ProgressBar, ProgressDrawTarget, ProgressStyle};
use itertools::Itertools;

use super::Layout;
use crate::event::{NodeProgress, Status, Waiting};
use crate::snapshot::Str;
use crate::text::{count, printable, some_of, span};

const MOST_LINES_EACH: usize = 3;
const MOST_WAITING_LINES: usize = 16;
const WIDEST_BAR: usize = 40;
const NARROWEST_BAR: usize = 5;

/// Where a roll stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fleet {
    pub done: Vec<Str>,
    pub in_progress: Vec<Str>,
    pub waiting: Vec<Str>,
}

/// A roll as it has been seen to go.
#[derive(Default)]
pub struct RollProgress {
    fleet: Fleet,
    /// Since when each node is out, and the last thing that was said of it.
    out: BTreeMap<Str, (Instant, String)>,
    /// How long the finished nodes were out.
    took: Vec<Duration>,
    widest: usize,
}

impl RollProgress {
    pub fn update(&mut self, fleet: Fleet, now: Instant) {
        let back = self.out.extract_if(.., |name, _| !fleet.in_progress.contains(name));
        self.took.extend(back.filter(|(name, _)| fleet.done.contains(name)).map(|(_, (since, _))| now - since));
        for name in &fleet.in_progress {
            self.out.entry(name.clone()).or_insert((now, "starting".into()));
        }
        self.widest = self.widest.max(fleet.in_progress.len());
        self.fleet = fleet;
    }

    pub fn note(&mut self, node: &str, message: &str) {
        if let Some((_, last)) = self.out.get_mut(node) {
            message.clone_into(last);
        }
    }

    /// Each node is taken to need the mean of those before it, and to start when one of the widest window is back.
    fn time_left(&self, now: Instant) -> Option<Duration> {
        let mean = self.took.iter().sum::<Duration>().checked_div(self.took.len() as u32)?;
        let rest = self.out.values().map(|(since, _)| mean.saturating_sub(now - *since));
        let free_in = rest.pad_using(self.widest, |_| Duration::ZERO).sorted().collect_vec();
        let ends = (0..self.fleet.waiting.len())
            .map(|at| free_in[at % free_in.len()] + mean * (at / free_in.len() + 1) as u32);
        ends.chain(free_in.last().copied()).max().filter(|left| left.as_secs() > 0)
    }

    pub fn describe(&self, now: Instant, names_nodes: bool) -> String {
        let Fleet { done, in_progress, waiting } = &self.fleet;
        let total = count(done.len() + in_progress.len() + waiting.len(), "node");
        let out = match names_nodes && !in_progress.is_empty() {
            true => format!("{} out ({})", in_progress.len(), some_of(in_progress, 3)),
            false => format!("{} out", in_progress.len()),
        };
        let left = self.time_left(now).map_or_default(|left| format!(", about {} left", span(left)));
        format!("Roll: {} of {total} done, {out}{left}", done.len())
    }
}

/// `age` is that of the status. No line reaches the last column, where a terminal may wrap.
pub fn render(layout: &Layout, status: &Status, age: Duration, roll: Option<&RollProgress>, now: Instant) -> String {
    let layout = &layout.narrowed(1);
    let out = roll.into_iter().flat_map(|roll| &roll.out).collect::<BTreeMap<_, _>>();
    let progress = |name: &Str| status.nodes.iter().find(|node| node.node == name);
    let is_about_node = |item: &Waiting, name: &Str| item.subject.is_none() && item.node.as_ref() == Some(name);
    let mut names = status.nodes.iter().map(|node| &node.node).chain(out.keys().copied()).unique().collect_vec();
    let (all, most) = (names.len(), layout.height / 2);
    if all > most {
        names.sort_by_key(|name| progress(name).is_some_and(|node| node.done == node.total));
        names.truncate(most);
    }
    let name_width = names.iter().map(|name| name.len()).max().unwrap_or_default();
    let mut waiting = status.waiting.iter().collect_vec();
    let mut lines = Vec::new();
    for name in &names {
        let for_how_long = out.get(name).map(|(since, _)| format!("{:>6}  ", span(now - *since)));
        let lead = format!("{name:name_width$}  {}", for_how_long.unwrap_or_default());
        let space = layout.width.saturating_sub(lead.len());
        let state = match (progress(name), waiting.iter().position(|item| is_about_node(item, name))) {
            (Some(node), _) => bar(node, space),
            (None, Some(at)) if waiting[at].reason.len() <= space => waiting.remove(at).reason.clone(),
            _ => out.get(name).map_or_default(|(_, last)| last.clone()),
        };
        lines.push(printable(&(lead + &state)).into_owned());
    }
    lines.extend((all > most).then(|| format!("and {} more", count(all - most, "node"))));
    let mut space = layout.height.saturating_sub(lines.len() + 5).min(MOST_WAITING_LINES);
    for (at, item) in waiting.iter().enumerate() {
        let text = format!("{:>6}  {}", span(item.for_how_long + age), item.describe());
        let text = layout.paragraph(&text, &" ".repeat(10));
        let own = text.lines().take(MOST_LINES_EACH).map(str::to_owned).collect_vec();
        let Some(rest) = space.checked_sub(own.len()) else {
            lines.push(format!("        and {} more", waiting.len() - at));
            break;
        };
        space = rest;
        lines.extend(own);
    }
    lines.extend(roll.map(|roll| roll.describe(now, false)));
    let lines = lines.iter().take(layout.height.saturating_sub(2));
    lines.map(|line| console::truncate_str(line, layout.width, "...")).join("\n")
}

/// Drawn off screen, since only the writer's thread may touch the terminal.
fn bar(node: &NodeProgress, space: usize) -> String {
    let width = space.saturating_sub("[] 999/999 pods gone".len()).min(WIDEST_BAR);
    let bar = if width < NARROWEST_BAR { String::new() } else { format!("[{{bar:{width}}}] ") };
    let style = ProgressStyle::with_template(&(bar + "{pos:>3}/{len} pods gone")).expect("a template of our own");
    let screen = InMemoryTerm::new(1, 2 * WIDEST_BAR as u16);
    let target = ProgressDrawTarget::term_like(Box::new(screen.clone()));
    let progress = ProgressBar::with_draw_target(Some(node.total as u64), target);
    progress.with_style(style.progress_chars("= ")).with_position(node.done as u64).abandon();
    screen.contents()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fleet(done: &str, in_progress: &str, waiting: &str) -> Fleet {
        let nodes = |letters: &str| letters.chars().map(|letter| format!("node-{letter}").into()).collect();
        Fleet { done: nodes(done), in_progress: nodes(in_progress), waiting: nodes(waiting) }
    }

    #[test]
    fn a_roll_shows_each_node_that_is_out_and_the_time_left() {
        let (start, mut roll) = (Instant::now(), RollProgress::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        roll.update(fleet("", "a", "bcdefgh"), at(0));
        assert_eq!(roll.describe(at(5), true), "Roll: 0 of 8 nodes done, 1 out (node-a)");
        roll.update(fleet("a", "bcd", "efgh"), at(100));
        roll.note("node-d", "running the command");
        let wait = |node: &str, subject: Option<&str>, reason| Waiting {
            node: Some(node.into()),
            subject: subject.map(Into::into),
            ..Waiting::of_run(reason, Duration::from_secs(7))
        };
        let status = Status {
            nodes: vec![NodeProgress { node: "node-b".into(), done: 3, total: 12 }],
            waiting: vec![wait("node-b", Some("shop/db-0"), "terminating"), wait("node-c", None, "not Ready yet")],
        };
        insta::assert_snapshot!(render(&Layout::plain(80, 24), &status, Duration::ZERO, Some(&roll), at(130)), @r"
        node-b     30s  [==========                              ]   3/12 pods gone
        node-c     30s  not Ready yet
        node-d     30s  running the command
            7s  shop/db-0: terminating
        Roll: 1 of 8 nodes done, 3 out, about 4m30s left
        ");
    }

    #[test]
    fn the_display_fits_any_terminal() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..300 {
            let (width, height) = (rng.usize(10..200), rng.usize(3..60));
            let node = |at| NodeProgress { node: format!("{}{at}", "n".repeat(at * 3)).into(), done: at, total: 9 };
            let wait = |at| Waiting::of_run("word\n".repeat(at * 3), Duration::ZERO);
            let status = Status {
                nodes: (0..rng.usize(..40)).map(node).collect(),
                waiting: (0..rng.usize(..40)).map(wait).collect(),
            };
            let text = render(&Layout::plain(width, height), &status, Duration::ZERO, None, Instant::now());
            assert!(text.lines().count() < height && text.lines().all(|line| line.len() < width), "{text}");
        }
    }
}

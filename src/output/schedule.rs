//! How a roll would go: its width, what limits that, and the order of the nodes.

use console::Style;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::Layout;
use super::layout::line;
use crate::plan::schedule::Schedule;
use crate::text::{count, some_of};

const MOST_STEPS: usize = 6;
const MOST_NAMES: usize = 9;

/// How a roll would go. Each node has its own `step`.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Schedule")]
pub struct Report {
    /// The most nodes that are out at once.
    width: usize,
    /// Why no more are.
    limited_by: String,
    steps: usize,
    /// How much of the other nodes' CPU or memory is requested at that width. Null where that is unknown.
    requested_percent: Option<u32>,
}

impl Report {
    pub fn new(schedule: &Schedule) -> Self {
        Self {
            width: schedule.width(),
            limited_by: schedule.bound.to_string(),
            steps: schedule.steps.len(),
            requested_percent: schedule.utilisation.map(|share| (share * 100.0).round() as u32),
        }
    }
}

/// `None` where there is no order to show.
pub fn summary(schedule: &Schedule) -> Option<String> {
    schedule.steps.iter().flatten().nth(1)?;
    let Report { width, limited_by, steps, requested_percent } = Report::new(schedule);
    let pace = if width == 1 { "One node".to_owned() } else { format!("Up to {width} nodes") };
    let mut summary = format!("{pace} at a time: {limited_by}. That makes {}", count(steps, "step"));
    summary +=
        if schedule.limit.is_none() && width > 1 { "; the first node goes alone, to prove the command." } else { "." };
    if let Some(percent) = requested_percent {
        summary += &format!(" The other nodes get {percent}% full, by requests.");
    }
    Some(summary)
}

pub fn render(layout: &Layout, schedule: &Schedule) -> Option<String> {
    let summary = summary(schedule)?;
    let (most_steps, most_names) = if layout.shows_all { (usize::MAX, usize::MAX) } else { (MOST_STEPS, MOST_NAMES) };
    let order = match schedule.width() {
        1 => layout.paragraph(&format!("Order: {}.", some_of(schedule.steps.iter().flatten(), most_names)), "  "),
        _ => table(layout, schedule, most_steps, most_names),
    };
    Some([layout.heading("Schedule", Style::new()), layout.paragraph(&summary, ""), order].join("\n"))
}

fn table(layout: &Layout, schedule: &Schedule, most_steps: usize, most_names: usize) -> String {
    let has_zones = schedule.steps.iter().flatten().any(|name| schedule.zone_of(name).is_some());
    let rows = (1..).zip(&schedule.steps).take(most_steps).map(|(step, names): (usize, _)| {
        let zones = names.iter().filter_map(|name| schedule.zone_of(name)).sorted().dedup().join(", ");
        [Some(line(step)), has_zones.then(|| line(zones)), Some(line(some_of(names, most_names)))]
            .into_iter()
            .flatten()
            .collect()
    });
    let table = layout.table(if has_zones { &["STEP", "ZONE", "NODES"] } else { &["STEP", "NODES"] }, rows);
    let rest = Some(schedule.steps.len().saturating_sub(most_steps)).filter(|rest| *rest > 0);
    let rest = rest.map_or_default(|rest| format!("-o wide lists {} more. ", count(rest, "step")));
    format!(
        "{table}\n{}",
        layout.paragraph(&format!("{rest}A node starts as soon as another is back, so the order can change."), "")
    )
}

//! Whose turn it is, when only so many nodes may be out of service at once.

use std::collections::HashMap;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;

use crate::snapshot::{Amount, Node, Store, Str};
use crate::stored::{Record, Serviced};
use crate::text::{elapsed, some_of};

/// How long a roll's claim on a node lasts unless it is renewed.
pub const ATTENDANCE: Duration = Duration::from_secs(12);
/// A claim that ran out this long ago needs no watching, whatever its writer's clock was.
const LONG_LAPSED: Duration = Duration::from_secs(600);

/// `--max-unavailable`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Limit {
    Fixed(Amount),
    Auto,
}

impl Default for Limit {
    fn default() -> Self {
        Self::Fixed(Amount::Count(1))
    }
}

impl Limit {
    /// `None` where only safety sets one.
    pub fn of(&self, total: usize) -> Option<usize> {
        match self {
            Self::Fixed(amount) => Some(amount.rounded_down(total.try_into().unwrap_or(u32::MAX)).max(1) as usize),
            Self::Auto => None,
        }
    }
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_suffix('%').map_or_else(|| (text.parse(), false), |share| (share.parse(), true)) {
            (Ok(count @ 1..), false) => Ok(Self::Fixed(Amount::Count(count))),
            (Ok(1..=100), true) => Ok(Self::Fixed(Amount::Percent(text.into()))),
            _ if text == "auto" => Ok(Self::Auto),
            _ => Err("expected a number from 1 up, a percentage from 1% to 100%, or auto"),
        }
    }
}

/// The nodes that some run has taken out of service, apart from ours.
pub fn out_of_service(nodes: &Store<Node>, is_ours: impl Fn(&Str) -> bool) -> Vec<Str> {
    nodes.iter().filter(|node| Record::holds(node) && !is_ours(node.name())).map(|node| node.name().clone()).collect()
}

pub fn crowded_by(others: &[Str]) -> String {
    format!("--max-unavailable allows no more while these are out of service: {}", some_of(others, 10))
}

/// For a drain without a command, which needs all its nodes at once. The error is what is in the way.
pub fn check(all: &Store<Node>, nodes: &[Str], limit: Option<usize>) -> Result<(), String> {
    let are_out_already = all.all_named(nodes).all(|node| Record::holds(node));
    let Some(limit) = limit.filter(|_| !are_out_already) else { return Ok(()) };
    let others = out_of_service(all, |name| nodes.contains(name));
    if others.len() + nodes.len() <= limit { Ok(()) } else { Err(crowded_by(&others)) }
}

/// For a roll, which can start with one node. Those of its targets that are out already go first.
pub fn check_roll(all: &Store<Node>, targets: &[Str], unfinished: &[Str], limit: Option<usize>) -> Result<(), String> {
    let others = out_of_service(all, |name| targets.contains(name));
    let has_one_out = all.all_named(unfinished).any(|node| Record::holds(node));
    if has_one_out || limit.is_none_or(|limit| others.len() < limit) { Ok(()) } else { Err(crowded_by(&others)) }
}

/// A roll holds no claim between a node's return and its next step, which may be to remove its marks. So a new
/// mark that tells of no failure is no sign yet of an unfinished roll.
pub fn check_marks(all: &Store<Node>, names: &[Str], own_command: &str, now: Timestamp) -> Result<(), String> {
    let is_new = |mark: Serviced| {
        mark.roll.command != own_command && mark.failure.is_none() && elapsed(mark.at, now) < ATTENDANCE
    };
    match all.all_named(names).find(|node| Serviced::in_force(node, now).is_some_and(is_new)) {
        Some(node) => Err(format!("another roll has only just finished {}", node.name())),
        None => Ok(()),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attendance {
    Nobody,
    /// There is a claim, and it has not been watched for long enough to tell.
    Unknown,
    Renewed,
}

/// Tells whether another run is at work on a node. Like client-go with a Lease, it goes by how long the
/// claim has been seen unchanged, since its writer's clock may be wrong or may have slept.
#[derive(Default)]
pub struct CommandClaims(HashMap<Str, (Timestamp, Timestamp, Attendance)>);

impl CommandClaims {
    /// The error names one of these nodes that another roll may be at work on.
    pub fn check(&mut self, all: &Store<Node>, names: &[Str], now: Timestamp) -> Result<(), String> {
        let nodes = all.all_named(names);
        let claimed: Vec<_> = nodes.filter(|node| self.observe(node, now) != Attendance::Nobody).collect();
        match claimed.first().and_then(|node| Some((node.name(), Record::in_force(node)?))) {
            Some((name, record)) => Err(format!("the roll of {} is still at work on {name}", record.by)),
            None => Ok(()),
        }
    }
    pub fn observe(&mut self, node: &Node, now: Timestamp) -> Attendance {
        let claim = Record::in_force(node).and_then(|record| record.attended_until);
        let Some(until) = claim.filter(|until| elapsed(*until, now) < LONG_LAPSED) else {
            self.0.remove(node.name());
            return Attendance::Nobody;
        };
        let seen = self.0.entry(node.name().clone()).or_insert((until, now, Attendance::Unknown));
        if seen.0 != until {
            *seen = (until, now, Attendance::Renewed);
        }
        if elapsed(seen.1, now) < ATTENDANCE { seen.2 } else { Attendance::Nobody }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Cluster, noon};
    use crate::stored::Stored;

    fn out(record: &Record) -> String {
        format!(
            "metadata: {{annotations: {{safe-drain/record: '{}'}}}}, spec: {{unschedulable: true}}",
            record.encode()
        )
    }

    fn at(second: u64) -> Timestamp {
        noon() + Duration::from_secs(second)
    }

    #[test]
    fn nodes_that_others_drained_count_against_the_limit() {
        let nodes = Cluster::of("bc").node("a", &out(&Record::default())).0.nodes;
        let [a, b, c] = ["a", "b", "c"].map(|name| [Str::from(name)]);
        assert!(check(&nodes, &b, Some(1)).is_err_and(|obstacle| obstacle.ends_with(": a")));
        assert!(check(&nodes, &b, Some(2)).and(check(&nodes, &b, None)).and(check(&nodes, &a, Some(1))).is_ok());
        let rest = [b, c].concat();
        assert!(check(&nodes, &rest, Some(2)).is_err() && check_roll(&nodes, &rest, &rest, Some(2)).is_ok());
        assert!(check_roll(&nodes, &rest, &rest, Some(1)).is_err());
    }

    #[test]
    fn a_roll_that_has_only_just_finished_a_node_is_given_time_to_remove_its_marks() {
        let waits = |failure: Option<&str>, own_command, second| {
            let mark = Serviced { at: noon(), failure: failure.map(Into::into), ..Serviced::default() }.encode();
            let marked = format!("metadata: {{annotations: {{safe-drain/serviced: '{mark}'}}}}");
            check_marks(&Cluster::of("").node("a", &marked).0.nodes, &["a".into()], own_command, at(second)).is_err()
        };
        assert!(waits(None, "other", 1));
        assert!(!waits(None, "other", 12) && !waits(Some("failed"), "other", 1) && !waits(None, "", 1));
    }

    #[test]
    fn a_claim_lasts_by_how_long_it_is_seen_unchanged_whatever_time_it_names() {
        // The claimant's clock is a minute behind.
        let (mut claims, now) = (CommandClaims::default(), |second: u64| at(60 + second));
        let mut see = |until, second| {
            let record = Record { attended_until: Some(at(until)), ..Record::default() };
            let nodes = Cluster::of("").node("a", &out(&record)).0.nodes;
            claims.observe(nodes.named("a").unwrap(), now(second))
        };
        use Attendance::*;
        assert_eq!([see(12, 0), see(15, 3), see(15, 14), see(15, 15)], [Unknown, Renewed, Renewed, Nobody]);
    }
}

//! Why a node refuses a pod, in the words of the scheduler's events.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::filters::resources::{Amounts, Shortage};

pub type Verdict<'a> = Result<(), Reason<'a>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason<'a> {
    Unschedulable,
    NodeName,
    Taint { key: &'a str, value: &'a str },
    NotReady,
    StaleTwin,
    NodeAffinity,
    Features,
    Ports,
    Resources(Shortage),
    DiskInUse,
    ClaimInUse,
    ClaimDeleted,
    AttachLimit,
    VolumeAffinity,
    VolumeZone,
    SpreadLabel,
    Spread,
    Affinity,
    AntiAffinity,
    OthersAntiAffinity,
}

impl<'a> Reason<'a> {
    pub fn unless(self, passes: bool) -> Verdict<'a> {
        if passes { Ok(()) } else { Err(self) }
    }

    /// A node that lacks several resources counts once for each.
    fn phrases(self, demand: &Amounts) -> Vec<String> {
        let predicate = match self {
            Self::Resources(shortage) => return shortage.phrases(demand),
            Self::Unschedulable => "were unschedulable",
            Self::NodeName => "didn't match the requested node name",
            Self::Taint { key, value } => &format!("had untolerated taint {{{key}: {value}}}"),
            Self::NotReady => "were not ready",
            Self::StaleTwin => "were the stale twin of another node",
            Self::NodeAffinity => "didn't match Pod's node affinity/selector",
            Self::Features => "didn't match Pod's required features",
            Self::Ports => "didn't have free ports for the requested pod ports",
            Self::DiskInUse => "had no available disk",
            Self::ClaimInUse => {
                "unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
            }
            Self::ClaimDeleted => "unavailable because a PersistentVolumeClaim is being deleted",
            Self::AttachLimit => "exceed max volume count",
            Self::VolumeAffinity => "didn't match PersistentVolume's node affinity",
            Self::VolumeZone => "had no available volume zone",
            Self::SpreadLabel => "didn't match pod topology spread constraints (missing required label)",
            Self::Spread => "didn't match pod topology spread constraints",
            Self::Affinity => "didn't match pod affinity rules",
            Self::AntiAffinity => "didn't match pod anti-affinity rules",
            Self::OthersAntiAffinity => "didn't satisfy existing pods anti-affinity rules",
        };
        vec![format!("node(s) {predicate}")]
    }
}

/// Nodes, counted by the first filter that refused them.
#[derive(Clone, Default)]
pub struct Refusals<'a>(BTreeMap<Reason<'a>, usize>);

impl<'a> Refusals<'a> {
    pub fn add(&mut self, verdict: Verdict<'a>) {
        if let Err(reason) = verdict {
            *self.0.entry(reason).or_default() += 1;
        }
    }

    pub fn retract(&mut self, verdict: Verdict<'a>) {
        if let Some(count) = verdict.err().and_then(|reason| self.0.get_mut(&reason)) {
            *count = count.saturating_sub(1);
        }
    }

    pub fn describe(&self, nodes: usize, demand: &Amounts) -> String {
        let mut counts = BTreeMap::<String, usize>::new();
        for (reason, count) in self.0.iter().filter(|(_, count)| **count > 0) {
            for phrase in reason.phrases(demand) {
                *counts.entry(phrase).or_default() += count;
            }
        }
        let commonest_first = counts.iter().sorted_by_key(|(_, count)| std::cmp::Reverse(**count));
        let listed = commonest_first.map(|(phrase, count)| format!("{count} {phrase}"));
        format!("0/{nodes} nodes fit: {}", listed.format(", "))
    }
}

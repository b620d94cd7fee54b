//! What limits the width of a roll.

use std::fmt;

use crate::plan::{Code, turns};
use crate::snapshot::{Str, WorkloadId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bound {
    /// No further target is waiting.
    Targets,
    Limit(usize),
    /// These count against the limit, and are not this roll's to bring back.
    Crowded(Vec<Str>),
    FirstNode,
    Zone,
    ControlPlane,
    /// With a workload whose pod would have no node, unless the totals alone rule it out.
    Capacity(Option<WorkloadId>),
    Reserve,
    /// Whether its pods fit elsewhere is unknown.
    UnknownFit(WorkloadId),
    Pdb(WorkloadId),
    Availability(WorkloadId),
    Blocker(Str, Code),
}

impl Bound {
    /// Whether it comes of how many nodes are out, more than of which.
    pub(super) fn is_about_size(&self) -> bool {
        matches!(self, Self::Capacity(_) | Self::Reserve)
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Targets => write!(f, "no other node is left to take"),
            Self::Limit(limit) => write!(f, "--max-unavailable allows {limit}"),
            Self::Crowded(others) => f.write_str(&turns::crowded_by(others)),
            Self::FirstNode => write!(f, "the first node goes alone, to prove the command"),
            Self::Zone => write!(f, "one zone goes at a time"),
            Self::ControlPlane => write!(f, "the control plane can spare no more"),
            Self::Capacity(Some(workload)) => write!(f, "with more out, a pod of {workload} would have no node"),
            Self::Capacity(None) => write!(f, "the other nodes have no capacity for more"),
            Self::Reserve => write!(f, "capacity is kept for one more node to fail"),
            Self::UnknownFit(workload) => write!(f, "whether {workload} fits elsewhere is unknown"),
            Self::Pdb(workload) => write!(f, "the PDB of {workload} allows no more"),
            Self::Availability(workload) => write!(f, "{workload} can spare no more pods"),
            Self::Blocker(node, code) => write!(f, "{node} is blocked by {code}"),
        }
    }
}

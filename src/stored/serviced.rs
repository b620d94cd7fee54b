//! The marks of a roll: one on each finished node, and a soft taint on those still to come.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Record, Stored};
use crate::snapshot::Node;

pub const PENDING_TAINT: &str = "safe-drain/pending";
const RESUMES_WITHIN: SignedDuration = SignedDuration::from_hours(24);

/// What tells one roll from another, and lets a colleague carry it on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RollId {
    /// Only a hash of the targets and the command: a command line can hold secrets.
    pub command: String,
    /// The arguments that chose the nodes, unless they are very long.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Serviced {
    /// When the roll finished the node, or last stopped or resumed.
    pub at: Timestamp,
    #[serde(flatten)]
    pub roll: RollId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What stopped the roll.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl Stored for Serviced {
    const ANNOTATION: &'static str = "safe-drain/serviced";
    const VERSION: u32 = 1;
}

impl Serviced {
    pub fn hash<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
        let digest = words.into_iter().fold(Sha256::new(), |digest, word| digest.chain_update(word).chain_update([0]));
        base16ct::lower::encode_string(&digest.finalize())
    }

    /// The node's mark, if it is recent enough to resume from and no drain has come after it.
    pub fn in_force(node: &Node, now: Timestamp) -> Option<Self> {
        let mark = Self::read(&node.metadata).ok().flatten()?;
        let is_superseded = Record::in_force(node).is_some_and(|record| record.at > mark.at || record.roll.is_some());
        (now.duration_since(mark.at) < RESUMES_WITHIN && !is_superseded).then_some(mark)
    }

    pub fn author(&self) -> Option<String> {
        Some(super::record::author(self.by.as_ref()?, self.user.as_deref()))
    }
}

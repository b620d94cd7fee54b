//! The marks of a roll: one on each finished node, and a soft taint on those still to come.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Stored;
use crate::snapshot::Node;

pub const PENDING_TAINT: &str = "safe-drain/pending";
const RESUMES_WITHIN: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Serviced {
    pub at: Timestamp,
    /// Only a hash: a command line can hold secrets.
    pub command: String,
}

impl Stored for Serviced {
    const ANNOTATION: &'static str = "safe-drain/serviced";
    const VERSION: u32 = 1;
}

impl Serviced {
    pub fn hash<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
        let digest = words.into_iter().fold(Sha256::new(), |digest, word| digest.chain_update(word).chain_update([0]));
        format!("{:x}", digest.finalize())
    }

    /// The mark of this same roll, if it is recent enough to resume from.
    pub fn by(command: &str, node: &Node, now: Timestamp) -> Option<Self> {
        let mark = Self::read(&node.metadata).ok().flatten()?;
        (mark.command == command && now.duration_since(mark.at) < RESUMES_WITHIN).then_some(mark)
    }
}

//! The note on a pod that a surge has released from its ReplicaSet.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Stored;
use crate::snapshot::Str;

/// The label by which a ReplicaSet holds a Deployment's pod.
pub const HASH_LABEL: &str = "pod-template-hash";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub at: Timestamp,
    pub replica_set: Str,
    pub replica_set_uid: Str,
    pub hash: Str,
    /// The Deployment's ready pods just before, this one included.
    pub ready: u32,
    /// How many must be ready off the draining nodes before this pod has been replaced.
    pub ready_elsewhere: u32,
}

impl Stored for Release {
    const ANNOTATION: &'static str = "safe-drain/release";
    const VERSION: u32 = 1;
}

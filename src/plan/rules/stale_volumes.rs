//! `stale-volume`: a volume is attached that no pod here uses, so no eviction will make it detach.

use itertools::Itertools;

use crate::plan::{Code, Finding, Inputs, Remedy, Severity};
use crate::snapshot::Node;
use crate::text::some_of;

pub fn check(inputs: Inputs<'_>, node: &Node) -> Option<Finding> {
    // A partial dump may lack the pod, and a node that does not answer is not waited for.
    if inputs.snapshot.partial.is_some() || node.is_unreachable() {
        return None;
    }
    let stale = inputs.snapshot.unused_volumes(node.name()).into_iter().sorted().collect_vec();
    stale.first()?;
    let message =
        format!("Attached, though no pod here uses it: {}. The drain waits until it detaches.", some_of(stale, 5));
    let advice = Remedy::Advice("find out from its storage driver why it has not detached".into());
    Some(Finding::new(Code::StaleVolume, Severity::Warning, message).or(advice))
}

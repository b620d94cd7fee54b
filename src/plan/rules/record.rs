//! `unreadable-record`: a drain would overwrite a record that it does not understand.

use crate::plan::{Code, Finding, Remedy, Severity};
use crate::snapshot::Node;
use crate::stored::{Record, Stored, Unreadable};

pub fn check(node: &Node) -> Option<Finding> {
    let cause = Record::read(&node.metadata).err().filter(|_| node.spec.unschedulable)?;
    let message = format!("What an earlier drain still awaits is unknown: {cause}.");
    let mut finding = Finding::new(Code::UnreadableRecord, Severity::Blocker, message);
    if matches!(cause, Unreadable::Newer(..)) {
        finding = finding.or(Remedy::Advice("upgrade the plugin".into()));
    }
    Some(finding.or(Remedy::Allow("overwrite it; --restore will then keep the cordon")))
}

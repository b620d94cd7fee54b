//! NodeUnschedulable and TaintToleration.

use crate::placement::reason::{Reason, Verdict};
use crate::snapshot::{Node, Toleration};

pub fn check<'a>(tolerations: &[Toleration], node: &'a Node) -> Verdict<'a> {
    Reason::Unschedulable.unless(!node.spec.unschedulable || tolerate_cordon(tolerations))?;
    let mut binding =
        node.spec.taints.iter().filter(|taint| taint.effect == "NoSchedule" || taint.effect == "NoExecute");
    let untolerated = binding.find(|taint| !tolerate(tolerations, &taint.key, &taint.value, &taint.effect));
    untolerated.map_or(Ok(()), |taint| Err(Reason::Taint { key: &taint.key, value: &taint.value }))
}

pub fn tolerate_cordon(tolerations: &[Toleration]) -> bool {
    tolerate(tolerations, "node.kubernetes.io/unschedulable", "", "NoSchedule")
}

/// Whether the taint that an unready node has, or is about to get, is tolerated.
pub fn tolerate_state(tolerations: &[Toleration], node: &Node) -> bool {
    let key = if node.is_unreachable() { "node.kubernetes.io/unreachable" } else { "node.kubernetes.io/not-ready" };
    node.is_ready() || tolerate(tolerations, key, "", "NoSchedule")
}

fn tolerate(tolerations: &[Toleration], key: &str, value: &str, effect: &str) -> bool {
    tolerations.iter().any(|toleration| {
        let numbers = || value.parse::<i64>().ok().zip(toleration.value.parse::<i64>().ok());
        (toleration.effect.is_empty() || toleration.effect == effect)
            && (toleration.key.is_empty() || toleration.key == key)
            && match toleration.operator.as_str() {
                "" | "Equal" => toleration.value == value,
                "Exists" => true,
                "Gt" => numbers().is_some_and(|(taint, bound)| taint > bound),
                "Lt" => numbers().is_some_and(|(taint, bound)| taint < bound),
                _ => false,
            }
    })
}

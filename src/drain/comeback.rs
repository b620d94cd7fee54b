//! Whether a node is back after its command. A host that is shutting down still looks Ready.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::snapshot::{Key, Node, Pod, Str};
use crate::stored::Record;
use crate::text::{elapsed, some_of, span};

/// A kubelet renews every 10 s, so a longer gap means that it was away.
const LONGEST_HEARTBEAT_GAP: Duration = Duration::from_secs(25);
const READY_AFTER_DEATH: Duration = Duration::from_secs(60);
const UNREADY_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

pub struct Comeback {
    old_boot_id: Str,
    needs_reboot: bool,
    settle: Duration,
    /// The last renewal seen, and when we saw it. The kubelet's own clock is not trusted.
    heartbeat: Option<(Timestamp, Timestamp)>,
    steady_since: Timestamp,
    has_settled: bool,
    /// The UIDs of the pods that the drain left here, and that were ready.
    left: HashSet<Str>,
    /// By UID, the Ready status that each pod had under the old boot. It outlives a reboot by a moment.
    old_readiness: HashMap<Str, Readiness>,
}

/// Since when a pod is Ready, and after how many restarts.
#[derive(PartialEq, Eq)]
struct Readiness(Option<Timestamp>, u32);

impl Readiness {
    fn of(pod: &Pod) -> Option<Self> {
        let restarts =
            pod.status.all_containers().map(|container| container.restart_count).fold(0, u32::saturating_add);
        pod.ready_condition().filter(|_| pod.is_ready()).map(|ready| Self(ready.last_transition_time, restarts))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Heartbeat {
    /// The node has no Lease.
    None,
    Unreadable,
    At(Timestamp),
}

pub struct Observation<'a> {
    pub node: &'a Node,
    pub heartbeat: Heartbeat,
    pub pods: &'a [Pod],
    /// The DaemonSets that had a pod here before the command, and still exist.
    pub daemons: &'a BTreeSet<Key>,
    pub now: Timestamp,
}

impl Comeback {
    pub fn new(before: &Node, pods: &[Pod], needs_reboot: bool, settle: Duration, command_ended: Timestamp) -> Self {
        let left = Record::in_force(before).map_or_default(|record| record.pods.left);
        Self {
            old_boot_id: before.status.node_info.boot_id.clone(),
            needs_reboot,
            settle,
            heartbeat: None,
            steady_since: command_ended,
            has_settled: false,
            left: pods
                .iter()
                .filter(|pod| pod.is_ready() && left.contains(pod.uid()))
                .map(|pod| pod.uid().clone())
                .collect(),
            old_readiness: pods.iter().filter_map(|pod| Some((pod.uid().clone(), Readiness::of(pod)?))).collect(),
        }
    }

    /// The error is what is still missing.
    pub fn observe(&mut self, observation: &Observation<'_>) -> Result<(), String> {
        let Observation { node, heartbeat, pods, daemons, now } = *observation;
        self.follow_heartbeat(heartbeat, now);
        let boot_id = &node.status.node_info.boot_id;
        let has_rebooted = !boot_id.is_empty() && *boot_id != self.old_boot_id;
        for pod in pods {
            match Readiness::of(pod) {
                None => drop(self.old_readiness.remove(pod.uid())),
                Some(readiness) if !has_rebooted => drop(self.old_readiness.insert(pod.uid().clone(), readiness)),
                Some(_) => {}
            }
        }
        if !has_rebooted && self.needs_reboot {
            return Err("has not rebooted yet".into());
        }
        if !takes_pods(node) {
            (self.steady_since, self.has_settled) = (now, false);
            return Err("is not Ready".into());
        }
        if !has_rebooted && heartbeat != Heartbeat::None && !self.has_settled {
            return Err(format!(
                "has not rebooted, nor kept its heartbeat for {} since the command",
                span(self.settle)
            ));
        }
        let is_back = |pod: &Pod| {
            Readiness::of(pod).is_some_and(|now| !has_rebooted || self.old_readiness.get(pod.uid()) != Some(&now))
        };
        check_daemons(pods, daemons, is_back)?;
        let unready = pods.iter().filter(|pod| self.left.contains(pod.uid()) && pod.is_live() && !is_back(pod));
        match some_of(unready.map(Pod::key), 3).as_str() {
            "" => Ok(()),
            unready => Err(format!("the pod that was left on it is not ready: {unready}")),
        }
    }

    /// Whether the node is on course to settle, which is no stall however long `--settle` is.
    pub fn is_settling(&self, now: Timestamp) -> bool {
        !self.needs_reboot
            && !self.has_settled
            && self
                .heartbeat
                .is_some_and(|(_, seen)| seen > self.steady_since && elapsed(seen, now) < LONGEST_HEARTBEAT_GAP)
    }

    fn follow_heartbeat(&mut self, heartbeat: Heartbeat, now: Timestamp) {
        let renewed = match heartbeat {
            Heartbeat::At(renewed) => renewed,
            Heartbeat::None => return,
            // Readiness is then all there is to go by, and a dead node keeps that for a while.
            Heartbeat::Unreadable => {
                self.has_settled = elapsed(self.steady_since, now) >= self.settle + READY_AFTER_DEATH;
                return;
            }
        };
        match self.heartbeat {
            None => self.heartbeat = Some((renewed, self.steady_since)),
            Some((last, seen)) if last != renewed => {
                if elapsed(seen, now) > LONGEST_HEARTBEAT_GAP {
                    self.steady_since = now;
                }
                self.has_settled = elapsed(self.steady_since, now) >= self.settle;
                self.heartbeat = Some((renewed, now));
            }
            Some((_, seen)) => self.has_settled &= elapsed(seen, now) <= LONGEST_HEARTBEAT_GAP,
        }
    }
}

fn takes_pods(node: &Node) -> bool {
    node.is_ready() && !node.spec.taints.iter().any(|taint| UNREADY_TAINTS.contains(&taint.key.as_str()))
}

fn check_daemons(pods: &[Pod], daemons: &BTreeSet<Key>, is_ready: impl Fn(&Pod) -> bool) -> Result<(), String> {
    let ready = daemon_sets(pods.iter().filter(|pod| is_ready(pod)));
    let expected = &daemon_sets(pods.iter().filter(|pod| !pod.is_terminating())) | daemons;
    match some_of(expected.difference(&ready), 3).as_str() {
        "" => Ok(()),
        unready => Err(format!("has no ready pod of the DaemonSet {unready}")),
    }
}

/// Whether a new node is ready to take the place of one that was destroyed. The error is what is still missing.
pub fn check_successor(node: &Node, pods: &[Pod]) -> Result<(), String> {
    if !takes_pods(node) || node.spec.unschedulable {
        return Err("is not Ready".into());
    }
    check_daemons(pods, &BTreeSet::new(), Pod::is_ready)
}

pub fn daemon_sets<'a>(pods: impl Iterator<Item = &'a Pod>) -> BTreeSet<Key> {
    let owner = |pod: &Pod| {
        let owner = pod.metadata.controller().filter(|_| pod.is_daemon())?;
        Some(Key::new(&pod.metadata.namespace, &owner.name))
    };
    pods.filter_map(owner).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Cluster, noon};

    fn node(boot_id: &str) -> Node {
        let cluster = Cluster::of("").node("a", &format!("status: {{nodeInfo: {{bootID: {boot_id}}}}}"));
        (**cluster.0.nodes.named("a").unwrap()).clone()
    }

    /// The second at which a Ready node counts as back, given when its Lease was last renewed at each second.
    fn back_at(needs_reboot: bool, reboots_at: u64, heartbeat: impl Fn(u64) -> Heartbeat) -> Option<u64> {
        let (before, after) = (node("one"), node("two"));
        let mut comeback = Comeback::new(&before, &[], needs_reboot, Duration::from_secs(30), noon());
        (0..200).find(|&second| {
            let (node, now) = (if second < reboots_at { &before } else { &after }, at(second));
            comeback
                .observe(&Observation { node, heartbeat: heartbeat(second), pods: &[], daemons: &BTreeSet::new(), now })
                .is_ok()
        })
    }

    fn at(second: u64) -> Timestamp {
        noon() + Duration::from_secs(second)
    }

    fn renewed(second: u64) -> Heartbeat {
        Heartbeat::At(at(second / 10 * 10))
    }

    #[test]
    fn a_host_that_is_shutting_down_is_not_back() {
        assert_eq!(back_at(false, 999, |second| renewed(second.min(20))), None);
        assert_eq!(back_at(false, 120, |second| renewed(second.min(20))), Some(120));
    }

    #[test]
    fn a_heartbeat_must_be_kept_for_the_whole_time() {
        assert_eq!(back_at(false, 999, renewed), Some(30));
        assert_eq!(back_at(false, 999, |second| renewed(if second < 60 { 0 } else { second })), Some(90));
        assert_eq!(back_at(true, 999, renewed), None);
    }

    #[test]
    fn a_status_from_before_the_reboot_proves_nothing() {
        let agent = |ready: &str, since: u64| -> Pod {
            let owner = serde_json::json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "set", "controller": true});
            let condition = serde_json::json!({"type": "Ready", "status": ready, "lastTransitionTime": at(since)});
            let metadata =
                serde_json::json!({"name": "agent-x", "namespace": "shop", "uid": "pod", "ownerReferences": [owner]});
            serde_json::from_value(
                serde_json::json!({"metadata": metadata, "status": {"phase": "Running", "conditions": [condition]}}),
            )
            .unwrap()
        };
        let after_reboot = |statuses: &[(&str, u64)]| {
            let mut comeback = Comeback::new(&node("one"), &[agent("True", 0)], true, Duration::ZERO, noon());
            let (node, daemons) = (&node("two"), &BTreeSet::new());
            let see = |&(ready, since): &(&str, u64)| {
                let pods = &[agent(ready, since)];
                comeback.observe(&Observation { node, heartbeat: Heartbeat::None, pods, daemons, now: at(9) }).is_ok()
            };
            statuses.iter().map(see).collect::<Vec<_>>()
        };
        assert_eq!(after_reboot(&[("True", 0), ("True", 8)]), [false, true]);
        assert_eq!(after_reboot(&[("True", 0), ("False", 0), ("True", 0)]), [false, false, true]);
    }

    #[test]
    fn without_a_heartbeat_readiness_must_do() {
        assert_eq!(back_at(false, 999, |_| Heartbeat::None), Some(0));
        assert_eq!(back_at(false, 999, |_| Heartbeat::Unreadable), Some(90));
    }
}

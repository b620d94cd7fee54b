//! Getting the scheduler to look again at a replacement that it has forgotten.
//!
//! A pod that must run near its own kind is refused while the old pods are still stopping on a cordoned
//! node. Their removal frees it, but the scheduler does not take that as a reason to try again, and the
//! workload stays down until its sweep five minutes later. A new pod is looked at straight away.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use super::completion::{Awaits, Outstanding};
use super::{Answer, Command, Drain, Eviction, Refusal};
use crate::event::{Event, EventKind};
use crate::placement::AffinityTerms;
use crate::plan::Inputs;
use crate::snapshot::{Pod, Snapshot, WorkloadId};

/// The refusal reads the same on a node that lacks the topology label, and no new pod would fix that.
const MOST_TRIES: u32 = 3;
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Requeues {
    done: u32,
    /// In a row.
    refused: u32,
    /// `None` while a request is under way.
    next_at: Option<Timestamp>,
}

/// One is enough: once its successor has a node, the scheduler turns to the others by itself.
fn forgotten<'a>(snapshot: &'a Snapshot, id: &WorkloadId) -> Option<&'a Arc<Pod>> {
    let lacked_affinity = |pod: &Pod| pod.unschedulable().is_some_and(|why| why.contains("pod affinity rules"));
    let members = snapshot.members(id);
    let refused = members.into_iter().filter(|pod| pod.is_live() && lacked_affinity(pod));
    refused
        .min_by_key(|pod| (pod.ordinal(), pod.key()))
        .filter(|pod| AffinityTerms::of_its_kind(snapshot, pod).is_some_and(|terms| terms.placed().next().is_none()))
}

impl Drain {
    pub(super) fn requeue(&mut self, inputs: Inputs<'_>, awaited: &[Outstanding]) -> Vec<Command> {
        let mut commands = Vec::new();
        for item in awaited.iter().unique_by(|item| &item.what) {
            let Awaits::Replacements(id) = &item.what else { continue };
            let Some(pod) = forgotten(inputs.snapshot, id) else { continue };
            let state = self
                .requeues
                .entry(id.clone())
                .or_insert(Requeues { next_at: Some(inputs.now), ..Requeues::default() });
            if state.done < MOST_TRIES && state.next_at.take_if(|at| *at <= inputs.now).is_some() {
                let eviction = Eviction { by_deletion: inputs.settings.disable_eviction, ..Eviction::default() };
                commands.push(Command::Requeue(item.node.clone(), id.clone(), pod.clone(), eviction));
            }
        }
        commands
    }

    pub(super) fn answer_requeue(&mut self, now: Timestamp, node: &str, id: WorkloadId, pod: &Pod, answer: &Answer) {
        let state = self.requeues.entry(id).or_default();
        let news = match answer {
            Answer::Refused(Refusal { message, .. }) | Answer::Failed(message) => {
                state.refused += 1;
                (state.refused == 1).then(|| format!("has no node yet, and could not be replaced: {message}"))
            }
            _ => {
                (state.done, state.refused) = (state.done + 1, 0);
                Some("had no node yet, and was replaced so that the scheduler tries again".to_owned())
            }
        };
        state.next_at = now.checked_add(PAUSE * state.refused.clamp(1, 10)).ok();
        self.events.extend(news.map(|news| Event::on_node(EventKind::Notice, node, format!("{} {news}", pod.key()))));
    }

    pub(super) fn is_requeueing(&self) -> bool {
        self.requeues.values().any(|state| state.next_at.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::Cluster;

    const TOGETHER: &str = "spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: APP}}}]}}}";

    /// Whether `web-0`, which has an affinity for `app` and was refused for that reason, is to be replaced.
    fn is_replaced(app: &str, reason: &str, siblings: &str) -> bool {
        let mut snapshot =
            Cluster::of("ab").deployment("web", &format!("a{siblings}"), &TOGETHER.replace("APP", app)).0;
        let mut pod = (**snapshot.pods.get("shop", "web-0").unwrap()).clone();
        let refusal = format!("conditions: [{{type: PodScheduled, status: 'False', message: {reason}}}]");
        (pod.spec.node_name, pod.status) = (Default::default(), crate::fixtures::object(Default::default(), &refusal));
        let id = snapshot.workload_of(&pod);
        snapshot.pods.insert(pod);
        forgotten(&snapshot, &id).is_some()
    }

    #[test]
    fn only_a_pod_that_its_departed_kind_kept_out_is_replaced() {
        let for_affinity = "2 node(s) didn't match pod affinity rules";
        assert!(is_replaced("web", for_affinity, ""));
        assert!(!is_replaced("web", for_affinity, "a"), "a sibling still has a node");
        assert!(!is_replaced("cache", for_affinity, ""), "it waits for another app");
        assert!(!is_replaced("web", "2 Insufficient cpu", ""));
        assert!(!is_replaced("web", "2 node(s) didn't match pod anti-affinity rules", ""));
    }
}

//! Taking nodes and pods into a drain, planning again where a plan no longer holds, and letting nodes go.

use std::collections::HashSet;

use itertools::Itertools;

use super::records::NodeState;
use super::tracked::{Tracked, Wait};
use super::{Consistency, Drain, Outcome};
use crate::plan::{Code, Inputs, Plan, Planner, PodPlan, Replacement, Role, Stay, Stranded};
use crate::snapshot::{Str, WorkloadId};
use crate::stored::Record;

const PLACE_LOST: &str = "it no longer fits elsewhere, so it serves here until another node is back";

/// A roll lets a pod wait for its own node, but this one's node was taken because it would not have to.
fn has_lost_its_place(before: &PodPlan, now: &PodPlan) -> bool {
    let had_place = before.has_place() || before.objection.as_deref() == Some(PLACE_LOST);
    had_place && now.moves() && now.replacement == Replacement::Stranded(Stranded::NoCapacity)
}

impl Drain {
    /// The plan for the nodes in hand together with these.
    pub fn plan_with(&self, inputs: Inputs<'_>, more: &[Str]) -> Plan {
        Planner::new(inputs).knowing(&self.sizes).plan(&self.nodes.keys().chain(more).cloned().collect_vec())
    }

    /// Takes in the nodes that the plan adds. It must be for those in hand too. Returns the new ones,
    /// which are to be cordoned with their records before the next step.
    pub fn adopt(&mut self, inputs: Inputs<'_>, plan: &Plan) -> Vec<Str> {
        let new = plan.nodes.iter().filter(|entry| !self.names.contains(entry.node.name())).collect_vec();
        for entry in &new {
            let wanted = entry.record.as_ref().map_or_default(|record| record.pods.clone());
            self.nodes.insert(entry.node.name().clone(), NodeState { wanted, ..NodeState::default() });
        }
        let names = new.iter().map(|entry| entry.node.name().clone()).collect_vec();
        self.names.extend(names.iter().cloned());
        self.follow(inputs, plan);
        for (_, node) in self.nodes.iter_mut().filter(|(name, _)| names.contains(name)) {
            node.written = node.wanted.clone();
        }
        self.last_progress = inputs.now;
        names
    }

    /// Lets go of a node. Returns the workloads that cannot be whole until it is back, and the pods that each had.
    pub fn remove(&mut self, name: &Str) -> Vec<(WorkloadId, u32)> {
        let recorded = self.nodes.shift_remove(name).into_iter().flat_map(|node| node.wanted.replacements);
        self.names.remove(name);
        self.outstanding.retain(|(item, _)| item.node != name);
        let pods = self.pods.extract_if(.., |_, pod| pod.pod().node() == name).map(|(_, pod)| pod).collect_vec();
        for pod in pods.iter().filter(|pod| pod.plan.stops_with_node() && pod.pod().is_healthy()) {
            // From now on it counts as down, as was planned, so the other nodes do not wait for it.
            self.baselines.get_mut(&pod.plan.workload).into_iter().for_each(|baseline| baseline.stranded += 1);
        }
        let ids =
            pods.into_iter().map(|pod| pod.plan.workload).chain(recorded.map(|awaited| awaited.workload)).unique();
        let own = ids.filter_map(|id| Some((self.baselines.get(&id)?.clone(), id))).collect_vec();
        self.sizes.extend(own.iter().map(|(baseline, id)| (id.clone(), baseline.size)));
        let recorded = self.nodes.values().flat_map(|node| &node.wanted.replacements).map(|awaited| &awaited.workload);
        let in_hand: HashSet<_> = self.pods.values().map(|pod| &pod.plan.workload).chain(recorded).collect();
        self.baselines.retain(|id, _| in_hand.contains(id));
        own.into_iter()
            .filter(|(baseline, _)| baseline.recovers_with_the_node)
            .map(|(baseline, id)| (id, baseline.had))
            .collect()
    }

    /// Plans again for pods that came after the plan, or that it no longer holds for.
    /// Returns whether some need a fresh look first.
    pub(super) fn take_in(&mut self, inputs: Inputs<'_>, consistency: Consistency) -> bool {
        let mut has_late_pods = false;
        for node in inputs.snapshot.nodes.all_named(&self.names) {
            let late = inputs.snapshot.pods.on_node(node.name()).filter(|pod| !self.pods.contains_key(pod.uid()));
            for pod in late.collect_vec() {
                let entry = PodPlan::new(inputs, pod, Record::in_force(node).as_ref());
                match entry.role.is_work() || entry.stops_with_node() {
                    true => has_late_pods = true,
                    false => drop(self.pods.insert(pod.uid().clone(), Tracked::new(&entry))),
                }
            }
        }
        let is_in_doubt =
            |pod: &Tracked| pod.is_open() && (pod.plan.objection.is_some() || pod.wait() == Some(&Wait::NewPlan));
        if consistency == Consistency::Watched {
            return has_late_pods;
        }
        if has_late_pods || consistency == Consistency::AfterPause || self.pods.values().any(is_in_doubt) {
            self.follow(inputs, &self.plan_with(inputs, &[]));
        }
        false
    }

    /// Puts a plan in place of the last one, for every pod that it is not too late for.
    fn follow(&mut self, inputs: Inputs<'_>, plan: &Plan) {
        let in_hand: HashSet<_> = self.baselines.keys().cloned().collect();
        for (id, new) in &plan.workloads {
            let baseline = self.baselines.entry(id.clone()).or_insert_with(|| new.clone());
            baseline.had = if new.is_excused {
                new.had
            } else {
                baseline.had.max(new.had.min(inputs.snapshot.wanted(id).unwrap_or(new.had)))
            };
            baseline.foreseen = baseline.foreseen.max(new.foreseen);
            baseline.is_excused |= new.is_excused;
            baseline.recovers_with_the_node |= new.recovers_with_the_node;
        }
        // The new plan's rounds come after those that have been taken.
        let taken =
            self.pods.values().filter(|pod| pod.began.is_some()).filter_map(|pod| pod.plan.step).max().unwrap_or(0);
        let (mut replanned, mut late_pods) = (HashSet::new(), Vec::new());
        for entry in &plan.pods {
            let uid = entry.pod.uid();
            let tracked = self.pods.get(uid);
            let was_lost = tracked.is_some_and(|pod| pod.plan.is_lost());
            match self.pods.get_mut(uid) {
                Some(tracked) if !tracked.is_open() => continue,
                // A webhook that holds a pod may have taken it out of its workload.
                Some(tracked)
                    if !tracked.is_untouched()
                        || tracked.plan.workload != entry.workload && tracked.hold().is_some() =>
                {
                    let is_judged_as_itself = tracked.plan.workload == entry.workload;
                    tracked.plan.reported = entry.reported.clone();
                    tracked.plan.objection = entry.objection.clone().filter(|_| is_judged_as_itself);
                    tracked.plan.waives_pdb |= entry.waives_pdb;
                    replanned.extend(is_judged_as_itself.then_some(uid));
                }
                known => {
                    let step = entry.step.map(|step| step + taken);
                    match known {
                        Some(tracked) => {
                            let is_held = self.options.expects_relief && has_lost_its_place(&tracked.plan, entry);
                            let objection = entry.objection.clone().or_else(|| is_held.then(|| PLACE_LOST.into()));
                            tracked.plan = PodPlan { step, objection, ..entry.clone() };
                        }
                        None => {
                            self.pods.insert(uid.clone(), Tracked::new(&PodPlan { step, ..entry.clone() }));
                            late_pods.push(entry);
                        }
                    }
                    if let Some(baseline) =
                        self.baselines.get_mut(&entry.workload).filter(|_| in_hand.contains(&entry.workload))
                    {
                        baseline.stranded =
                            (baseline.stranded + u32::from(entry.is_lost())).saturating_sub(was_lost.into());
                    }
                    if let Some(node) = self.nodes.get_mut(entry.pod.node()).filter(|_| entry.role.is_work()) {
                        node.expect(inputs, entry);
                    }
                    replanned.insert(uid);
                }
            }
            let Some(tracked) = self.pods.get_mut(uid) else { continue };
            tracked.follow_phase(inputs);
            if tracked.wait.take_if(|(wait, _)| *wait == Wait::NewPlan).is_some() {
                tracked.replanned = Some(inputs.now);
            }
        }
        self.expect_returns(inputs, plan);
        late_pods.into_iter().for_each(|entry| self.note_late_pod(entry));
        let is_replanned = |finding: &crate::plan::Finding| match &finding.pod {
            Some(pod) => replanned.contains(&pod.uid),
            None => finding.node.as_ref().is_some_and(|node| self.names.contains(node)),
        };
        self.findings.retain(|finding| !is_replanned(finding));
        // A pod that is released on a node in hand is this drain's work, and no leftover.
        let news = plan.findings.iter().filter(|finding| is_replanned(finding) && finding.code != Code::SurgeLeftover);
        self.findings.extend(news.cloned());
        self.pods.values_mut().for_each(|pod| pod.heed_unmarkable(&mut self.findings));
        self.update_records(inputs);
    }

    fn note_late_pod(&mut self, entry: &PodPlan) {
        let (node, workload) = (entry.pod.node(), &entry.workload);
        if entry.role == Role::Stay(Stay::Returned) {
            self.events.push(Outcome::Left(Stay::Returned.to_string()).event(&entry.pod));
        }
        // A successor has come although nothing foretold it. This one is judged, and the next will be left.
        let own = || self.pods.values().filter(|pod| pod.plan.workload == *workload && pod.pod().node() == node);
        let is_successor = entry.role.is_work() && !self.known_pods.is_empty() && own().any(Tracked::may_be_evicted);
        if let Some(state) = self.nodes.get_mut(node).filter(|_| is_successor) {
            state
                .wanted
                .returning
                .entry(workload.uid.clone())
                .or_default()
                .extend(own().map(|pod| pod.pod().uid().clone()));
        }
    }
}

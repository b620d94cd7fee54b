//! Taking pods into a drain, and keeping each node's record in step with them.

use std::collections::{BTreeSet, HashSet};

use super::tracked::Tracked;
use super::{Consistency, Drain, Outcome, completion};
use crate::plan::rules::capacity;
use crate::plan::{Code, Finding, Inputs, Plan, Planner, PodPlan, Role, Stay};
use crate::snapshot::Str;
use crate::stored::{Awaited, Record};

impl Drain {
    pub(super) fn track(&mut self, inputs: Inputs<'_>, plan: &Plan, entry: &PodPlan) {
        let mut tracked = Tracked::new(entry);
        tracked.may_go_dark = plan.findings.iter().any(|f| f.code == Code::Outage && f.concerns(entry.pod.uid()));
        tracked.heed(plan.findings.iter().find(|finding| finding.is_open() && finding.concerns(entry.pod.uid())));
        tracked.note_room(inputs.snapshot);
        if let Some(workload) = plan.workloads.get(&entry.workload) {
            self.workloads.entry(entry.workload.clone()).or_insert_with(|| workload.clone());
        }
        if let Some(node) = self.nodes.get_mut(entry.pod.node()).filter(|_| entry.role.is_work()) {
            let claims = inputs.snapshot.claims_of(&entry.pod);
            node.wanted
                .volumes
                .extend(claims.map(|claim| claim.spec.volume_name.clone()).filter(|name| !name.is_empty()));
            if entry.can_return {
                node.wanted.returning.entry(entry.workload.uid.clone()).or_default().insert(entry.pod.uid().clone());
            }
        }
        self.pods.insert(entry.pod.uid().clone(), tracked);
    }

    /// Judges the pods that came after the plan, or that it no longer holds for.
    /// Returns whether some need a fresh look first.
    pub(super) fn take_in(&mut self, inputs: Inputs<'_>, consistency: Consistency) -> bool {
        let mut strangers = HashSet::<Str>::new();
        for name in self.names.clone() {
            let Some(node) = inputs.snapshot.nodes.named(&name) else { continue };
            let late: Vec<_> =
                inputs.snapshot.pods.on_node(&name).filter(|pod| !self.pods.contains_key(pod.uid())).collect();
            for pod in late {
                let entry = PodPlan::new(inputs, pod, Record::in_force(node).as_ref());
                if entry.role.is_work() || entry.is_left() {
                    strangers.insert(pod.uid().clone());
                    continue;
                }
                if entry.role == Role::Stay(Stay::Returned) {
                    self.events.push(Outcome::Left(Stay::Returned.to_string()).event(pod));
                    capacity::returned(&entry).put_in(&mut self.findings);
                }
                self.pods.insert(pod.uid().clone(), Tracked::new(&entry));
            }
        }
        if consistency == Consistency::Watched {
            return !strangers.is_empty() || self.pods.values().any(|pod| pod.has_lost_its_room(inputs.snapshot));
        }
        let is_in_doubt = |pod: &Tracked| {
            pod.veto.is_some() || consistency == Consistency::AfterPause || pod.has_lost_its_room(inputs.snapshot)
        };
        let to_judge_again = self.pods.iter().filter(|(_, pod)| pod.can_be_judged_again() && is_in_doubt(pod));
        strangers.extend(to_judge_again.map(|(uid, _)| uid.clone()));
        if !strangers.is_empty() {
            self.judge(inputs, &strangers);
        }
        false
    }

    fn judge(&mut self, inputs: Inputs<'_>, uids: &HashSet<Str>) {
        let plan = Planner::new(inputs).plan(&self.names);
        // A newcomer can need a pod of a later stage to move first.
        for entry in &plan.pods {
            if let Some(tracked) = self.pods.get_mut(entry.pod.uid()) {
                tracked.entry.rank.stage = tracked.entry.rank.stage.min(entry.rank.stage);
            }
        }
        for entry in plan.pods.iter().filter(|entry| uids.contains(entry.pod.uid())) {
            let uid = entry.pod.uid();
            let was_stranded = self.pods.get(uid).is_some_and(Tracked::is_stranded);
            let is_known_workload = self.workloads.contains_key(&entry.workload);
            match self.pods.get_mut(uid) {
                Some(tracked) if !entry.role.stays() => {
                    (tracked.entry, tracked.planned) = (entry.clone(), entry.clone())
                }
                _ => self.track(inputs, &plan, entry),
            }
            let findings: Vec<_> = plan.findings.iter().filter(|finding| finding.concerns(uid)).collect();
            self.findings.retain(|finding| !finding.concerns(uid));
            self.findings.extend(findings.iter().copied().cloned());
            self.expect_returns(entry);
            let Some(tracked) = self.pods.get_mut(uid) else { continue };
            tracked.note_room(inputs.snapshot);
            tracked.heed(findings.into_iter().find(|finding| finding.is_open()));
            if let Some(workload) = self.workloads.get_mut(&entry.workload).filter(|_| is_known_workload) {
                workload.stranded =
                    (workload.stranded + u32::from(tracked.is_stranded())).saturating_sub(was_stranded.into());
            }
        }
        self.update_records(inputs);
    }

    /// A successor has come although nothing foretold it. This one is judged, and the next will be left.
    fn expect_returns(&mut self, entry: &PodPlan) {
        let (node, workload) = (entry.pod.node(), &entry.workload);
        let own: Vec<_> =
            self.pods.values().filter(|pod| pod.entry.workload == *workload && pod.entry.pod.node() == node).collect();
        if let Some(state) = self.nodes.get_mut(node).filter(|_| own.iter().any(|pod| pod.was_asked())) {
            let originals = state.wanted.returning.entry(workload.uid.clone()).or_default();
            originals.extend(own.iter().map(|pod| pod.entry.pod.uid().clone()));
        }
    }

    pub(super) fn update_records(&mut self, inputs: Inputs<'_>) {
        for (name, node) in &mut self.nodes {
            let pods = || self.pods.values().filter(|pod| pod.entry.pod.node() == name);
            let uids = |is_wanted: fn(&Tracked) -> bool| {
                pods().filter(|pod| is_wanted(pod)).map(|pod| pod.entry.pod.uid().clone()).collect()
            };
            let record = &mut node.wanted;
            record.left = uids(|pod| matches!(pod.outcome, Some(Outcome::Left(_))) && !pod.entry.role.is_routine());
            record.unconfirmed = uids(|pod| matches!(pod.outcome, Some(Outcome::Unconfirmed(_))));
            record.volumes.extend(completion::unused_volumes(inputs.snapshot, name).cloned());
            let moved = pods().filter(|pod| pod.planned.moves() && pod.planned.workload.is_replicated());
            let earlier = record.replacements.iter().map(|awaited| &awaited.workload);
            let ids: BTreeSet<_> = moved.map(|pod| &pod.planned.workload).chain(earlier).collect();
            let awaited = ids.into_iter().filter_map(|id| {
                let plan = self.workloads.get(id).filter(|plan| plan.had > 0)?;
                Some(Awaited { workload: id.clone(), ready: plan.had, stranded: plan.stranded })
            });
            record.replacements = awaited.collect();
        }
    }
}

pub(super) fn objection(finding: &Finding) -> String {
    format!("{}: {}", finding.code, finding.message)
}

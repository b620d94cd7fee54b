//! Whether some more nodes may join the window, by the plan for draining them together.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::harm::{self, Cause, Harm};
use super::{Bound, Caveat, Schedule, is_down};
use crate::placement::{Holds, Placement, Request};
use crate::plan::rules::capacity;
use crate::plan::{Code, Finding, Plan, Planner, PodPlan, Replacement, Role, Severity, Stranded, surge};
use crate::snapshot::{Pod, Str};
use crate::stored::{Awaited, Record};

/// A window that is being filled.
pub struct DraftWindow<'s, 'a> {
    schedule: &'s Schedule,
    planner: &'s Planner<'a>,
    out: &'s [Str],
    draining: &'s [Str],
    unreplaced: &'a [Arc<Pod>],
    /// The plan's blockers are taken as accepted, so that it can show the roll that would follow.
    is_rehearsal: bool,
    chosen: Vec<Str>,
    /// For the draining and the chosen nodes.
    plan: Plan,
    /// How many pods suffer each harm as the window is.
    harms: HashMap<Harm, usize>,
}

pub struct Refusal {
    pub bound: Box<Bound>,
    /// The nodes without which it might do.
    pub nodes: HashSet<Str>,
}

impl From<Bound> for Refusal {
    fn from(bound: Bound) -> Self {
        Self { bound: bound.into(), nodes: HashSet::new() }
    }
}

impl<'s, 'a> DraftWindow<'s, 'a> {
    pub fn live(
        schedule: &'s Schedule,
        planner: &'s Planner<'a>,
        out: &'s [Str],
        draining: &'s [Str],
        unreplaced: &'a [Arc<Pod>],
    ) -> Self {
        let (plan, harms) = Default::default();
        let mut draft =
            Self { schedule, planner, out, draining, unreplaced, is_rehearsal: false, chosen: Vec::new(), plan, harms };
        draft.accept(&[], draft.judge(&[]));
        draft
    }

    pub fn rehearsed(schedule: &'s Schedule, planner: &'s Planner<'a>) -> Self {
        Self { is_rehearsal: true, ..Self::live(schedule, planner, &[], &[], &[]) }
    }

    pub fn chosen(&self) -> &[Str] {
        &self.chosen
    }

    pub fn into_parts(self) -> (Vec<Str>, Plan) {
        (self.chosen, self.plan)
    }

    pub fn has_lasting_blocker(&self) -> bool {
        self.plan.findings.iter().any(|finding| finding.is_open() && !finding.code.can_pass_with_time())
    }

    pub fn zone_of(&self, name: &str) -> Option<Str> {
        self.schedule.zone_of(name).cloned()
    }

    pub fn counts_already(&self, name: &str) -> bool {
        self.schedule.limit.is_some()
            && self.planner.inputs.snapshot.nodes.named(name).is_some_and(|node| is_down(node))
    }

    /// What can be told without a plan. `batch` is to join with it.
    pub fn rules_out(&self, name: &Str, batch: &[&Str]) -> Option<Bound> {
        let mut others = self.out.iter().chain(&self.chosen).chain(batch.iter().copied()).peekable();
        let &first = others.peek()?;
        if self.schedule.limit.is_some() && self.schedule.zone_of(first) != self.schedule.zone_of(name) {
            return Some(Bound::Zone);
        }
        let is_control_plane = |name: &Str| self.schedule.targets.get(name).is_some_and(|it| it.is_control_plane);
        // The API is down while its only server is, and no drain could go on.
        let is_only_server = |name: &Str| {
            let nodes = &self.planner.inputs.snapshot.nodes;
            is_control_plane(name) && nodes.iter().filter(|node| node.runs_api_server()).nth(2).is_none()
        };
        let is_risk =
            is_only_server(first) || is_only_server(name) || (is_control_plane(name) && others.any(is_control_plane));
        is_risk.then_some(Bound::ControlPlane)
    }

    /// Takes the node into an empty window whatever stands against it, and says what does.
    pub fn force(&mut self, name: &Str) -> Option<Caveat> {
        let plan = self.judge(&[name]);
        let (blockers, harms) = (self.blockers(&plan, &[name]), self.new_harms(&plan, true));
        let blocker = blockers.first().map(|finding| {
            let subject = finding.pod_key().map_or_else(|| name.to_string(), |pod| format!("{pod} on {name}"));
            format!("{subject}: {}", finding.brief())
        });
        let blocked = blockers.iter().flat_map(|finding| &finding.pod).map(|pod| &pod.workload);
        let workloads = blocked.chain(harms.iter().map(|harm| &harm.workload)).cloned().collect();
        let caveat = blocker.or_else(|| harms.first().map(Harm::describe)).map(|text| Caveat { text, workloads });
        self.accept(&[name], plan);
        caveat
    }

    /// How many of the batch's first nodes leave the reserve of `auto`, by the totals alone.
    pub fn within_totals(&self, batch: &[&Str]) -> usize {
        let sizes = (1..=batch.len()).collect_vec();
        sizes.partition_point(|&size| {
            self.schedule.limit.is_some() || self.spare_node(&self.with(&batch[..size])).is_ok()
        })
    }

    /// The nodes that would be out.
    fn with<'n>(&'n self, batch: &[&'n Str]) -> Vec<&'n Str> {
        self.out.iter().chain(&self.chosen).chain(batch.iter().copied()).collect()
    }

    /// Takes all of the nodes in, or none.
    pub fn add(&mut self, batch: &[&Str]) -> Result<(), Refusal> {
        let all = self.with(batch);
        let is_alone = all.len() == 1;
        let spare = if is_alone || self.schedule.limit.is_some() { None } else { Some(self.spare_node(&all)?) };
        let plan = self.judge(batch);
        let (blockers, harms) = (self.blockers(&plan, batch), self.new_harms(&plan, is_alone));
        let blamed =
            || blockers.iter().flat_map(|it| &it.node).chain(harms.iter().map(|harm| &harm.node)).cloned().collect();
        let by_blocker = || {
            blockers.first().and_then(|finding| match finding.code {
                Code::ControlPlaneNode => Some(Bound::ControlPlane),
                code => Some(Bound::Blocker(finding.node.clone()?, code)),
            })
        };
        // A pod without a node also uses up its PDB, so capacity is the cause.
        let by_harm = harms.iter().map(Harm::bound).min_by_key(|bound| !bound.is_about_size());
        if let Some(bound) = by_harm.or_else(by_blocker) {
            return Err(Refusal { bound: bound.into(), nodes: blamed() });
        }
        if !is_alone {
            self.check_zones(&all, &plan)?;
            self.check_pods_on_their_way(&plan)?;
        }
        if let Some(spare) = spare {
            self.check_reserve(&plan, spare)?;
        }
        self.accept(batch, plan);
        Ok(())
    }

    fn judge(&self, batch: &[&Str]) -> Plan {
        let names = self.draining.iter().chain(&self.chosen).chain(batch.iter().copied());
        self.planner.judge(&names.cloned().collect_vec())
    }

    fn accept(&mut self, batch: &[&Str], plan: Plan) {
        self.chosen.extend(batch.iter().copied().cloned());
        self.harms = harm::in_plan(&plan).into_iter().chain(harm::over_pace(&self.planner.census, &plan)).counts();
        self.plan = plan;
    }

    /// Consent to risk the control plane is no reason to risk it for speed.
    fn blockers<'p>(&self, plan: &'p Plan, batch: &[&Str]) -> Vec<&'p Finding> {
        let is_alone = self.out.len() + self.chosen.len() + batch.len() == 1;
        let is_shown = |finding: &Finding| {
            self.is_rehearsal && self.schedule.foreseen.has_blocker(finding.code, finding.identity())
        };
        let stands = |finding: &&Finding| match finding.code {
            Code::ControlPlaneNode if !is_alone => finding.severity == Severity::Blocker,
            // The harms cover these, and a rehearsal may name other pods for them than the plan did.
            code if self.is_rehearsal && code.can_pass_with_time() => false,
            _ => finding.is_open() && !is_shown(finding),
        };
        let is_of_batch = |finding: &&Finding| finding.node.as_ref().is_some_and(|node| batch.contains(&node));
        plan.findings.iter().filter(stands).filter(is_of_batch).collect()
    }

    /// What the plan does beyond what the window does already, and beyond what its nodes would do one at a time.
    fn new_harms(&self, plan: &Plan, is_alone: bool) -> Vec<Harm> {
        let over_pace = if is_alone { Vec::new() } else { harm::over_pace(&self.planner.census, plan) };
        let harms = harm::in_plan(plan).into_iter().chain(over_pace).collect_vec();
        let unavoidable = |harm: &Harm| match &harm.cause {
            Cause::UnknownFit if is_alone || self.schedule.limit.is_some() => usize::MAX,
            // Its pods may have come here from an earlier node, and have the same gap wherever they are.
            Cause::Outage(_) if self.has_own_gap(plan, harm) => usize::MAX,
            // Consent to overdraw a workload on one node is not for two at once.
            Cause::UnknownFit | Cause::Pdb | Cause::Pace if !is_alone => 0,
            _ => self.schedule.foreseen.pods_with(harm),
        };
        let pods = harms.iter().counts();
        let is_new = |harm: &&Harm| pods[harm] > unavoidable(harm).max(self.harms.get(harm).copied().unwrap_or(0));
        harms.iter().unique().filter(is_new).cloned().collect()
    }

    /// Whether the whole workload is on this node, and no other node's return would spare it its outage.
    fn has_own_gap(&self, plan: &Plan, harm: &Harm) -> bool {
        let here = plan.pods_on(&harm.node).filter(|entry| entry.workload == harm.workload).collect_vec();
        let members = here.iter().filter(|entry| !entry.pod.is_finished()).count();
        let is_whole =
            self.planner.inputs.snapshot.wanted(&harm.workload).is_some_and(|wanted| wanted as usize <= members);
        is_whole
            && here.iter().all(|entry| match entry.replacement {
                Replacement::Elsewhere => entry.tie.is_some() || entry.can_surge != Err(surge::Refusal::NoCapacity),
                Replacement::Stranded(Stranded::NoCapacity) => false,
                _ => true,
            })
    }

    /// Zones mix only while no pod depends on one of the nodes coming back.
    fn check_zones(&self, all: &[&Str], plan: &Plan) -> Result<(), Refusal> {
        let zone = |name: &&Str| self.schedule.zone_of(name);
        if all.iter().map(zone).all_equal() {
            return Ok(());
        }
        let snapshot = self.planner.inputs.snapshot;
        let is_awaited = |name: &&Str| {
            let record = snapshot.nodes.named(name).and_then(|node| Record::in_force(node));
            // A pod that was recorded as stranded may have found a node since.
            let is_short = |it: &Awaited| it.stranded > 0 && self.planner.census.workload(&it.workload).up() < it.ready;
            let has_stranded = record.is_some_and(|it| it.pods.replacements.iter().any(is_short));
            let has_left =
                || snapshot.pods.on_node(name).any(|pod| pod.is_live() && !pod.is_daemon() && !pod.is_mirror());
            has_stranded || (!self.draining.contains(name) && has_left())
        };
        let planned = plan.pods.iter().filter(|entry| harm::waits_for_node(entry)).map(|entry| entry.pod.node());
        let awaited: HashSet<_> = planned.chain(self.out.iter().filter(is_awaited)).collect();
        let home = all.first().and_then(zone);
        let is_at_home = self.out.iter().chain(&self.chosen).all(|name| zone(&name) == home);
        let nodes = match is_at_home && awaited.iter().any(|name| zone(name) == home) {
            true => all.iter().filter(|name| zone(name) != home).map(|&name| name.clone()).collect(),
            false => awaited.iter().map(|&name| name.clone()).collect(),
        };
        if awaited.is_empty() { Ok(()) } else { Err(Refusal { bound: Bound::Zone.into(), nodes }) }
    }

    /// A plan places the pods that are still to move. Those that are Pending, or are yet to be created
    /// for a pod that is stopping or gone, need their places too.
    fn check_pods_on_their_way(&self, plan: &Plan) -> Result<(), Bound> {
        if self.on_their_way(plan).next().is_none() {
            return Ok(());
        }
        let misfits = self.misfits(plan, None);
        let anyway =
            || self.misfits(&self.plan, None).len() + without_a_place(plan).saturating_sub(without_a_place(&self.plan));
        match misfits.last().filter(|_| misfits.len() > anyway()) {
            Some(pod) => Err(Bound::Capacity(Some(self.planner.inputs.snapshot.workload_of(pod)))),
            None => Ok(()),
        }
    }

    fn on_their_way<'p>(&self, plan: &'p Plan) -> impl Iterator<Item = &'a Pod> + use<'a, 'p> {
        let pods = &self.planner.inputs.snapshot.pods;
        let stopping = plan.pods.iter().filter(|entry| entry.role == Role::AwaitStop && entry.is_stateful());
        // Where its name is a live pod's, that is either still to move or its replacement, and counts already.
        let unreplaced = self.unreplaced.iter().filter(|pod| {
            pods.get(&pod.metadata.namespace, &pod.metadata.name).is_none_or(|namesake| !namesake.is_live())
        });
        let pending = pods
            .on_node("")
            .filter(|pod| pod.is_live() && !pod.is_daemon() && pod.status.nominated_node_name.is_empty());
        let all = stopping.filter_map(|entry| pods.current(&entry.pod)).chain(unreplaced).chain(pending);
        all.unique_by(|pod| pod.uid()).map(AsRef::as_ref)
    }

    /// The node whose failure `auto` allows for. The totals are cheap, and rule out most windows that are too wide.
    fn spare_node(&self, all: &[&Str]) -> Result<&'a Str, Bound> {
        let scheduler = &self.planner.scheduler;
        let mut out: HashSet<_> = all.iter().map(|name| name.as_str()).collect();
        let spare = scheduler.largest_node(&out).ok_or(Bound::Reserve)?;
        out.insert(spare);
        if scheduler.overflows_without(&out) { Err(Bound::Reserve) } else { Ok(spare) }
    }

    /// The spare node's failure must strand no pod that it would not strand anyway.
    fn check_reserve(&self, plan: &Plan, spare: &'a Str) -> Result<(), Bound> {
        let misfits = self.misfits(plan, Some(spare)).len();
        let anyway = || self.misfits(&Plan::default(), Some(spare)).len() + without_a_place(plan);
        if misfits == 0 || misfits <= anyway() { Ok(()) } else { Err(Bound::Reserve) }
    }

    /// The pods that would find no free capacity without the plan's nodes and the one that fails.
    fn misfits(&self, plan: &Plan, failing: Option<&'a Str>) -> Vec<&'a Pod> {
        let (inputs, pods) = (self.planner.inputs, &self.planner.inputs.snapshot.pods);
        let of_failing =
            failing.into_iter().flat_map(|name| pods.on_node(name)).map(|pod| PodPlan::new(inputs, pod, None));
        let of_failing = of_failing.collect_vec();
        let leaving = plan.pods.iter().chain(&of_failing).filter(|entry| !entry.role.stays());
        let (replaced, vanishing): (Vec<_>, Vec<_>) = leaving.partition(|entry| is_replaced(entry));
        let stored = |entry: &PodPlan| pods.current(&entry.pod).map(AsRef::as_ref);
        let names: BTreeSet<_> = plan.node_names().into_iter().chain(failing.cloned()).collect();
        // Siblings read the same objects, and side by side find them in the processor's cache.
        let replaced = replaced.into_iter().sorted_by_key(|entry| &entry.workload);
        let request = Request {
            incoming_pods: self.on_their_way(plan).chain(replaced.filter_map(stored)).collect(),
            vanishing: vanishing.into_iter().filter_map(stored).collect(),
            holds: Holds::Skipped,
            ..capacity::request(inputs.snapshot, &self.planner.stale_twins, &names)
        };
        let fits = |placement: &Placement| match placement {
            Placement::Fits { .. } | Placement::Unmodelled(_) | Placement::NeedsPodsOf(_) => true,
            Placement::Preempts { victims, .. } => victims.is_empty(),
            _ => false,
        };
        let forecasts = request.incoming_pods.iter().zip(self.planner.scheduler.place(&request));
        forecasts.filter(|(_, forecast)| !fits(&forecast.placement)).map(|(pod, _)| *pod).collect()
    }
}

/// A released pod's replacement exists already.
fn is_replaced(entry: &PodPlan) -> bool {
    entry.moves() && !entry.is_unmanaged && !entry.pod.is_released()
}

fn without_a_place(plan: &Plan) -> usize {
    plan.pods.iter().filter(|entry| is_replaced(entry) && entry.destination.is_none()).count()
}

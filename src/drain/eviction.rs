//! Asking for an eviction the moment that the server's PDB status allows it, and seldom while it does not.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::decide::{Decision, Pass};
use super::tracked::{Refused, Tracked, Wait};
use super::{Drain, Eviction, Request, after};
use crate::plan::Inputs;
use crate::plan::ledger::{PdbRef, Reason};
use crate::plan::operators::{self, PdbOpener};
use crate::snapshot::{Key, Node, Pdb, Pod};

/// A watched PDB tells when it opens, so this is only a safety net.
pub const SLOW_RETRY: Duration = Duration::from_secs(20);

/// What we have done to a PDB that its status may not show yet.
#[derive(Default)]
pub(super) struct PdbState {
    /// A resourceVersion, and the disruptions that we have taken since it.
    spent_at: (u64, i32),
    /// While it allows none, it is not asked again before this.
    quiet_until: Timestamp,
}

pub fn binding_pdbs<'a>(inputs: Inputs<'a>, pod: &Pod) -> Vec<&'a Arc<Pdb>> {
    if inputs.settings.disable_eviction { Vec::new() } else { inputs.pdbs_of(pod) }
}

/// Those whose status an eviction would write to.
pub fn charged_pdbs(inputs: Inputs<'_>, pod: &Pod) -> Vec<Key> {
    binding_pdbs(inputs, pod).into_iter().filter(|_| pod.is_ready()).map(|pdb| pdb.metadata.key()).collect()
}

pub fn versions(inputs: Inputs<'_>, pod: &Pod) -> Vec<u64> {
    binding_pdbs(inputs, pod).into_iter().map(|pdb| pdb.metadata.version()).chain([pod.metadata.version()]).collect()
}

impl Drain {
    pub(super) fn charge_pdbs(&mut self, inputs: Inputs<'_>, pod: &Pod, versions: &[u64]) {
        for (pdb, &version) in binding_pdbs(inputs, pod).into_iter().zip(versions) {
            let state = self.pdbs.entry(pdb.metadata.key()).or_default();
            let ((known, spent), cost) = (state.spent_at, i32::from(pod.is_ready()));
            state.spent_at = (version, if known == version { spent + cost } else { cost });
        }
    }

    /// The watch will tell when these open, so there is no need to ask.
    pub(super) fn await_pdb_status(&mut self, inputs: Inputs<'_>, pod: &Pod) {
        for pdb in binding_pdbs(inputs, pod) {
            self.pdbs.entry(pdb.metadata.key()).or_default().quiet_until = after(inputs.now, SLOW_RETRY);
        }
    }
}

impl Pass<'_> {
    pub(super) fn eviction(&self, pod: &Tracked) -> Eviction {
        let (inputs, own) = (self.inputs, pod.pod());
        if let Some(eviction) = self.due_eviction(pod) {
            return eviction;
        }
        let claims = inputs.snapshot.claims_of(own).filter(|claim| pod.plan.moves() && !claim.metadata.is_deleting());
        let lenient =
            binding_pdbs(inputs, own).into_iter().filter(|pdb| own.is_out_of_services() && pdb.always_allows_unready());
        Eviction {
            by_deletion: inputs.settings.disable_eviction,
            grace_seconds: inputs.settings.grace_seconds,
            replacements: own.is_released().then(|| self.replacements(pod).ok()).flatten().unwrap_or_default(),
            claims: claims.map(|claim| claim.metadata.key()).collect(),
            pdbs: lenient.map(|pdb| pdb.metadata.key()).collect(),
        }
    }

    pub(super) fn evict(&self, pod: &Tracked) -> Decision {
        let eviction = self.eviction(pod);
        match eviction.by_deletion || pod.pod().is_out_of_services() {
            true => self.unless_refused(pod, Request::Evict(eviction)),
            false => self.ask_pdbs(pod, Request::Evict(eviction)),
        }
    }

    pub(super) fn ask_pdbs(&self, pod: &Tracked, request: Request) -> Decision {
        for pdb in binding_pdbs(self.inputs, pod.pod()) {
            let key = pdb.metadata.key();
            if self.busy_pdbs.contains(&key) {
                let known = pod.wait().filter(|wait| matches!(wait, Wait::Operator(_) | Wait::Refused | Wait::Proxies));
                return Decision::Wait(known.cloned().unwrap_or(Wait::Ledger(Reason::Turn)));
            }
            // One that allows none is still tried now and then: an operator's webhook may be waiting to be asked.
            let is_quiet = self.drain.pdbs.get(&key).is_some_and(|state| self.inputs.now < state.quiet_until);
            if is_quiet && !self.status_allows(pdb, pod.pod()) {
                let wait = self.wait_for(pod, Reason::Pdb(PdbRef(pdb.clone())));
                let is_webhooks_turn = match &pod.refused {
                    Some(refused) => refused.refusal.by.is_lasting(),
                    None => matches!(wait, Wait::Operator(_)),
                };
                if !is_webhooks_turn {
                    return Decision::Wait(wait);
                }
            }
        }
        self.unless_refused(pod, request)
    }

    fn status_allows(&self, pdb: &Pdb, pod: &Pod) -> bool {
        let Some(status) = pdb.current_status() else { return false };
        let spent = self.drain.pdbs.get(&pdb.metadata.key()).map(|state| state.spent_at);
        let spent = spent.filter(|(version, _)| *version == pdb.metadata.version()).map_or(0, |(_, spent)| spent);
        let admits_unready = pdb.admits_unready(status.current_healthy.into(), status.desired_healthy.into());
        status.disruptions_allowed > spent || (pod.ready_condition().is_none() && admits_unready)
    }

    pub(super) fn wait_for(&self, pod: &Tracked, reason: Reason) -> Wait {
        let is_draining = |node: &Node| self.drain.names.contains(node.name());
        let has_operator = |pdb| {
            matches!(operators::opener(self.inputs.snapshot, pdb, pod.pod(), is_draining), PdbOpener::Operator(_))
        };
        match &reason {
            Reason::Pdb(PdbRef(pdb)) if pod.plan.waives_pdb && has_operator(pdb) => Wait::Operator(reason),
            _ => Wait::Ledger(reason),
        }
    }

    pub(super) fn unless_refused(&self, pod: &Tracked, request: Request) -> Decision {
        let is_time = |refused: &Refused| {
            self.inputs.now >= refused.retry_at
                || (refused.refusal.by.follows_state() && refused.versions != versions(self.inputs, pod.pod()))
                || (!refused.was_due && self.is_due(pod))
        };
        if pod.refused.as_ref().is_none_or(is_time) { Decision::Send(request) } else { Decision::Wait(Wait::Refused) }
    }
}

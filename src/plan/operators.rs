//! PDBs that allow no disruption on a healthy cluster, because an operator sees to them once a drain begins.

use std::sync::Arc;

use super::Inputs;
use super::disruptions::Disruptions;
use crate::placement::{self, HOSTNAME};
use crate::projects::{self, OnDrain};
use crate::snapshot::{Node, Pdb, Pod, Snapshot};
use crate::stored::Record;

/// Who makes a PDB let one pod go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PdbOpener {
    /// With why not, where the user might expect that somebody will.
    Nobody(Option<String>),
    Operator(Operator),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operator {
    /// A sentence that says what it is expected to do.
    pub expectation: String,
    /// It acts once a pod is down, so the pods that go before do not use the PDB up.
    pub awaits_a_loss: bool,
}

pub fn opener(snapshot: &Snapshot, pdb: &Pdb, pod: &Pod, is_draining: impl Fn(&Node) -> bool) -> PdbOpener {
    let (on_drain, expectation) = match (projects::on_drain(pdb, pod), pod.metadata.controller()) {
        (Some((row, on_drain)), _) => (on_drain, format!("{}: {}", row.project, row.reason)),
        (None, Some(owner)) if owner.is_custom() => {
            (OnDrain::Opens, format!("The operator of {} {} is expected to open it.", owner.kind, owner.name))
        }
        (None, _) => return PdbOpener::Nobody(None),
    };
    let members = Members { snapshot, pods: snapshot.selected_by(pdb), is_draining: &is_draining };
    let objection = match on_drain {
        OnDrain::Holds => Some(expectation.as_str()),
        OnDrain::SwitchesOver(_) if !members.has_standby(pod) => {
            Some("It is a database primary with no ready standby to take over.")
        }
        OnDrain::OpensForOneNode => members.beyond_node_of(pod),
        _ => (!members.are_whole(pdb)).then_some(NOT_WHOLE),
    };
    match objection {
        Some(objection) => PdbOpener::Nobody(Some(objection.to_owned())),
        None => PdbOpener::Operator(Operator { expectation, awaits_a_loss: on_drain == OnDrain::OpensForOneNode }),
    }
}

/// Whether nothing is lost when this pod's workload has no ready pod.
pub fn is_covered(inputs: Inputs<'_>, pod: &Pod) -> bool {
    projects::serves_its_node(pod)
        || (projects::is_replicated_across_deployments(pod) && !inputs.pdbs_of(pod).is_empty())
}

const NOT_WHOLE: &str = "Its operator will not open it while a member is down.";

/// The pods that a PDB selects.
struct Members<'a> {
    snapshot: &'a Snapshot,
    pods: Vec<&'a Arc<Pod>>,
    is_draining: &'a dyn Fn(&Node) -> bool,
}

impl Members<'_> {
    fn node_of(&self, pod: &Pod) -> Option<&Node> {
        self.snapshot.nodes.named(pod.node()).map(AsRef::as_ref)
    }

    /// One that another run has left on its node may be switched off at any moment.
    fn is_up(&self, pod: &Pod) -> bool {
        let is_safe = |record: Record| record.roll_has_yet_to_move(&self.snapshot.workload_of(pod), pod);
        let is_left = |node: &Node| Record::holds(node) && !Record::in_force(node).is_some_and(is_safe);
        let serves = |node: &Node| !node.is_unreachable() && ((self.is_draining)(node) || !is_left(node));
        pod.is_healthy() && self.node_of(pod).is_some_and(serves)
    }

    fn unfinished(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().map(|pod| &***pod).filter(|pod| !pod.is_finished())
    }

    /// Every member is up, and none is missing as far as the PDB's numbers show.
    fn are_whole(&self, pdb: &Pdb) -> bool {
        let numbers = Disruptions::of(self.snapshot, pdb, &self.pods);
        let due = if pdb.spec.max_unavailable.is_some() { numbers.expected } else { numbers.desired };
        self.unfinished().all(|pod| self.is_up(pod)) && self.unfinished().count() >= due as usize
    }

    /// What speaks against taking this pod's whole node down. Its neighbours may be down already, by its cordon.
    fn beyond_node_of(&self, pod: &Pod) -> Option<&'static str> {
        let Some(own) = self.node_of(pod) else { return Some(NOT_WHOLE) };
        let waits_for_it = |other: &Pod| {
            let wanted = other.spec.node_selector.get(HOSTNAME).filter(|_| other.node().is_empty());
            wanted.is_some() && wanted == own.metadata.labels.get(HOSTNAME)
        };
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            self.unfinished().partition(|other| other.node() == own.name() || waits_for_it(other));
        let is_up = |other: &&Pod| self.is_up(other);
        if !elsewhere.iter().all(is_up) || !(own.spec.unschedulable || here.iter().all(is_up)) {
            return Some(NOT_WHOLE);
        }
        let is_alone = !elsewhere.iter().filter_map(|other| self.node_of(other)).any(self.is_draining);
        (!is_alone).then_some("Its operator opens it for one node at a time.")
    }

    /// A standby is promoted only on a schedulable node, so one on a draining node must be able to move first.
    fn has_standby(&self, primary: &Pod) -> bool {
        let Some(database) = projects::database_of(primary) else { return false };
        // Poolers and backup jobs carry the database's name too, but have another kind of owner.
        let owner = |pod: &Pod| pod.metadata.controller().map(|owner| (owner.kind.clone(), owner.api_version.clone()));
        let can_take_over = |standby: &Pod| match self.node_of(standby) {
            Some(node) if (self.is_draining)(node) => placement::local_claims(self.snapshot, standby).is_empty(),
            node => node.is_some_and(|node| !node.spec.unschedulable),
        };
        let members = self.snapshot.pods.select(Some(&primary.metadata.namespace), &database);
        let mut standbys = members.into_iter().filter(|it| it.uid() != primary.uid() && owner(it) == owner(primary));
        standbys.any(|standby| self.is_up(standby) && can_take_over(standby))
    }
}

//! `pdb-blocked`, `pdb-operator`, `pdb-overlap` and `pdb-paced`: what the dry run met in PodDisruptionBudgets.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::plan::ledger::rehearsal::Obstacle;
use crate::plan::operators::{self, PdbOpener};
use crate::plan::{Census, Code, Finding, Inputs, PodPlan, Remedy, Severity};
use crate::snapshot::{Pdb, Str};
use crate::text::{count, some_of};

const ALWAYS_ALLOW: &str = r#"{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}"#;

pub fn overlap(inputs: Inputs<'_>, entry: &PodPlan) -> Option<Finding> {
    let pdbs = Some(inputs.pdbs_of(&entry.pod)).filter(|pdbs| entry.moves() && pdbs.len() > 1)?;
    let names = pdbs.iter().map(|pdb| pdb.metadata.name.as_str()).collect_vec();
    let message =
        format!("The PDBs {} all select it, and the server evicts no pod that has several.", names.join(", "));
    let edit = inputs.settings.kubectl(["edit", "pdb", "-n", &entry.pod.metadata.namespace].into_iter().chain(names));
    let finding = Finding::new(Code::PdbOverlap, Severity::Blocker, message)
        .about(entry)
        .waits_in_vain(!inputs.settings.disable_eviction);
    Some(finding.or(Remedy::Run(edit, "make only one select it")).or(Remedy::Allow("try, and wait for that")))
}

/// Whether an operator is expected to make the PDB allow this pod's eviction.
pub fn opener(
    inputs: Inputs<'_>,
    draining: &BTreeSet<Str>,
    pdb: &Pdb,
    entry: &PodPlan,
    obstacle: &Obstacle,
) -> PdbOpener {
    match operators::opener(inputs.snapshot, pdb, &entry.pod, |node| draining.contains(node.name())) {
        PdbOpener::Operator(operator) if !entry.moves() || (obstacle.lost_before > 0 && !operator.awaits_a_loss) => {
            PdbOpener::Nobody(None)
        }
        opener => opener,
    }
}

pub fn refusal(
    census: &Census<'_>,
    draining: &BTreeSet<Str>,
    pdb: &Pdb,
    entry: &PodPlan,
    obstacle: &Obstacle,
    opener: PdbOpener,
) -> Finding {
    let (inputs, meta) = (census.inputs, &pdb.metadata);
    let why_no_operator = match opener {
        PdbOpener::Nobody(why) => why,
        PdbOpener::Operator(operator) => {
            let message = format!("PDB {} will hold it at first. {}", meta.key(), operator.expectation);
            return Finding::new(Code::PdbOperator, Severity::Warning, message).about(entry);
        }
    };
    let counts = census.pdb(pdb);
    let mut message = format!("{}.", counts.0.describe(pdb));
    if counts.1.up() < counts.0.healthy {
        let pods = inputs.snapshot.selected_by(pdb).into_iter().filter(|pod| !draining.contains(pod.node()));
        let down = pods.filter(|pod| pod.is_healthy() && !census.counts_as(pod).is_up());
        let down = some_of(down.map(|pod| format!("{} on {}", pod.metadata.name, pod.node())).sorted(), 3);
        if !down.is_empty() {
            message += &format!(" A pod on a drained or silent node counts as down: {down}.");
        }
    }
    message.extend(why_no_operator.map(|why| format!(" {why}")));
    if obstacle.lost_before > 0 {
        let pods = count(obstacle.lost_before as usize, "pod");
        message += &format!(" The drain would use it up permanently, as {pods} before this one cannot be replaced.");
    }
    let stays = entry.stops_with_node() || entry.replacement == crate::plan::Replacement::Here;
    if stays {
        message += " A pod that is left or comes back counts, because it stops with the node.";
    }
    let edit =
        || Remedy::Run(inputs.settings.kubectl(["edit", "pdb", "-n", &meta.namespace, &meta.name]), "loosen the PDB");
    let never_allows = counts.0.is_broken() || counts.0.desired + obstacle.lost_before >= counts.0.expected;
    let is_asked = !stays && !inputs.settings.disable_eviction;
    // An unready pod needs only the PDB to be met, not a disruption to spare.
    let waits_in_vain = is_asked && never_allows && entry.pod.is_healthy();
    let mut finding =
        Finding::new(Code::PdbBlocked, Severity::Blocker, message).about(entry).waits_in_vain(waits_in_vain);
    if entry.moves() && !entry.pod.is_healthy() && !pdb.always_allows_unready() {
        let words = ["patch", "pdb", "-n", &meta.namespace, &meta.name, "--type=merge", "-p", ALWAYS_ALLOW];
        finding = finding.or(Remedy::Run(inputs.settings.kubectl(words), "let unready pods go"));
    }
    finding.or(if obstacle.surge_helps { Remedy::Surge } else { edit() }).or(Remedy::Allow(if stays {
        "leave it all the same"
    } else {
        "try, and wait for the PDB"
    }))
}

pub fn paced(inputs: Inputs<'_>, entries: &[PodPlan]) -> Vec<Finding> {
    let passing = entries.iter().filter(|entry| entry.moves() && !entry.waives_pdb && entry.pod.is_healthy());
    let with_pdb = passing.filter_map(|entry| Some((inputs.pdbs_of(&entry.pod).first()?.metadata.key(), entry)));
    let groups = with_pdb.into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
    let findings = groups.flat_map(|(name, group)| {
        let rounds = group.iter().map(|entry| entry.step).unique().count();
        let message = format!("PDB {name} lets {} through in {rounds} rounds.", count(group.len(), "pod"));
        let finding = Finding::new(Code::PdbPaced, Severity::Info, message);
        group.into_iter().filter(move |_| rounds > 1).map(move |entry| finding.clone().about(entry))
    });
    findings.collect()
}

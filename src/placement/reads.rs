//! What placement needs from a cluster that is read in part.

use std::collections::BTreeSet;

use itertools::Itertools;
use strum::VariantArray;

use super::local::HOSTNAME;
use super::query::{PodQuery, Term};
use super::replacement::replacement_of;
use crate::snapshot::{Controller, Kind, Pod, Selector, Snapshot, Store, Str};

/// The pods that matter beyond the covered nodes, by namespace (`None` is all of them) and selector.
pub fn selectors_to_read(snapshot: &Snapshot, incoming_pods: &[&Pod]) -> Vec<(Option<Str>, Selector)> {
    let replacements = incoming_pods.iter().map(|pod| replacement_of(snapshot, pod)).collect_vec();
    let counted = replacements.iter().flat_map(counted_by).flat_map(|query| {
        query.scopes().into_iter().map(|scope| (scope.map(Str::from), query.selector.clone())).collect_vec()
    });
    // On one node, the node's own pods tell. Any wider, and a pod on an unread node can keep an incoming pod out.
    let matches_an_incoming_pod = |term: &Term| {
        let matches = |pod: &Pod| term.pods.matches(snapshot, pod) || term.pods.hinges_on_namespace(pod);
        term.topology_key != HOSTNAME && replacements.iter().any(matches)
    };
    let owners = controllers(snapshot).flat_map(Store::iter);
    let anti_affine = owners.filter(|owner| anti_affinity_of(owner).any(|term| matches_an_incoming_pod(&term)));
    let anti_affine = anti_affine.map(|owner| (Some(owner.metadata.namespace.clone()), pods_of(owner)));
    counted.chain(anti_affine).unique().collect()
}

/// The kinds that placing these incoming pods looks at, beyond nodes, pods and controllers.
pub fn kinds_to_read(snapshot: &Snapshot, incoming_pods: &[&Pod]) -> Vec<Kind> {
    let mut kinds = BTreeSet::new();
    let existing = snapshot.pods.with_namespace_anti_affinity().flat_map(|pod| Term::anti_affinity_of(pod));
    let templates =
        controllers(snapshot).flat_map(Store::with_namespace_anti_affinity).flat_map(|owner| anti_affinity_of(owner));
    let others_terms = existing.chain(templates).unique().collect_vec();
    // One at a time, since an audit asks about every pod of the cluster.
    for pod in incoming_pods.iter().map(|pod| replacement_of(snapshot, pod)) {
        if counted_by(&pod).any(|query| query.needs_namespaces())
            || others_terms.iter().any(|term| term.pods.hinges_on_namespace(&pod))
        {
            kinds.insert(Kind::Namespace);
        }
        for name in pod.claim_names() {
            kinds.extend([Kind::PersistentVolumeClaim, Kind::PersistentVolume]);
            let volume = snapshot.claims.get(&pod.metadata.namespace, &name).and_then(|c| snapshot.volume_of(c));
            if volume.is_none_or(|volume| volume.csi().is_some()) {
                kinds.extend([Kind::CSINode, Kind::VolumeAttachment]);
            }
        }
    }
    kinds.into_iter().collect()
}

fn counted_by(pod: &Pod) -> impl Iterator<Item = PodQuery> {
    let terms = Term::affinity_of(pod).into_iter().chain(Term::anti_affinity_of(pod)).map(|term| term.pods);
    let spread = pod.spec.topology_spread_constraints.iter().filter(|spread| spread.is_required());
    terms.chain(spread.map(|spread| PodQuery::spread_by(spread, pod)))
}

fn controllers(snapshot: &Snapshot) -> impl Iterator<Item = &Store<Controller>> {
    Kind::VARIANTS.iter().filter_map(|kind| snapshot.controllers(*kind))
}

fn anti_affinity_of(owner: &Controller) -> impl Iterator<Item = Term> {
    let template = &owner.spec.template;
    let terms = template.spec.pod_anti_affinity().iter();
    terms.map(|term| Term::new(term, &owner.metadata.namespace, &template.metadata.labels))
}

/// A ReplicationController's selector reads as empty, but its pods carry the template's labels.
fn pods_of(owner: &Controller) -> Selector {
    let selector = Some(owner.spec.selector.clone()).filter(|selector| *selector != Selector::default());
    selector.unwrap_or_else(|| owner.spec.template.metadata.labels.clone().into())
}

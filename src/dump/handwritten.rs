//! Supplies what the API server would have, and people leave out: UIDs and the default namespace.
//! A masked UID counts as left out, so that owners are found by name.

use std::collections::{HashMap, HashSet};

use compact_str::format_compact;
use itertools::Itertools;
use strum::VariantArray;

use super::masks;
use crate::snapshot::{Key, Kind, Meta, Object, OwnerRef, Snapshot, Store, Str};

const DEFAULT_NAMESPACE: &str = "default";

pub fn fill_in(snapshot: &mut Snapshot) {
    let owners = Owners::of(snapshot);
    owners.amend(Kind::Node, &mut snapshot.nodes, |node| &mut node.metadata);
    owners.amend(Kind::Pod, &mut snapshot.pods, |pod| &mut pod.metadata);
    owners.amend(Kind::PodDisruptionBudget, &mut snapshot.pdbs, |pdb| &mut pdb.metadata);
    owners.amend(Kind::PersistentVolumeClaim, &mut snapshot.claims, |claim| &mut claim.metadata);
    let controllers = [
        (Kind::Deployment, &mut snapshot.deployments),
        (Kind::ReplicaSet, &mut snapshot.replica_sets),
        (Kind::StatefulSet, &mut snapshot.stateful_sets),
        (Kind::DaemonSet, &mut snapshot.daemon_sets),
        (Kind::ReplicationController, &mut snapshot.replication_controllers),
        (Kind::Job, &mut snapshot.jobs),
    ];
    for (kind, store) in controllers {
        owners.amend(kind, store, |controller| &mut controller.metadata);
    }
}

struct Owners {
    /// Each controller's UID as it was written, which may be empty.
    uids: HashMap<(Kind, Key), Str>,
    /// What two objects have for a UID is a mask, whatever it looks like.
    shared: HashSet<Str>,
}

impl Owners {
    fn of(snapshot: &Snapshot) -> Self {
        let stores = Kind::VARIANTS.iter().filter_map(|&kind| Some((kind, snapshot.controllers(kind)?)));
        let metas =
            stores.flat_map(|(kind, store)| store.iter().map(move |owner| (kind, &owner.metadata))).collect_vec();
        let all = metas.iter().map(|(_, meta)| *meta).chain(snapshot.pods.iter().map(|pod| &pod.metadata));
        let shared = all.map(|meta| &meta.uid).duplicates().cloned().collect();
        let uids = metas
            .into_iter()
            .map(|(kind, meta)| ((kind, Key::new(namespace(kind, meta), &meta.name)), meta.uid.clone()));
        Self { uids: uids.collect(), shared }
    }

    fn is_real(&self, uid: &str) -> bool {
        !uid.is_empty() && !self.shared.contains(uid) && !masks::is_mask(uid)
    }

    /// The UID that a reference should hold, where it or its owner lacks one.
    fn correction(&self, namespace: &str, reference: &OwnerRef) -> Option<Str> {
        let owner =
            reference.built_in_kind().and_then(|kind| self.uids.get(&(kind, Key::new(namespace, &reference.name))));
        let is_lacking = !self.is_real(&reference.uid) || owner.is_some_and(|uid| !self.is_real(uid));
        let written = owner.filter(|uid| self.is_real(uid));
        is_lacking.then(|| written.cloned().unwrap_or_else(|| invent_uid(&reference.kind, namespace, &reference.name)))
    }

    fn amend<T: Object + Clone>(&self, kind: Kind, store: &mut Store<T>, meta_of: fn(&mut T) -> &mut Meta) {
        let is_whole = |meta: &Meta| {
            self.is_real(&meta.uid)
                && meta.namespace == namespace(kind, meta)
                && meta.owner_references.iter().all(|owner| self.correction(&meta.namespace, owner).is_none())
        };
        if store.iter().all(|object| is_whole(object.meta())) {
            return;
        }
        let amended = store.iter().map(|object| {
            let mut object = T::clone(object);
            let meta = meta_of(&mut object);
            meta.namespace = namespace(kind, meta).into();
            if !self.is_real(&meta.uid) {
                meta.uid = invent_uid(&kind.to_string(), &meta.namespace, &meta.name);
            }
            let corrected = |owner: &OwnerRef| OwnerRef {
                uid: self.correction(&meta.namespace, owner).unwrap_or_else(|| owner.uid.clone()),
                ..owner.clone()
            };
            meta.owner_references = meta.owner_references.iter().map(corrected).collect();
            object
        });
        *store = amended.collect();
    }
}

fn namespace(kind: Kind, meta: &Meta) -> &str {
    match meta.namespace.as_str() {
        _ if kind == Kind::Node => "",
        "" => DEFAULT_NAMESPACE,
        written => written,
    }
}

fn invent_uid(kind: &str, namespace: &str, name: &str) -> Str {
    format_compact!("{kind}/{namespace}/{name}")
}

//! `forbidden`: a right that the drain needs is missing.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::plan::{Access, Code, Finding, Inputs, Plan, Remedy, Right, Role, Severity};
use crate::snapshot::Str;
use crate::text::some_of;

impl Access {
    /// For a plan that is only shown. Where this user cannot drain at all, the question is what a drain with the drain
    /// role would do, so the rights that only make it gentler are taken as given.
    pub fn for_preview(&self) -> Self {
        let cannot_cordon = self.denied.iter().any(|(right, _)| *right == Right::Cordon);
        let cannot_drain = |namespace: &Str| {
            cannot_cordon
                || [Right::Evict, Right::Delete].iter().any(|&right| self.denied.contains(&(right, namespace.clone())))
        };
        let mut access = self.clone();
        access
            .denied
            .retain(|(right, scope)| !(matches!(right, Right::Release | Right::MarkUnready) && cannot_drain(scope)));
        access
    }
}

pub fn check(inputs: Inputs<'_>, plan: &Plan) -> Vec<Finding> {
    let Some(access) = inputs.access else { return Vec::new() };
    let mut needed: BTreeSet<(Right, &Str)> =
        plan.nodes.iter().map(|entry| (Right::Cordon, entry.node.name())).collect();
    for entry in
        plan.pods.iter().filter(|entry| matches!(entry.role, Role::Move | Role::Remove | Role::AwaitCompletion))
    {
        let namespace = &entry.pod.metadata.namespace;
        needed.insert((Right::to_remove_pods(inputs.settings), namespace));
        if entry.moves() && entry.is_unmanaged {
            needed.insert((Right::SaveManifest, namespace));
        }
    }
    let saves_manifests = needed.iter().any(|(right, _)| *right == Right::SaveManifest);
    let unwritable = access.state_folder_fault.iter().filter(|_| saves_manifests).map(|fault| {
        let message = format!("The manifests of unmanaged pods cannot be saved: {fault}.");
        let advice = Remedy::Advice("set XDG_STATE_HOME to a folder that this user may write to".into());
        Finding::new(Code::Forbidden, Severity::Blocker, message).or(advice).or(Remedy::Allow("try all the same"))
    });
    let user = access.user.as_deref().unwrap_or("This user");
    let forbidden = |(right, scopes): (Right, Vec<&Str>)| {
        let (verb, resource) = right.verb_and_resource();
        let place = if right == Right::Cordon { "named" } else { "in the namespace" };
        let message = format!("{user} may not {verb} {resource} {place} {}.", some_of(scopes, 5));
        let advice = Remedy::Advice(format!("have {verb} on {resource} granted, or drain as another --user"));
        Finding::new(Code::Forbidden, Severity::Blocker, message)
            .or(advice)
            .or(Remedy::Allow("see the plan for the drain role, or try all the same"))
    };
    let missing = needed.into_iter().filter(|(right, scope)| inputs.lacks(*right, scope)).into_group_map();
    let unknown = access.unknown.iter().map(|cause| {
        Finding::new(
            Code::Unchecked,
            Severity::Warning,
            format!("The rights to cordon and evict were not checked: {cause}."),
        )
    });
    missing.into_iter().sorted().map(forbidden).chain(unwritable).chain(unknown).collect()
}

//! `unchecked`: what the plan needed and could not read, and what a drain passes by.

use itertools::Itertools;

use crate::plan::needs::{self, Purpose};
use crate::plan::{Action, Code, Finding, Inputs, Plan, Remedy, Severity};
use crate::snapshot::{Coverage, Gap, Kind, Pod};

pub fn check(inputs: Inputs<'_>, plan: &Plan) -> Vec<Finding> {
    let is_live = inputs.access.is_some();
    let matters = |purpose| match purpose {
        Purpose::Surge => plan.pods.iter().any(|entry| entry.action == Action::Surge),
        Purpose::Order => is_live || may_stop_a_webhook(inputs, plan),
        Purpose::Traffic | Purpose::Detaching => is_live,
        Purpose::Autoscaler => false,
        Purpose::Pdbs | Purpose::Owners | Purpose::Placement => true,
    };
    let recorded = needs::for_records(plan.nodes.iter().flat_map(|node| &node.record).map(|record| &record.pods));
    let needed = needs::kinds(inputs, &plan.pods)
        .into_iter()
        .chain(recorded)
        .chain(needs::for_nodes(plan.nodes.iter().map(|entry| &*entry.node)))
        .filter(|(_, purpose)| matters(*purpose));
    unread(inputs, needed).into_iter().chain(unread_pods(inputs, plan)).chain(partial_dump(inputs)).collect()
}

/// Whether an `outage` that is only a warning would be a blocker if its pod served a webhook.
/// Many controllers have a Service only to be scraped.
fn may_stop_a_webhook(inputs: Inputs<'_>, plan: &Plan) -> bool {
    let (pods, services) = (&inputs.snapshot.pods, &inputs.snapshot.services);
    let outages = plan.findings.iter().filter(|it| it.code == Code::Outage && it.severity == Severity::Warning);
    let mut stopping = outages.filter_map(Finding::pod_key).filter_map(|key| pods.get(&key.namespace, &key.name));
    stopping
        .any(|pod| !services.is_known() || services.selecting(pod).any(|it| !it.metadata.name.ends_with("-metrics")))
}

/// They answer only an EvictionRequest, which we do not make.
pub fn eviction_responders(pod: &Pod) -> Option<Finding> {
    let names = pod.spec.eviction_responders.iter().map(|responder| &responder.name).join(", ");
    let message = || format!("Its evictionResponders ({names}) are not asked: a direct eviction passes them by.");
    let advice = || Remedy::Advice("have them move it first".into());
    (!pod.spec.eviction_responders.is_empty())
        .then(|| Finding::new(Code::Unchecked, Severity::Warning, message()).or(advice()))
}

fn partial_dump(inputs: Inputs<'_>) -> Option<Finding> {
    let sign = inputs.snapshot.partial.as_ref()?;
    let message = format!("The dump seems to cover only some namespaces: {sign}. What it lacks may block the drain.");
    let advice = Remedy::Advice("save the dump again with -A, as a user who may list every namespace".into());
    Some(Finding::new(Code::Unchecked, Severity::Warning, message).or(advice))
}

pub fn unread(inputs: Inputs<'_>, needed: impl Iterator<Item = (Kind, Purpose)>) -> Vec<Finding> {
    let gaps: Vec<(&Gap, Kind, Purpose)> =
        needed.filter_map(|(kind, purpose)| Some((inputs.snapshot.gap(kind)?, kind, purpose))).collect();
    let by_cause = gaps
        .iter()
        .into_group_map_by(|(gap, ..)| gap.to_string())
        .into_iter()
        .sorted_by_key(|(cause, _)| cause.clone());
    let findings = by_cause.map(|(cause, gaps)| {
        let kinds = gaps.iter().map(|(_, kind, _)| kind.plural()).unique().collect_vec();
        let purposes = gaps.iter().map(|(.., purpose)| purpose).sorted().dedup().join("; ");
        let names = kinds.iter().map(|&kind| if kind.ends_with("webhookconfigurations") { "webhooks" } else { kind });
        let message = format!("Could not read {} ({cause}). Not checked: {purposes}.", names.unique().join(", "));
        let advice = match inputs.access.is_some() {
            true => format!("have list and watch granted on {}", kinds.join(", ")),
            false => format!("add {} to the dump, if the cluster has any", kinds.join(",")),
        };
        Finding::new(Code::Unchecked, Severity::Warning, message).or(Remedy::Advice(advice))
    });
    findings.collect()
}

/// Controllers' templates show existing pods' anti-affinity; a pod that has no controller shows it only itself.
fn unread_pods(inputs: Inputs<'_>, plan: &Plan) -> Option<Finding> {
    let Coverage::Nodes(read) = &inputs.snapshot.coverage else { return None };
    plan.pods.iter().find(|entry| entry.destination.is_some())?;
    let message = format!(
        "Pods were read in full on {} of {} nodes. Elsewhere, a pod with no built-in controller and a zone-wide \
         anti-affinity would not be seen.",
        read.len(),
        inputs.snapshot.nodes.len()
    );
    Some(Finding::new(Code::Unchecked, Severity::Warning, message).or(Remedy::Flag("--full-read", "read every pod")))
}

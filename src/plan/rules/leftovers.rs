//! `surge-leftover`: a released pod serves on, outside its Deployment, until a run deals with it.

use crate::plan::{Code, Finding, Inputs, PodPlan, Remedy, Severity};
use crate::snapshot::Pod;

pub fn check(inputs: Inputs<'_>) -> Vec<Finding> {
    let leftovers = inputs.snapshot.pods.iter().filter(|pod| pod.is_released() && pod.is_live());
    leftovers.map(|pod| finding(inputs, pod).about(&PodPlan::new(inputs, pod, None))).collect()
}

fn finding(inputs: Inputs<'_>, pod: &Pod) -> Finding {
    let node = pod.node().as_str();
    let message = format!("An unfinished drain of {node} released it from its ReplicaSet, so rollouts pass it by.");
    Finding::new(Code::SurgeLeftover, Severity::Warning, message)
        .or(Remedy::Run(inputs.settings.kubectl(["safe-drain", node]), "finish that drain"))
        .or(Remedy::Run(inputs.settings.kubectl(["safe-drain", node, "--restore"]), "undo it"))
}

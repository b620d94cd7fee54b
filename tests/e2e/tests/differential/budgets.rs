//! Budget findings against the real eviction endpoint.
//!
//! Pods are really evicted, over and over, until the endpoint lets no more go. Those that it still
//! refuses must be as many, in each workload, as the plan said, and refused for the same cause.

use std::collections::BTreeMap;

use fastrand::Rng;
use lab::*;
use serde_json::Value;

use super::{Score, compare, one_in, pick};

const APPS: usize = 10;
const DRAINED: &str = "node-a";

/// The pods of an app are alike but for their readiness, so it does not matter which of them is refused.
type Refusals = BTreeMap<(String, bool, String), usize>;

#[test]
fn budget_findings_agree_with_the_eviction_endpoint() {
    compare("budget decisions", |lab, random, score| {
        let budgets = arrange(lab, random);
        let mut pods = lab.pods_on(DRAINED);
        pods.sort_by_key(Object::is_ready);
        let predicted = predict(lab, &pods);
        let real = evict(lab, pods, score);
        for budget in budgets {
            let of_app = |refusals: &Refusals| -> Refusals {
                let app = &budget["spec"]["selector"]["matchLabels"]["budget"];
                refusals.clone().into_iter().filter(|((name, ..), _)| app == name).collect()
            };
            let (predicted, real) = (of_app(&predicted), of_app(&real));
            if predicted != real {
                let (spec, status) = (&budget["spec"], &budget["status"]);
                score.disagreements.push(format!("we said {predicted:?}, it did {real:?}\n{spec} {status}"));
            }
        }
    });
}

/// Returns the budgets as they stand before the drain.
fn arrange(lab: &Lab, random: &mut Rng) -> Vec<Object> {
    let apps: Vec<_> = (0..APPS).map(|index| (format!("app{index}"), random.bool())).collect();
    lab.add([node(DRAINED).labelled("pool", "old"), node("node-b").labelled("pool", "old")]);
    lab.add(apps.iter().flat_map(|(app, is_stranded)| workloads(random, app, *is_stranded)).collect::<Vec<_>>());
    for (app, is_stranded) in &apps {
        // Whether a sick pod's replacement would be healthy is anyone's guess, so those get none.
        let may_sicken = |pod: &&Object| *is_stranded || pod.node_name() != Some(DRAINED);
        for pod in lab.pods_of(app).iter().filter(may_sicken).filter(|_| one_in(random, 4)) {
            lab.patch_status(Kind::Pod, &pod.id(), json!({"conditions": [{"type": "Ready", "status": "False"}]}));
        }
    }
    lab.patch(Kind::Node, "node-b", json!({"metadata": {"labels": {"pool": null}}}));
    let mut budgets = Vec::new();
    for (app, _) in &apps {
        budgets.push(random_budget(random, app, app));
        budgets.extend(one_in(random, 10).then(|| random_budget(random, &format!("{app}-too"), app)));
    }
    lab.add(budgets);
    lab.list(Kind::PodDisruptionBudget)
}

fn workloads(random: &mut Rng, app: &str, is_stranded: bool) -> Vec<Object> {
    let make = pick(random, &[deployment, deployment, stateful_set, replica_set, replication_controller]);
    let main = make(app, random.usize(1..8));
    let mut objects = vec![if is_stranded { main.pod_spec(json!({"nodeSelector": {"pool": "old"}})) } else { main }];
    let stray = format!("{app}-stray");
    // The owners above select on their own name, which keeps them from adopting a stray.
    let marked = |object: Object| object.pod_label("budget", app);
    match random.u8(..10) {
        0 => objects.push(job(&stray).only_on("node-b")),
        1 => objects.push(pod(&stray, "node-b")),
        2 => objects.push(deployment(&stray, random.usize(1..3)).only_on("node-b")),
        _ => {}
    }
    objects.into_iter().map(marked).collect()
}

fn random_budget(random: &mut Rng, name: &str, app: &str) -> Object {
    let limit: Value = match random.bool() {
        true => random.u8(..4).into(),
        false => pick(random, &["0%", "1%", "25%", "34%", "50%", "67%", "100%"]).into(),
    };
    let policy = pick(random, &[None, None, Some("IfHealthyBudget"), Some("AlwaysAllow")]);
    let spec = json!({"selector": {"matchLabels": {"budget": app}}, "unhealthyPodEvictionPolicy": policy});
    let budget = object(Kind::PodDisruptionBudget, name).spec(spec);
    match random.u8(..15) {
        0 => budget,
        1..8 => budget.max_unavailable(limit),
        _ => budget.min_available(limit),
    }
}

fn predict(lab: &Lab, pods: &[Object]) -> Refusals {
    let outcome = lab.plan(&format!("{DRAINED} --no-surge")).start().finish_within(PATIENCE);
    let mut refusals = Refusals::new();
    for finding in outcome.report().open_blockers().filter(|finding| finding.code.starts_with("pdb-")) {
        let pod = pods.iter().find(|pod| Some(pod.id()) == finding.pod).expect("a pod of the node");
        *refusals.entry((pod.app().into(), pod.is_ready(), finding.code.clone())).or_default() += 1;
    }
    refusals
}

fn evict(lab: &Lab, mut pods: Vec<Object>, score: &mut Score) -> Refusals {
    lab.set_cordon(DRAINED, true);
    wait_until("the cordon's taint", || !lab.get(Kind::Node, DRAINED).list_at("/spec/taints").is_empty());
    loop {
        let (before, mut refusals) = (pods.len(), Refusals::new());
        pods.retain(|pod| {
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
            let path = format!("{}/eviction", Kind::Pod.path_of(&pod.id()));
            let code = match lab.call(Method::POST, &path, Some(&eviction)).map_err(|error| (error.code, error)) {
                Ok(_) => {
                    score.count("evicted");
                    return false;
                }
                Err((Some(429), _)) => "pdb-blocked",
                Err((Some(500), _)) => "pdb-overlap",
                Err((_, error)) => panic!("{error}"),
            };
            *refusals.entry((pod.app().into(), pod.is_ready(), code.into())).or_default() += 1;
            true
        });
        if pods.len() == before {
            pods.iter().for_each(|_| score.count("refused"));
            return refusals;
        }
        wait_until("evicted pods to go", || lab.pods_on(DRAINED).len() == pods.len());
        lab.settle();
    }
}

//! What counts as up, and a plan that is the drain's dry run.

use lab::Severity::{Blocker, Warning};
use lab::*;

use crate::support::*;

fn owned_by(object: Object, api_version: &str, kind: &str) -> Object {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "top", "uid": "top", "controller": true});
    object.metadata(json!({"ownerReferences": [owner]}))
}

#[test]
fn a_drain_takes_the_actions_and_the_steps_of_its_plan() {
    let apps = [stateful_set("db", 3), deployment("web", 4), deployment("api", 3), deployment("single", 1)];
    let lab = Lab::crowded(apps.map(|app| app.starts_in(0.5)).into_iter().chain([pdb("web").max_unavailable(2)]));
    let steps = |report: &Report| report.pods().map(|pod| (pod.pod.clone(), pod.action, pod.step)).collect::<Vec<_>>();
    let plan = lab.plan("node-a").exits(Exit::Done).report();
    let done = lab.drain("node-a").exits(Exit::Done).report();
    assert_eq!(steps(&done), steps(&plan));
    assert!(
        done.pods().all(|pod| pod.moved_to.as_deref().is_some_and(|node| SPARE_NODES.contains(&node))),
        "{done:#?}"
    );
    let history = lab.history();
    for (app, expected) in [("db", &[1, 2, 3][..]), ("web", &[1, 1, 2, 2]), ("api", &[1, 2, 3])] {
        let evicted = history.terminations.iter().filter(|termination| termination.pod.app() == app);
        assert_eq!(
            evicted.filter_map(|termination| plan.pod(&termination.pod.id()).step).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn an_evicted_pod_is_down_however_long_its_operator_takes() {
    let member = |name, node| owned_by(pod(name, node).pod_label("app", "queue"), "example.com/v1", "Queue");
    let lab = Lab::crowded([member("first", "node-a"), member("second", "node-a")]);
    lab.drain("node-a --stall-timeout 5s").exits(Exit::Incomplete);
    lab.drain("node-a --stall-timeout 2s").exits(Exit::Incomplete);
    assert_eq!(lab.history().terminations.len(), 1);
    lab.create(member("third", "node-b"));
    wait_until("the successor", || lab.history().ready_now("queue") == 2);
    lab.drain("node-a").exits(Exit::Done);
    assert_no_outage(&lab);
}

#[test]
fn the_next_pod_waits_for_min_ready_seconds() {
    let lab = Lab::crowded([deployment("web", 2).spec(json!({"minReadySeconds": 3}))]);
    lab.drain("node-a").exits(Exit::Done);
    let [first, second] = lab.history().terminations.try_into().expect("two evictions");
    assert!((second.at - first.at).as_secs() >= 3);
}

#[test]
fn a_pod_that_is_left_on_a_drained_node_counts_as_down() {
    let lab = Lab::with([node("node-a"), node("node-b"), deployment("cache", 2).one_per_node()]);
    lab.drain("node-a --leave shop/deployment/cache").exits(Exit::Done).finds_no("outage", "");
    lab.plan("node-b --leave shop/deployment/cache").exits(Exit::Done).finds("outage", Warning, "shop/cache");
    lab.add([pdb("cache").min_available(1)]);
    lab.plan("node-b --leave shop/deployment/cache").exits(Exit::Blocked).finds("pdb-blocked", Blocker, "node-a");
}

#[test]
fn pods_that_come_back_count_against_their_pdb() {
    let lab = Lab::crowded([deployment("dns", 2).tolerating_cordons().only_on("node-a"), pdb("dns").min_available(1)]);
    lab.drain("node-a")
        .exits(Exit::Blocked)
        .finds("pdb-blocked", Blocker, "shop/dns")
        .finds("outage", Warning, "shop/dns");
    assert_untouched(&lab);
}

#[test]
fn the_replica_sets_of_a_rollout_are_one_workload() {
    let revision = |name| {
        let set =
            replica_set(name, 1).pod_label("app", "shop").selecting("shop").pod_label("revision", name).starts_in(1.0);
        owned_by(set.spec(json!({"selector": {"matchLabels": {"revision": name}}})), "argoproj.io/v1alpha1", "Rollout")
    };
    let lab = Lab::crowded([revision("stable"), revision("canary")]);
    lab.drain("node-a").exits(Exit::Done).finds_no("outage", "");
    assert_no_outage(&lab);
}

#[test]
fn a_stateful_set_keeps_its_majority_whatever_its_pdb_allows() {
    let lab = Lab::crowded([stateful_set("etcd", 3).starts_in(0.5), pdb("etcd").min_available(1)]);
    lab.drain("node-a").exits(Exit::Done);
    assert_eq!(lab.history().fewest_ready("etcd"), 2);
}

#[test]
fn verify_does_not_pass_the_pods_that_a_selector_skipped() {
    let lab = Lab::crowded([deployment("web", 2), stateful_set("db", 1)]);
    lab.drain("node-a --pod-selector app=web").exits(Exit::Done);
    lab.safe_drain("node-a --verify --pod-selector app=web").exits(Exit::Done);
    lab.safe_drain("node-a --verify").exits(Exit::Incomplete).says("db-0");
}

#[test]
fn a_node_that_joins_the_selector_midway_is_no_success() {
    let lab = paced_web();
    lab.patch(Kind::Node, "node-a", json!({"metadata": {"labels": {"pool": "old"}}}));
    hold_replacements(&lab);
    let mut run = start_evicting(&lab, &lab.drain("-l pool=old"));
    lab.create(node("node-late").labelled("pool", "old"));
    let_replacements_start(&lab);
    run.exits(Exit::Incomplete).says("node-late");
}

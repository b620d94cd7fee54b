//! What changes between the plan and the eviction, or between one run and the next.

use lab::*;

use crate::support::*;

#[test]
fn a_second_run_does_not_await_the_successor_of_a_member_that_cannot_stop() {
    let lab = Lab::crowded([stateful_set("db", 1).slow_to_stop()]);
    let mut first = start_evicting(&lab, &lab.drain("node-a"));
    lab.kubelets().lose("node-a");
    first.exits(Exit::Incomplete);
    lab.drain("node-a --allow node-unreachable").exits(Exit::Done);
    lab.drain("node-a").exits(Exit::Done);
    lab.safe_drain("node-a --verify").exits(Exit::Done);
}

#[test]
fn a_pod_that_its_operator_puts_back_is_left() {
    let engine = |name| {
        let owner =
            json!({"apiVersion": "example.com/v1", "kind": "Engine", "name": "e", "uid": "e", "controller": true});
        pod(name, "node-a").metadata(json!({"ownerReferences": [owner]}))
    };
    let lab = Lab::crowded([engine("first")]);
    lab.drain("node-a").exits(Exit::Done);
    lab.add([engine("second")]);
    lab.drain("node-a").exits(Exit::Done).finds("returns-to-node", Severity::Warning, "shop/second");
    assert_eq!(lab.evictions().len(), 1);
}

#[test]
fn a_pod_that_is_orphaned_midway_needs_consent() {
    let (lab, mut run) = midway("");
    let waiting = lab.pods_on("node-a").into_iter().find(|pod| !pod.is_terminating()).unwrap();
    lab.patch(Kind::Pod, &waiting.id(), json!({"metadata": {"labels": {"app": "quarantined"}}}));
    wait_until("its ReplicaSet to let go", || lab.get(Kind::Pod, &waiting.id()).controller_kind().is_none());
    let_replacements_start(&lab);
    run.exits(Exit::Incomplete).finds("unmanaged-pod", Severity::Blocker, waiting.name());
    assert_eq!(lab.apps_on("node-a"), ["quarantined"]);
}

#[test]
fn a_refused_cordon_is_an_error_even_beside_a_terminating_pod() {
    let lab = Lab::crowded([pod("slow", "node-a").slow_to_stop()]);
    lab.delete(Kind::Pod, "slow");
    let _guard = lab.webhook("UPDATE", "nodes", |node| (node.name == "node-b").then_some((403, "not your pool")));
    lab.drain("node-a node-b").exits(Exit::Error);
    assert!(!lab.is_cordoned("node-a"));
}

#[test]
fn surges_take_turns_within_a_quota() {
    let lab = Lab::crowded([deployment("one", 1), deployment("two", 1)]);
    lab.create(object(Kind::ResourceQuota, "shop/pods").spec(json!({"hard": {"pods": "3"}})));
    wait_until("the quota's usage", || lab.get(Kind::ResourceQuota, "shop/pods")["status"]["used"]["pods"] == "2");
    lab.drain("node-a").exits(Exit::Done);
    assert_no_outage(&lab);
}

/// The old pods stop slowly, so the scheduler is sure to refuse their replacements first.
#[test]
fn pods_that_must_run_together_do_not_stall_each_other() {
    let lab =
        Lab::crowded([("pair", 2), ("single", 1)].map(|(app, size)| deployment(app, size).beside(app).stops_in(3.0)));
    lab.drain("node-a").exits(Exit::Done).finds("outage", Severity::Warning, "shop/pair");
    assert_drained(&lab);
}

#[test]
fn a_group_that_is_half_moved_is_finished() {
    let lab = Lab::crowded([stateful_set("pair", 2).beside("pair")]);
    lab.set_cordon("node-a", true);
    lab.delete(Kind::Pod, "pair-1");
    wait_until("its successor to be refused", || lab.pods_of("pair").iter().any(Object::is_unschedulable));
    lab.drain("node-a").exits(Exit::Done).finds_no("degraded", "");
    assert_drained(&lab);
    wait_until("both to run again", || lab.history().ready_now("pair") == 2);
}

/// A replacement could not attach the disk while a sibling holds it, so none is waited for until both have gone.
#[test]
fn replicas_that_share_an_attached_disk_move_together() {
    let lab = Lab::crowded(disk("disk").into_iter().chain([deployment("pair", 2).claiming("disk")]));
    lab.plan("node-a").exits(Exit::Done).finds_no("outage", "");
    lab.create(attachment("disk", "node-a"));
    lab.patch_status(Kind::VolumeAttachment, "disk", json!({"attached": true}));
    wait_until("the plan to see it", || lab.plan("node-a").exits(Exit::Done).stdout.contains("outage"));
    hold_replacements(&lab);
    let mut run = lab.drain("node-a").start();
    run.await_until("both have left", || lab.pods_on("node-a").is_empty());
    lab.delete(Kind::VolumeAttachment, "disk");
    let_replacements_start(&lab);
    run.exits(Exit::Done).finds("outage", Severity::Warning, "the claim disk");
}

#[test]
fn a_pod_that_must_run_near_another_does_not_deadlock_with_it() {
    let in_team = |workload: Object| workload.pod_label("team", "shop");
    let shared = object(Kind::PodDisruptionBudget, "team").spec(json!({"selector": {"matchLabels": {"team": "shop"}}}));
    let lab = Lab::with([node("node-a"), deployment("proxy", 2).critical(), in_team(stateful_set("store", 2))]);
    lab.add([deployment("client", 2).beside("proxy"), in_team(deployment("api", 2).beside("store"))]);
    lab.add([shared.max_unavailable(1), node("node-b"), node("node-c")]);
    lab.drain("node-a").exits(Exit::Done);
    assert_drained(&lab);
    assert_no_outage(&lab);
}

#[test]
fn a_pod_whose_destination_drops_out_is_judged_again() {
    for (lost, exit) in [(&SPARE_NODES[..1], Exit::Done), (&SPARE_NODES[..], Exit::Incomplete)] {
        let lab = Lab::crowded([pod("slow", "node-a").slow_to_stop(), stateful_set("dns", 1).critical()]);
        let mut run = start_evicting(&lab, &lab.drain("node-a --force"));
        lost.iter().for_each(|node| lab.set_cordon(node, true));
        wait_until("the cordons' taints", || {
            lost.iter().all(|node| !lab.get(Kind::Node, node).list_at("/spec/taints").is_empty())
        });
        stop_at_once(&lab, "slow");
        let report = run.exits(exit).report();
        assert_eq!(report.findings_of("no-capacity").len(), lost.len() - 1);
        assert_eq!(lab.apps_on("node-a").len(), lost.len() - 1);
    }
}

#[test]
fn a_cordon_set_after_an_uncordon_is_not_ours_to_lift() {
    let lab = web();
    lab.drain("node-a").exits(Exit::Done);
    lab.kubectl("uncordon node-a").exits(Exit::Done);
    lab.kubectl("cordon node-a").exits(Exit::Done);
    lab.drain("node-a --restore").exits(Exit::Done);
    assert!(lab.is_cordoned("node-a"));
}

#[test]
fn a_roll_resumes_where_the_failed_node_is_the_only_destination() {
    let lab = Lab::with([node("node-a"), node("node-b"), deployment("web", 2)]);
    let roll = lab.drain("node-a node-b -- test -e fixed");
    roll.exits(Exit::Incomplete);
    lab.write("fixed", "");
    roll.exits(Exit::Done);
    assert_no_outage(&lab);
    assert_no_trace(&lab);
}

#[test]
fn a_second_roll_keeps_off_a_node_that_the_first_is_servicing() {
    let lab = web();
    let roll = lab.drain("node-a -- sh -c").arg("mkdir busy && until test -e done; do sleep 0.1; done; rmdir busy");
    let mut first = roll.start();
    first.await_until("the command runs", || lab.home().join("busy").exists());
    let mut second = roll.start();
    second.await_output("still at work");
    lab.write("done", "");
    first.exits(Exit::Done);
    second.exits(Exit::Done);
}

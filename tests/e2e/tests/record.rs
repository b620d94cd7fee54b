//! The record on a node, and what `--verify`, `--restore` and the next run make of it.

use lab::*;

use crate::support::*;

const OUT_OF_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

#[test]
fn restore_undoes_what_this_tool_did_and_only_that() {
    let lab = web();
    lab.add([node("node-d")]);
    for node in ["node-b", "node-d"] {
        lab.set_cordon(node, true);
    }
    for _ in 0..2 {
        lab.drain("node-a node-b").exits(Exit::Done);
    }
    for _ in 0..2 {
        lab.drain("node-a node-b node-c node-d --restore").exits(Exit::Done);
    }
    assert_eq!(["node-a", "node-b", "node-c", "node-d"].map(|node| lab.is_cordoned(node)), [false, true, false, true]);
    assert!(lab.list(Kind::Node).iter().all(|node| node.annotation(RECORD).is_none()));
}

#[test]
fn an_empty_node_is_not_drained_until_its_replacements_are_ready() {
    let lab = Lab::crowded([stateful_set("db", 1)]);
    hold_replacements(&lab);
    let mut run = lab.drain("node-a").start();
    run.await_until("the node is empty", || lab.pods_on("node-a").is_empty());
    run.signal(Signal::TERM);
    run.exits(Exit::Interrupted);

    lab.safe_drain("node-a --verify").exits(Exit::Incomplete).says("db");
    lab.drain("node-a --stall-timeout 2s").exits(Exit::Incomplete);
    let_replacements_start(&lab);
    lab.drain("node-a").exits(Exit::Done);
    lab.safe_drain("node-a --verify").exits(Exit::Done);
}

#[test]
fn a_schedulable_node_is_never_drained_and_its_record_is_void() {
    let lab = Lab::crowded([pod("bare", "node-a")]);
    lab.safe_drain("node-b --verify").exits(Exit::Incomplete);
    lab.drain("node-a --leave shop/bare").exits(Exit::Done);
    lab.set_cordon("node-a", false);
    lab.safe_drain("node-a --verify").exits(Exit::Incomplete);
    lab.drain("node-b --max-unavailable 1").exits(Exit::Done);
}

#[test]
fn a_left_pod_is_remembered_by_uid() {
    let lab = Lab::crowded([pod("bare", "node-a")]);
    lab.drain("node-a --leave shop/bare").exits(Exit::Done);
    lab.delete(Kind::Pod, "bare");
    wait_until("the pod to go", || lab.pods_on("node-a").is_empty());
    lab.add([pod("bare", "node-a")]);
    lab.safe_drain("node-a --verify").exits(Exit::Incomplete).says("bare");
}

#[test]
fn a_record_from_a_later_release_is_not_overwritten() {
    let lab = web();
    let future = r#"{"version":99}"#;
    lab.patch(
        Kind::Node,
        "node-a",
        json!({"metadata": {"annotations": {RECORD: future}}, "spec": {"unschedulable": true}}),
    );
    for (mode, exit) in [("", Exit::Blocked), ("--restore", Exit::Error), ("--verify", Exit::Incomplete)] {
        lab.drain("node-a").args(mode).exits(exit);
    }
    assert_eq!(lab.get(Kind::Node, "node-a").annotation(RECORD), Some(future));
}

#[test]
fn a_failed_drain_is_restored_on_request() {
    let (lab, mut run) = midway("--stall-timeout 5s --restore-on-failure");
    run.exits(Exit::Incomplete);
    assert_no_trace(&lab);
}

#[test]
fn load_balancers_are_left_before_any_eviction_and_only_our_label_is_removed() {
    let lab = web();
    lab.patch(Kind::Node, "node-b", json!({"metadata": {"labels": {OUT_OF_BALANCERS: "theirs"}}}));
    let label_on = |node| lab.get(Kind::Node, node).label(OUT_OF_BALANCERS).map(str::to_owned);
    let mut run = lab.drain("node-a node-b --leave-load-balancers 1h").start();
    run.await_until("the label is set", || label_on("node-a").is_some() && lab.is_cordoned("node-b"));
    run.signal(Signal::INT);
    run.exits(Exit::Interrupted);
    assert_eq!(lab.evictions().len(), 0);

    lab.drain("node-a node-b --leave-load-balancers 1s").exits(Exit::Done);
    lab.drain("node-a node-b --restore").exits(Exit::Done);
    assert_eq!([label_on("node-a"), label_on("node-b")], [None, Some("theirs".into())]);
}

//! Whatever breaks midway, the run ends and tells the truth.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lab::*;

use crate::support::*;

#[track_caller]
fn assert_finishes_within_pdb(lab: &Lab, run: &mut Run) {
    let_replacements_start(lab);
    run.exits(Exit::Done);
    assert_drained(lab);
    let history = lab.history();
    assert_eq!(history.fewest_ready("web"), 3);
    assert_eq!(history.terminations.iter().filter(|termination| termination.pod.is_ready()).count(), 4);
}

/// Spoils the first of each distinct request that it picks, once a drain has begun to write.
fn spoiling_once(lab: &Lab, fault: Fault, picks: fn(&Method, &str) -> bool) -> Proxy {
    let mut spoiled = HashSet::new();
    lab.proxy(move |method, uri| {
        let path = uri.split('?').next().unwrap_or(uri).to_owned();
        (picks(method, uri) && spoiled.insert((method.clone(), path))).then_some(fault)
    })
}

fn is_eviction(_: &Method, uri: &str) -> bool {
    uri.contains("/eviction")
}

#[test]
fn the_api_server_restarts() {
    let (lab, mut run) = midway("");
    lab.restart_api_server();
    assert_finishes_within_pdb(&lab, &mut run);
}

#[test]
fn a_frozen_api_server_cannot_outlast_the_deadline_or_a_second_signal() {
    let (lab, mut timed) = midway("--timeout 6s");
    lab.freeze_api_server();
    assert_eq!(timed.exits(Exit::Incomplete).report().verdict, Verdict::Incomplete);
    lab.thaw_api_server();

    let (lab, mut interrupted) = mid_surge("");
    lab.freeze_api_server();
    interrupted.signal(Signal::INT);
    interrupted.signal(Signal::TERM);
    interrupted.exits(Exit::Interrupted);
}

#[test]
fn a_server_that_never_answers_is_an_error() {
    let lab = web();
    let silent = lab.proxy(|_, _| Some(Fault::Hang));
    lab.drain("node-a --timeout 2s").kubeconfig(silent.kubeconfig()).exits(Exit::Error);
    lab.plan("node-a --request-timeout 1s").kubeconfig(silent.kubeconfig()).exits(Exit::Error);
}

#[test]
fn watches_are_dropped() {
    let lab = paced_web();
    let proxy = lab.proxy(|_, _| None);
    hold_replacements(&lab);
    let mut run = start_evicting(&lab, &lab.drain("node-a").kubeconfig(proxy.kubeconfig()));
    proxy.drop_connections();
    assert_finishes_within_pdb(&lab, &mut run);
}

#[test]
fn watches_that_stay_silent_are_found_out() {
    let lab = web();
    let proxy = lab.proxy(|_, uri| uri.contains("watch=").then_some(Fault::Hang));
    lab.drain("node-a --stall-timeout 25s").kubeconfig(proxy.kubeconfig()).exits(Exit::Done);
    assert_drained(&lab);
    assert_no_outage(&lab);
}

#[test]
fn a_pod_that_went_while_the_watch_was_down_is_seen_to_be_gone() {
    let lab = Lab::crowded([pod("slow", "node-a").slow_to_stop()]);
    let is_down = Arc::new(AtomicBool::new(false));
    let down = Arc::clone(&is_down);
    let proxy = lab.proxy(move |_, uri| {
        let is_resumed_watch = uri.contains("watch=") && uri.contains("/pods");
        (is_resumed_watch && down.swap(false, Ordering::Relaxed)).then_some(Fault::Refuse(410))
    });
    let mut run = start_evicting(&lab, &lab.drain("node-a --force").kubeconfig(proxy.kubeconfig()));
    is_down.store(true, Ordering::Relaxed);
    proxy.drop_connections();
    stop_at_once(&lab, "slow");
    run.exits(Exit::Done);
}

#[test]
fn every_request_is_throttled_once() {
    let lab = paced_web();
    let proxy = spoiling_once(&lab, Fault::Throttle, |_, _| true);
    assert_finishes_within_pdb(&lab, &mut lab.drain("node-a").kubeconfig(proxy.kubeconfig()).start());
}

#[test]
fn a_passing_403_or_503_is_not_final() {
    for code in [403, 503] {
        let lab = paced_web();
        let proxy = spoiling_once(&lab, Fault::Refuse(code), is_eviction);
        assert_finishes_within_pdb(&lab, &mut lab.drain("node-a").kubeconfig(proxy.kubeconfig()).start());
    }
}

#[test]
fn the_answer_to_every_write_is_lost_once() {
    let lab = Lab::crowded([deployment("single", 1).starts_in(0.5), stateful_set("db", 3).starts_in(0.5)]);
    let proxy = spoiling_once(&lab, Fault::LoseAnswer, |method, uri| method != Method::GET && !uri.contains("dryRun"));
    lab.drain("node-a").kubeconfig(proxy.kubeconfig()).exits(Exit::Done);
    assert_drained(&lab);
    assert_eq!(lab.history().terminations.len(), 4);
    assert_eq!([lab.history().fewest_ready("single"), lab.history().fewest_ready("db")], [1, 2]);
    // A cordon that was sent twice must not be mistaken for somebody else's.
    lab.drain("node-a --restore").exits(Exit::Done);
    assert_no_trace(&lab);
}

#[test]
fn an_eviction_that_hangs_holds_up_no_other_pod() {
    let lab = Lab::crowded([stateful_set("stuck", 1), deployment("web", 2)]);
    let proxy = lab.proxy(|_, uri| uri.contains("stuck-0/eviction").then_some(Fault::Hang));
    let mut run = lab.drain("node-a").kubeconfig(proxy.kubeconfig()).start();
    run.await_until("the others have left", || lab.apps_on("node-a") == ["stuck"]);
    run.signal(Signal::INT);
    run.exits(Exit::Interrupted).says("stuck-0");
}

#[test]
fn an_operators_webhook_takes_the_pod_over() {
    let lab = Lab::crowded([stateful_set("broker", 1)]);
    let _operator = lab.webhook("CREATE", "pods/eviction", |_| Some((500, "the operator will roll this pod")));
    let mut run = lab.drain("node-a").start();
    run.await_output("the operator will roll this pod").await_until("it tries again", || lab.evictions().len() > 1);
    lab.delete(Kind::Pod, "broker-0");
    run.exits(Exit::Done);
    assert_eq!(lab.history().terminations.len(), 1);
}

#[test]
fn nothing_is_evicted_from_any_node_without_every_cordon() {
    let lab = web();
    let _guard = lab.webhook("UPDATE", "nodes", |node| (node.name == "node-b").then_some((403, "not your pool")));
    lab.drain("node-a node-b").exits(Exit::Error).says("not your pool");
    assert_untouched(&lab);
}

#[test]
fn an_uncordon_by_somebody_else_stops_the_run() {
    let (lab, mut run) = midway("");
    lab.set_cordon("node-a", false);
    run.exits(Exit::Incomplete);
    assert_eq!(lab.history().terminations.len(), 1);
    assert!(!lab.is_cordoned("node-a"));
}

#[test]
fn a_node_that_is_deleted_midway_is_drained() {
    let lab = Lab::crowded([pod("slow", "node-a").slow_to_stop()]);
    let mut run = start_evicting(&lab, &lab.drain("node-a --force"));
    lab.delete(Kind::Node, "node-a");
    assert_eq!(run.exits(Exit::Done).report().verdict, Verdict::Done);
}

#[test]
fn a_dead_nodes_pods_are_evicted_unconfirmed_and_never_forced() {
    let lab = Lab::crowded(disk("disk").into_iter().chain([
        deployment("web", 2),
        stateful_set("db", 1).claiming("disk"),
        attachment("disk", "node-a"),
    ]));
    lab.patch_status(Kind::VolumeAttachment, "disk", json!({"attached": true}));
    lab.kubelets().lose("node-a");
    lab.drain("node-a").exits(Exit::Blocked).finds("node-unreachable", Severity::Blocker, "node-a");
    let report = lab.drain("node-a --allow node-unreachable").exits(Exit::Done).report();
    assert!(report.pods().all(|pod| pod.outcome.as_deref() == Some("unconfirmed")), "{report:#?}");
    assert_eq!(lab.pods_on("node-a").iter().filter(|pod| pod.is_terminating()).count(), 3);
    lab.safe_drain("node-a --verify").exits(Exit::Done);
}

#[test]
fn a_node_that_dies_midway_is_no_success() {
    let lab = Lab::crowded([pod("slow", "node-a").slow_to_stop()]);
    let mut run = start_evicting(&lab, &lab.drain("node-a --force"));
    lab.kubelets().lose("node-a");
    run.exits(Exit::Incomplete).finds("node-unreachable", Severity::Blocker, "node-a");
}

#[test]
fn an_overdue_pod_can_be_passed_over_as_unconfirmed() {
    let lab = Lab::crowded([pod("wedged", "node-a").pod_spec(json!({"terminationGracePeriodSeconds": 1}))]);
    lab.kubelets().power_off("node-a");
    lab.delete(Kind::Pod, "wedged");
    let report = lab.drain("node-a --skip-wait-for-delete-timeout 1").exits(Exit::Done).report();
    assert_eq!(report.pod("shop/wedged").outcome.as_deref(), Some("unconfirmed"));
    assert_eq!(lab.evictions().len(), 0);
}

#[test]
fn a_pod_long_past_its_grace_period_blocks_unless_only_a_finalizer_holds_it() {
    let brief = |name| pod(name, "node-a").pod_spec(json!({"terminationGracePeriodSeconds": 1}));
    let lab = Lab::crowded([brief("wedged"), brief("held").metadata(json!({"finalizers": ["example.com/backup"]}))]);
    lab.delete(Kind::Pod, "held");
    wait_until("its containers to stop", || lab.get(Kind::Pod, "held").is_finished());
    lab.kubelets().power_off("node-a");
    lab.delete(Kind::Pod, "wedged");
    // A deletion cannot be dated back on a live cluster, but it can in a dump.
    let mut dump: serde_json::Value =
        serde_json::from_str(&lab.kubectl("get nodes,pods -A -o json").exits(Exit::Done).stdout).expect("JSON");
    for item in dump["items"].as_array_mut().into_iter().flatten().filter(|item| item["kind"] == "Pod") {
        item["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z".into();
    }
    lab.plan("node-a --from-file -")
        .stdin(dump.to_string())
        .exits(Exit::Blocked)
        .finds("stuck-terminating", Severity::Blocker, "shop/wedged")
        .finds("stuck-terminating", Severity::Warning, "example.com/backup");
}

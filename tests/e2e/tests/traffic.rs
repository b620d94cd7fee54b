//! Taking a pod out of its Services before it stops. `real_nodes` counts the requests that this saves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lab::Severity::Warning;
use lab::*;

use crate::support::*;

/// So long that a pod stays marked until the test does something.
const UNTIL_TOLD: &str = "--traffic-delay 1h";

fn probed(app: Object) -> Object {
    app.container(json!({"readinessProbe": {"tcpSocket": {"port": 80}}}))
}

fn served_web(replicas: usize, more: impl IntoIterator<Item = Object>) -> Lab {
    Lab::crowded([probed(deployment("web", replicas)), service("web")].into_iter().chain(more))
}

fn is_marked(pod: &Object) -> bool {
    pod.condition("Ready")["reason"] == "SafeDrainLeaving"
}

fn status_patches(lab: &Lab) -> usize {
    lab.writes().iter().filter(|write| write.uri.contains("/pods/") && write.uri.contains("/status")).count()
}

fn marked_when_evicted(lab: &Lab) -> Vec<bool> {
    lab.history().terminations.iter().map(|termination| is_marked(&termination.pod)).collect()
}

#[track_caller]
fn start_marking(lab: &Lab, arguments: &str) -> (Run, Object) {
    let (mut run, mut marked) = (lab.drain("node-a").args(arguments).start(), None);
    run.await_until("a pod is marked", || {
        marked = lab.pods_on("node-a").into_iter().find(is_marked);
        marked.is_some()
    });
    (run, marked.expect("a marked pod"))
}

fn always_allowing(pdb: Object) -> Object {
    pdb.spec(json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"}))
}

#[test]
fn each_pod_is_out_of_its_service_for_the_delay_and_the_pdb_holds() {
    let lab = served_web(3, [pdb("web").max_unavailable(1)]);
    let outcome = lab.drain("node-a --traffic-delay 1s").exits(Exit::Done).finds_no("drops-requests", "");
    assert_eq!(marked_when_evicted(&lab), [true; 3]);
    assert_eq!(lab.history().fewest_ready("web"), 2);
    assert!(outcome.elapsed.as_secs() >= 3, "{outcome}");
}

#[test]
fn a_pod_that_needs_no_mark_gets_none_and_costs_no_time() {
    let hook = match has_kubernetes(30) {
        true => json!({"sleep": {"seconds": 7200}}),
        false => json!({"exec": {"command": ["sleep", "7200"]}}),
    };
    let sleeping = deployment("sleepy", 2).container(json!({"lifecycle": {"preStop": hook}}));
    let sleeping = sleeping.pod_spec(json!({"terminationGracePeriodSeconds": 7200}));
    let lab = Lab::crowded([deployment("worker", 2), sleeping, service("sleepy")]);
    lab.drain("node-a").args(UNTIL_TOLD).exits(Exit::Done).finds_no("drops-requests", "");
    assert_eq!(status_patches(&lab), 0);
}

#[test]
fn a_delay_of_zero_turns_it_off() {
    let lab = served_web(2, []);
    lab.drain("node-a --traffic-delay 0").exits(Exit::Done);
    assert_eq!(status_patches(&lab), 0);
}

#[test]
fn a_last_ready_pod_is_never_marked() {
    let lab = Lab::crowded([stateful_set("db", 1), service("db")]);
    lab.drain("node-a").args(UNTIL_TOLD).exits(Exit::Done);
    assert_eq!(status_patches(&lab), 0);
}

#[test]
fn a_surged_pod_is_marked_only_once_its_replacement_is_ready() {
    let lab = Lab::crowded([probed(deployment("web", 1).starts_in(1.0)), service("web"), pdb("web").min_available(1)]);
    lab.drain("node-a --surge").exits(Exit::Done).finds_no("drops-requests", "");
    assert_eq!(marked_when_evicted(&lab), [true]);
    assert_no_outage(&lab);
}

#[test]
fn a_surge_without_a_readiness_probe_is_not_trusted() {
    let lab = Lab::crowded([deployment("web", 1), service("web")]);
    lab.plan("node-a").exits(Exit::Done).finds("drops-requests", Warning, "readinessProbe");
}

#[test]
fn the_mark_is_no_way_round_a_pdb_that_always_allows_unready_pods() {
    let lab = served_web(2, [always_allowing(pdb("web").max_unavailable(0))]);
    lab.drain("node-a --allow pdb-blocked --stall-timeout 4s").exits(Exit::Incomplete);
    assert_eq!((status_patches(&lab), lab.history().terminations.len()), (0, 0));
}

#[test]
fn a_marked_pod_returns_when_its_pdb_tightens_although_the_server_would_let_it_go() {
    let lab = served_web(3, [always_allowing(pdb("web").max_unavailable(1))]);
    let (mut run, marked) = start_marking(&lab, UNTIL_TOLD);
    assert!(lab.dry_run_eviction(&marked).is_ok());
    lab.patch(Kind::PodDisruptionBudget, "web", json!({"spec": {"maxUnavailable": 0}}));
    run.await_output("back in its Services").signal(Signal::INT);
    run.exits(Exit::Interrupted);
    assert_eq!((lab.history().ready_now("web"), lab.history().terminations.len()), (3, 0));
}

#[test]
fn a_marked_pod_returns_when_it_becomes_the_last_one() {
    let lab = served_web(2, []);
    let (mut run, marked) = start_marking(&lab, UNTIL_TOLD);
    hold_replacements(&lab);
    let sibling = lab.pods_of("web").into_iter().find(|pod| pod.uid() != marked.uid()).expect("a sibling");
    lab.kubelets().set_ready(&sibling, false);
    run.await_output("back in its Services");
    assert!(lab.get(Kind::Pod, marked.name()).is_ready());
}

#[test]
fn a_pod_whose_eviction_is_refused_returns_and_is_not_marked_again_and_again() {
    let lab = served_web(2, []);
    let is_frozen = Arc::new(AtomicBool::new(true));
    let frozen = Arc::clone(&is_frozen);
    let _freeze = lab.webhook("CREATE", "pods/eviction", move |request| {
        (!request.dry_run && frozen.load(Ordering::Relaxed)).then_some((429, "change freeze"))
    });
    let mut run = lab.drain("node-a --traffic-delay 1s").start();
    let refusals = || lab.evictions().iter().filter(|request| !request.uri.contains("dryRun")).count();
    run.await_output("back in its Services").await_until("it has tried several times", || refusals() >= 10);
    assert_eq!(lab.history().ready_now("web"), 2);
    is_frozen.store(false, Ordering::Relaxed);
    run.exits(Exit::Done).finds("drops-requests", Warning, "shop/web");
}

#[test]
fn a_pod_whose_dry_run_is_refused_is_not_marked() {
    let lab = served_web(2, []);
    let _freeze = lab.webhook("CREATE", "pods/eviction", |_| Some((429, "change freeze")));
    lab.drain("node-a --stall-timeout 3s").exits(Exit::Incomplete).says("change freeze");
    assert_eq!(status_patches(&lab), 0);
}

#[test]
fn an_interrupt_or_a_timeout_puts_the_pod_back_without_the_kubelet() {
    let lab = served_web(2, []);
    lab.kubelets().power_off("node-a");
    let (mut run, _) = start_marking(&lab, UNTIL_TOLD);
    run.signal(Signal::INT);
    run.exits(Exit::Interrupted);
    assert_eq!(lab.history().ready_now("web"), 2);

    let (mut run, _) = start_marking(&lab, &format!("{UNTIL_TOLD} --timeout 6s"));
    run.exits(Exit::Incomplete);
    assert_eq!(lab.history().ready_now("web"), 2);
}

#[test]
fn after_sigkill_the_kubelet_or_a_restore_puts_the_pod_back() {
    let lab = served_web(2, []);
    start_marking(&lab, &format!("{UNTIL_TOLD} --lock shop/first")).0.kill();
    lab.kubelets().sync();
    assert_eq!(lab.history().ready_now("web"), 2);

    lab.kubelets().power_off("node-a");
    start_marking(&lab, &format!("{UNTIL_TOLD} --lock shop/second")).0.kill();
    lab.drain("node-a --restore").exits(Exit::Done);
    assert_eq!(lab.history().ready_now("web"), 2);
}

#[test]
fn the_next_run_finishes_with_a_pod_that_a_killed_one_had_marked() {
    let lab = served_web(3, [always_allowing(pdb("web").max_unavailable(1))]);
    start_marking(&lab, &format!("{UNTIL_TOLD} --lock shop/first")).0.kill();
    lab.drain("node-a --traffic-delay 1s").exits(Exit::Done).finds_no("degraded", "").finds_no("pdb-blocked", "");
    assert_eq!(marked_when_evicted(&lab), [true; 3]);
    assert_eq!(lab.history().fewest_ready("web"), 2);
}

#[test]
fn another_runs_mark_is_no_sickness_to_a_plan_or_to_verify() {
    let lab = served_web(2, [pdb("web").max_unavailable(1)]);
    lab.drain("node-a --traffic-delay 0").exits(Exit::Done);
    let [marked, other] = lab.pods_of("web").try_into().expect("two pods");
    hold_replacements(&lab);
    lab.mark_not_ready(&marked, "SafeDrainLeaving");
    lab.safe_drain("node-a --verify").exits(Exit::Done);
    lab.plan(other.node_name().expect("a node")).exits(Exit::Done).finds_no("degraded", "").finds_no("outage", "");
    lab.mark_not_ready(&marked, "ContainersNotReady");
    lab.safe_drain("node-a --verify").exits(Exit::Incomplete);
}

#[test]
fn a_mark_that_the_kubelet_lifts_is_written_again() {
    let lab = served_web(2, []);
    let (mut run, marked) = start_marking(&lab, UNTIL_TOLD);
    let written = status_patches(&lab);
    lab.kubelets().sync();
    run.await_until("it is marked again", || {
        status_patches(&lab) > written && is_marked(&lab.get(Kind::Pod, marked.name()))
    });
    assert_eq!(lab.history().terminations.len(), 0);
}

/// A kubelet looks again at a pod with a readiness gate whenever its status changes.
#[test]
fn a_pod_with_a_readiness_gate_moves_even_if_its_mark_never_lasts() {
    let gated = deployment("web", 2).pod_spec(json!({"readinessGates": [{"conditionType": "example.com/registered"}]}));
    let lab = Lab::crowded([gated, service("web")]);
    let mut run = lab.drain("node-a --traffic-delay 3s").start();
    run.await_until("a pod is evicted", || {
        lab.kubelets().sync();
        !lab.history().terminations.is_empty()
    });
    run.exits(Exit::Done).finds("drops-requests", Warning, "shop/web");
    assert_no_outage(&lab);
}

#[test]
fn without_the_right_to_mark_it_pauses_and_says_so() {
    let lab = served_web(2, []);
    lab.grant(cluster_role("read").allowing(&["get", "list", "watch"], "*", &["*"]));
    lab.grant(cluster_role("drain").allowing(&["patch"], "", &["nodes", "pods"]).allowing(
        &["create"],
        "",
        &["pods/eviction"],
    ));
    let limited = |arguments| lab.drain(arguments).kubeconfig(lab.kubeconfig(User::Limited));
    limited("node-a --deny drops-requests").exits(Exit::Blocked);
    limited("node-a").exits(Exit::Done).finds("drops-requests", Warning, "pods/status");
    let [first, second] = lab.history().terminations.try_into().expect("two evictions");
    assert!((second.at - first.at).as_millis() >= 1500, "the proxies had no time to learn of the first replacement");
    assert_eq!(status_patches(&lab), 0);
}

#[test]
fn a_webhook_that_refuses_the_mark_does_not_stop_the_drain() {
    let lab = served_web(2, []);
    let _guard = lab.webhook("UPDATE", "pods/status", |_| Some((403, "only kubelets")));
    lab.drain("node-a --traffic-delay 1s").exits(Exit::Done).finds("drops-requests", Warning, "only kubelets");
    assert_no_outage(&lab);
}

#[test]
fn a_service_that_publishes_unready_pods_gains_nothing_from_a_mark() {
    let publishing = |app| service(app).spec(json!({"publishNotReadyAddresses": true}));
    let routed = publishing("web").spec(json!({"clusterIP": null}));
    let lab = Lab::crowded([deployment("web", 2), routed, stateful_set("db", 2), publishing("db")]);
    let outcome = lab.drain("node-a").args(UNTIL_TOLD).exits(Exit::Done);
    outcome.finds("drops-requests", Warning, "publishNotReadyAddresses").finds_no("drops-requests", "shop/db");
    assert_eq!(status_patches(&lab), 0);
}

fn member(name: &str) -> Object {
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "db", "controller": true});
    pod(name, "node-a").pod_label("app", "db").metadata(json!({"ownerReferences": [owner]}))
}

#[test]
fn an_operator_that_replaces_an_unready_member_costs_no_second_one() {
    let lab = Lab::crowded([member("db-1"), member("db-2"), service("db")]);
    let (mut run, marked) = start_marking(&lab, UNTIL_TOLD);
    lab.delete(Kind::Pod, marked.name());
    run.await_output("gone");
    lab.create(member("db-3").spec(json!({"nodeName": "node-b"})).starts_in(1.0));
    run.await_until("the other is marked", || lab.pods_on("node-a").iter().any(is_marked));
    assert_no_outage(&lab);
}

#[test]
fn a_primary_that_its_operators_pdb_holds_is_not_made_to_fail_over() {
    let primary =
        object(Kind::PodDisruptionBudget, "primary").spec(json!({"selector": {"matchLabels": {"role": "primary"}}}));
    let lab = Lab::crowded([member("db-1").pod_label("role", "primary"), service("db"), primary.min_available(1)]);
    lab.add([member("db-2").spec(json!({"nodeName": "node-b"}))]);
    lab.drain("node-a --stall-timeout 3s").exits(Exit::Incomplete).finds("pdb-operator", Warning, "shop/db-1");
    assert_eq!(status_patches(&lab), 0);
}

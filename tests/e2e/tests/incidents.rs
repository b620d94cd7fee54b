//! Five ways in which `kubectl drain` has broken a real upgrade.

use lab::*;

use crate::support::*;

#[test]
fn twins_that_share_an_address_are_named_and_each_is_drained() {
    let twins = ["node-a", "node-z"].map(|name| node(name).internal_ip("198.51.100.7").labelled("ip", "198.51.100.7"));
    let lab = Lab::with(twins.into_iter().chain([deployment("web", 6)]));
    lab.add([node("node-b")]);
    for target in ["'node-a node-z'", "'node-a\nnode-z\n'", "198.51.100.7", "-l ip=198.51.100.7"] {
        let plan = lab.plan(target).exits(Exit::Blocked).finds("duplicate-ip", Severity::Blocker, "node-z");
        assert_eq!(plan.report().node_names(), ["node-a", "node-z"]);
    }
    lab.drain("'node-a node-z' --allow duplicate-ip").exits(Exit::Done);
    assert_eq!(lab.pods_on("node-b").len(), 6);
}

#[test]
fn scratch_space_takes_narrow_consent_or_stays_for_the_reboot() {
    let lab = Lab::crowded([
        deployment("dashboard", 1).empty_dir("/tmp"),
        deployment("grafana", 1).empty_dir("/var/lib/grafana"),
    ]);
    let refused = lab.drain("node-a --allow local-scratch").exits(Exit::Blocked);
    assert_eq!(blocked_apps(&refused), ["grafana"]);
    assert_untouched(&lab);
    lab.drain("node-a --allow local-scratch --leave local-storage").exits(Exit::Done);
    assert_eq!(lab.apps_on("node-a"), ["grafana"]);
}

#[test]
fn a_repeated_drain_evicts_nothing_and_outlives_the_machine() {
    let lab = Lab::crowded([deployment("sticky", 1).tolerating_cordons().only_on("node-a"), deployment("web", 2)]);
    let first = lab.drain("node-a").exits(Exit::Done);
    first.finds("returns-to-node", Severity::Warning, "shop/sticky").finds_no("no-capacity", "");
    wait_until("the pod to return", || lab.history().ready_now("sticky") == 1);
    let evictions = lab.evictions().len();

    lab.drain("node-a").exits(Exit::Done);
    lab.kubelets().lose("node-a");
    lab.drain("node-a").exits(Exit::Done);
    lab.delete(Kind::Node, "node-a");
    lab.drain("node-a --ignore-not-found").exits(Exit::Done);
    assert_eq!(lab.evictions().len(), evictions);
    assert!(lab.history().terminated_apps().iter().filter(|app| **app == "sticky").count() <= 1);
}

#[test]
fn one_slow_pod_in_a_closing_namespace_holds_up_nothing_and_fails_the_timeout() {
    let lab = Lab::crowded([
        namespace("closing"),
        pod("closing/sleeper", "node-a").slow_to_stop(),
        pod("held", "node-a").metadata(json!({"finalizers": ["example.com/backup"]})),
        pod("refused", "node-a"),
        deployment("web", 2),
    ]);
    let _freeze =
        lab.webhook("CREATE", "pods/eviction", |pod| (pod.name == "refused").then_some((403, "change freeze")));
    lab.delete(Kind::Namespace, "closing");
    lab.delete(Kind::Pod, "closing/sleeper");

    let outcome = lab.drain("node-a --force --timeout 8s").exits(Exit::Incomplete);
    assert_eq!(outcome.report().verdict, Verdict::Incomplete);
    outcome.says("sleeper").says("example.com/backup").says("change freeze");
    assert_eq!(lab.apps_on("node-a"), ["held", "refused", "sleeper"]);
    assert!(!lab.evictions().iter().any(|request| request.uri.contains("sleeper")));
}

#[test]
fn verify_gates_a_restart_of_the_runtime() {
    let lab = web();
    let verify = lab.safe_drain("node-a --verify");
    verify.exits(Exit::Incomplete);
    lab.set_cordon("node-a", true);
    verify.exits(Exit::Incomplete).says("web");
    assert_eq!(lab.writes().len(), 0);

    lab.drain("node-a").exits(Exit::Done);
    verify.exits(Exit::Done);
    lab.add([pod("latecomer", "node-a")]);
    verify.exits(Exit::Incomplete).says("latecomer");
}

//! Missing rights are found before anything changes, and the shipped roles are enough.

use lab::*;

use crate::support::*;

fn shipped_role(file: &str) -> Object {
    let text = std::fs::read_to_string(workspace().join("docs/rbac").join(file)).expect("a shipped role");
    serde_yaml::from_str::<serde_json::Value>(&text).expect("one YAML document").into()
}

fn limited(lab: &Lab, invocation: Invocation) -> Invocation {
    invocation.kubeconfig(lab.kubeconfig(User::Limited))
}

fn cordoning() -> Object {
    cluster_role("cordon").allowing(&["get", "list", "patch"], "", &["nodes"]).allowing(&["get", "list"], "", &["pods"])
}

fn evicting() -> Object {
    cluster_role("evict").allowing(&["create"], "", &["pods/eviction"])
}

fn varied() -> Lab {
    let workloads = [
        deployment("single", 1),
        deployment("web", 2),
        pdb("web").max_unavailable(1),
        stateful_set("db", 1).claiming("disk"),
        daemon_set("agent"),
        job("batch"),
    ];
    Lab::crowded(disk("disk").into_iter().chain(workloads))
}

#[test]
fn a_missing_right_blocks_before_the_cordon() {
    let lab = web();
    lab.grant(cordoning());
    limited(&lab, lab.drain("node-a")).exits(Exit::Blocked).finds("forbidden", Severity::Blocker, "eviction");
    lab.grant(evicting());
    limited(&lab, lab.drain("node-a --disable-eviction")).exits(Exit::Blocked).finds(
        "forbidden",
        Severity::Blocker,
        "delete",
    );
    assert_untouched(&lab);
}

#[test]
fn a_finished_pod_needs_no_right() {
    let lab = Lab::crowded([pod("done", "node-a")]);
    lab.kubelets().finish(&only_pod(&lab, "done"));
    lab.grant(cordoning());
    let report = limited(&lab, lab.drain("node-a")).exits(Exit::Done).report();
    assert_eq!(report.pod("shop/done").action, Action::Leave);
}

#[test]
fn the_fewest_rights_drain_by_polling_and_say_what_went_unchecked() {
    let lab = Lab::crowded([deployment("web", 3).starts_in(0.5), deployment("single", 1), daemon_set("agent")]);
    lab.grant(cordoning());
    lab.grant(evicting());
    limited(&lab, lab.drain("node-a"))
        .exits(Exit::Done)
        .finds("unchecked", Severity::Warning, "")
        .finds_no("unmanaged-pod", "");
    assert_eq!(lab.apps_on("node-a"), ["agent"]);
    assert_eq!(lab.history().fewest_ready("web"), 2);
    limited(&lab, lab.drain("node-a --restore")).exits(Exit::Done);
}

#[test]
fn the_planning_role_checks_everything_and_changes_nothing() {
    let lab = varied();
    lab.grant(shipped_role("plan.yaml"));
    for preview in [lab.plan("node-a --allow forbidden"), lab.safe_drain("--audit -o json --allow forbidden")] {
        limited(&lab, preview).exits(Exit::Done).finds_no("unchecked", "");
    }
    limited(&lab, lab.drain("node-a")).exits(Exit::Blocked).finds("forbidden", Severity::Blocker, "");
    assert_untouched(&lab);
}

#[test]
fn the_draining_role_surges_locks_and_rolls() {
    let lab = varied();
    lab.grant(shipped_role("drain.yaml"));
    lab.kubelets().start_heartbeat("node-a");
    let roll = limited(&lab, lab.drain("node-a node-b --settle 1s -- true"));
    roll.exits(Exit::Done).finds_no("unchecked", "").finds_no("forbidden", "");
    assert_eq!(lab.history().fewest_ready("single"), 1);
    assert_no_trace(&lab);
}

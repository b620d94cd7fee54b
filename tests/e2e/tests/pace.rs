//! How fast pods leave, in which order, and what a drain waits for before it says "done".

use lab::*;

use crate::support::*;

#[test]
fn nothing_goes_dark_by_default_and_every_replacement_is_awaited() {
    let lab = Lab::crowded(
        [
            deployment("single", 1),
            deployment("pair", 2),
            stateful_set("db", 3),
            replica_set("plain", 3),
            replication_controller("legacy", 2),
        ]
        .map(|workload| workload.starts_in(0.5)),
    );
    lab.drain("node-a").exits(Exit::Done);
    let history = lab.history();
    assert!(history.has_recovered());
    assert_eq!(["single", "pair", "db", "plain", "legacy"].map(|app| history.fewest_ready(app)), [1, 1, 2, 2, 1]);
    assert_drained(&lab);
}

#[test]
fn a_pdb_or_else_the_deployment_sets_the_pace() {
    let lab = Lab::crowded([
        deployment("guarded", 6).rolling(1, 1),
        pdb("guarded").max_unavailable(3),
        deployment("own", 6).rolling(1, 2),
        deployment("strict", 3).rolling(1, 0),
        deployment("reckless", 3).rolling(1, 3),
    ]);
    hold_replacements(&lab);
    let mut run = lab.drain("node-a").start();
    run.await_until("each has lost its share", || lab.kubelets().seen_so_far().terminations.len() >= 3 + 2 + 1 + 2);
    let_replacements_start(&lab);
    run.exits(Exit::Done);
    assert_eq!(["guarded", "own", "strict", "reckless"].map(|app| lab.history().fewest_ready(app)), [3, 4, 2, 1]);
}

#[test]
fn a_generous_pdb_never_takes_the_last_ready_pod() {
    let lab = Lab::crowded([stateful_set("db", 3).starts_in(0.5), pdb("db").max_unavailable("100%")]);
    lab.drain("node-a").exits(Exit::Done);
    assert_no_outage(&lab);
}

#[test]
fn an_unready_pod_counts_against_the_pace_and_goes_first() {
    let lab = Lab::crowded([stateful_set("db", 3).starts_in(0.5)]);
    lab.kubelets().set_ready(&lab.get(Kind::Pod, "db-0"), false);
    lab.settle();
    lab.drain("node-a").exits(Exit::Done);
    let history = lab.history();
    assert_eq!(history.terminations[0].pod.name(), "db-0");
    assert_eq!(history.fewest_ready("db"), 2);
}

#[test]
fn a_workload_that_was_never_ready_is_not_awaited() {
    let lab = Lab::crowded([deployment("broken", 3).never_ready()]);
    lab.drain("node-a").exits(Exit::Done);
    assert_drained(&lab);
}

#[test]
fn members_go_from_the_highest_ordinal_down() {
    let lab = Lab::crowded([stateful_set("db", 11)]);
    lab.drain("node-a").exits(Exit::Done);
    let order: Vec<_> =
        lab.history().terminations.iter().map(|termination| termination.pod.name().to_owned()).collect();
    assert_eq!(order, (0..11).rev().map(|ordinal| format!("db-{ordinal}")).collect::<Vec<_>>());
}

#[test]
fn critical_pods_and_webhook_back_ends_go_when_the_others_have_stopped() {
    let back_end = object(Kind::ValidatingWebhookConfiguration, "policy").with(json!({"webhooks": [{
        "name": "policy.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": NAMESPACE, "name": "admission"}},
        "rules": [{"apiGroups": ["example.com"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["widgets"]}],
    }]}));
    let lab = Lab::crowded([
        deployment("dns", 1).critical(),
        deployment("admission", 2),
        service("admission"),
        back_end,
        stateful_set("client", 2).stops_in(1.0),
    ]);
    lab.drain("node-a").exits(Exit::Done);
    for termination in lab.history().terminations.iter().filter(|termination| termination.pod.app() != "client") {
        assert!(!termination.neighbours.contains(&"client".into()), "{} left early", termination.pod.name());
    }
}

#[test]
fn the_policy_file_orders_evictions() {
    let lab = Lab::crowded(["alpha", "beta", "gamma"].map(|name| stateful_set(name, 1).stops_in(0.3)));
    lab.write("order.yaml", "order:\n  first: [shop/gamma-*]\n  last: [shop/alpha-*]\n");
    lab.drain("node-a --policy order.yaml").exits(Exit::Done);
    assert_eq!(lab.history().terminated_apps(), ["gamma", "beta", "alpha"]);
}

#[test]
fn cluster_apis_label_skips_a_pod_or_waits_for_it() {
    let label = "cluster.x-k8s.io/drain";
    let lab = Lab::crowded([
        stateful_set("skipped", 1).pod_label(label, "Skip"),
        job("awaited").pod_label(label, "wait-completed"),
        deployment("web", 2),
    ]);
    let mut run = lab.drain("node-a").start();
    run.await_until("the others have left", || lab.apps_on("node-a") == ["awaited", "skipped"]);
    lab.kubelets().finish(&only_pod(&lab, "awaited"));
    run.exits(Exit::Done);
    assert_eq!(lab.apps_on("node-a"), ["awaited", "skipped"]);
    assert_eq!(lab.get(Kind::Job, "awaited")["status"]["failed"], json!(null));
}

#[test]
fn the_pod_that_we_run_in_is_never_evicted() {
    let lab = Lab::crowded([job("drainer"), deployment("web", 2)]);
    let own = only_pod(&lab, "drainer");
    let inside = lab.drain("node-a").env("POD_NAME", own.name()).env("POD_NAMESPACE", NAMESPACE);
    inside
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", lab.port().to_string())
        .exits(Exit::Done);
    assert_eq!(lab.apps_on("node-a"), ["drainer"]);
}

#[test]
fn an_awaited_job_and_a_grace_period_are_not_a_stall() {
    let lab = Lab::crowded([job("train").spec(json!({"backoffLimit": 0})), stateful_set("slow", 1).stops_in(8.0)]);
    let mut run = lab.drain("node-a --wait-for-jobs --stall-timeout 5s").start();
    run.await_until("the slow pod has stopped", || lab.apps_on("node-a") == ["train"]);
    lab.kubelets().finish(&only_pod(&lab, "train"));
    run.exits(Exit::Done);
    assert_eq!(lab.apps_on("node-a"), ["train"]);
}

#[test]
fn no_wait_ready_skips_only_the_last_wait() {
    let lab = Lab::crowded([stateful_set("db", 1)]);
    hold_replacements(&lab);
    lab.drain("node-a --no-wait-ready").exits(Exit::Done);
    assert_drained(&lab);
    assert_eq!(lab.history().ready_now("db"), 0);
}

#[test]
fn a_workload_that_shrinks_or_goes_is_not_awaited() {
    let lab = Lab::crowded([stateful_set("shrinks", 2), deployment("goes", 2)]);
    hold_replacements(&lab);
    let mut run = lab.drain("node-a").start();
    run.await_until("each has lost a pod", || lab.history().terminations.len() >= 2);
    lab.patch(Kind::StatefulSet, "shrinks", json!({"spec": {"replicas": 0}}));
    lab.delete(Kind::Deployment, "goes");
    run.exits(Exit::Done);
    assert_drained(&lab);
}

#[test]
fn only_the_moved_pods_volumes_must_detach() {
    let users = [stateful_set("db", 1).claiming("moved"), daemon_set("agent").only_on("node-a").claiming("kept")];
    let lab = Lab::crowded([disk("moved"), disk("kept"), users].concat());
    for disk in ["moved", "kept"] {
        lab.create(attachment(disk, "node-a"));
        lab.patch_status(Kind::VolumeAttachment, disk, json!({"attached": true}));
    }
    lab.drain("node-a --stall-timeout 5s").exits(Exit::Incomplete).says("moved");
    assert_eq!(lab.apps_on("node-a"), ["agent"]);
    lab.safe_drain("node-a --verify").exits(Exit::Incomplete);
    let mut again = lab.drain("node-a").start();
    again.await_output("moved");
    lab.delete(Kind::VolumeAttachment, "moved");
    again.exits(Exit::Done);
}

#[test]
fn targets_are_cordoned_together_so_that_no_pod_moves_twice() {
    let lab = Lab::with(["old-1", "old-2", "old-3"].map(|name| node(name).labelled("pool", "old")));
    lab.add([deployment("web", 9), deployment("single", 1)]);
    lab.add([node("new")]);
    lab.drain("-l pool=old --max-unavailable 2").exits(Exit::Usage);
    lab.drain("-l pool=old").exits(Exit::Done);
    assert_eq!(lab.history().terminations.len(), 10);
    assert_eq!(lab.history().fewest_ready("web"), 7);
    assert_no_outage(&lab);
}

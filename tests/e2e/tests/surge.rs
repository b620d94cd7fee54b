//! Starting the replacement before the old pod stops.

use lab::*;

use crate::support::*;

fn allowing_none(app: &str) -> Object {
    pdb(app).max_unavailable(0)
}

fn pod_template_hash(lab: &Lab, app: &str) -> serde_json::Value {
    json!({"pod-template-hash": only_pod(lab, app).label("pod-template-hash")})
}

fn start_bad_rollout(lab: &Lab, app: &str) {
    let broken = deployment(app, 1).never_ready();
    lab.patch(Kind::Deployment, app, json!({"spec": {"template": broken["spec"]["template"]}}));
    wait_until("the rollout to start", || {
        lab.pods_of(app).iter().any(|pod| pod.annotation("lab/start-seconds").is_some())
    });
}

#[test]
fn by_default_only_a_deployment_that_would_go_dark_is_surged() {
    let lab = Lab::crowded([deployment("single", 1), deployment("pair", 2), stateful_set("db", 1)]);
    let plan = lab
        .plan("node-a")
        .exits(Exit::Done)
        .finds("outage", Severity::Warning, "shop/db")
        .finds_no("outage", "shop/single");
    let actions = ["shop/single", "shop/pair", "shop/db"].map(|app| plan.report().pod(app).action);
    assert_eq!(actions, [Action::Surge, Action::Evict, Action::Evict]);
    lab.drain("node-a --no-surge").exits(Exit::Done).finds("outage", Severity::Warning, "shop/single");
    assert!(!lab.writes().iter().any(|write| write.verb == "patch" && write.uri.contains("/pods/")));
}

#[test]
fn the_flag_opens_every_form_of_blocking_pdb() {
    let scaler = object(Kind::HorizontalPodAutoscaler, "scaled").spec(json!({
        "maxReplicas": 1,
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "scaled"},
    }));
    let apps = [("count", 1), ("zero", 2), ("percent", 1), ("scaled", 1)];
    let pdbs = [
        pdb("count").min_available(1),
        allowing_none("zero"),
        pdb("percent").min_available("100%"),
        allowing_none("scaled"),
        scaler,
    ];
    let lab =
        Lab::crowded(apps.map(|(app, replicas)| deployment(app, replicas).starts_in(0.5)).into_iter().chain(pdbs));
    lab.plan("node-a").exits(Exit::Blocked).finds("pdb-blocked", Severity::Blocker, "--surge");
    lab.drain("node-a --surge").exits(Exit::Done);
    assert_drained(&lab);
    for (app, replicas) in apps {
        assert_eq!(lab.history().fewest_ready(app), replicas, "for {app}");
        assert_as_declared(&lab, app);
    }
}

#[test]
fn the_flag_moves_as_many_more_as_max_surge_allows() {
    let lab = Lab::crowded([deployment("web", 6).rolling(3, 1), pdb("web").max_unavailable(1)]);
    hold_replacements(&lab);
    let mut run = lab.drain("node-a --surge").start();
    let moving = || lab.pods_of("web").iter().filter(|pod| pod.node_name() != Some("node-a")).count();
    run.await_until("three replacements are on their way", || moving() >= 3);
    assert!(lab.pods_of("web").len() <= 6 + 3);
    let_replacements_start(&lab);
    run.exits(Exit::Done);
    assert!(lab.history().fewest_ready("web") >= 5);
    assert_as_declared(&lab, "web");
}

#[test]
fn a_second_copy_never_runs_where_that_is_unsafe_or_useless() {
    let apps = ["recreate", "nosurge", "writer", "routed", "fenced", "crowded"];
    let lab = crowded_beside(
        disk("disk").into_iter().chain([
            deployment("recreate", 1).recreating(),
            deployment("nosurge", 1).rolling(0, 1),
            deployment("writer", 1).claiming("disk"),
            deployment("routed", 1),
            deployment("fenced", 1),
        ]),
        [],
    );
    let apart = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "crowded"}}});
    let affinity =
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}});
    lab.patch(Kind::Node, "node-a", json!({"metadata": {"labels": {ZONE: "one"}}}));
    lab.add([
        deployment("crowded", 1).pod_spec(affinity),
        service("routed").spec(json!({"selector": pod_template_hash(&lab, "routed")})),
        object(Kind::NetworkPolicy, "fenced")
            .spec(json!({"podSelector": {"matchLabels": pod_template_hash(&lab, "fenced")}})),
    ]);
    lab.add([node("node-b").labelled(ZONE, "one")]);
    let mut outcome = lab.plan("node-a --surge").exits(Exit::Done);
    for app in apps.map(|app| format!("shop/{app}")) {
        assert_eq!(outcome.report().pod(&app).action, Action::Evict, "for {app}");
        outcome = outcome.finds("outage", Severity::Warning, &app);
    }
    lab.drain("node-a --deny outage").exits(Exit::Blocked);
    assert_untouched(&lab);
}

#[test]
fn a_full_quota_or_a_rollout_rules_it_out() {
    let lab = Lab::crowded([namespace("tight"), deployment("tight/capped", 1), deployment("rolling", 1)]);
    lab.create(object(Kind::ResourceQuota, "tight/pods").spec(json!({"hard": {"pods": "1"}})));
    wait_until("the quota's usage", || lab.get(Kind::ResourceQuota, "tight/pods")["status"]["used"]["pods"] == "1");
    start_bad_rollout(&lab, "rolling");
    let outcome = lab.plan("node-a").exits(Exit::Blocked);
    assert!(outcome.report().pods().all(|pod| pod.action == Action::Evict));
    outcome.finds("outage", Severity::Warning, "ResourceQuota").finds("outage", Severity::Blocker, "shop/rolling");
}

#[test]
fn the_replacement_must_be_ready_for_min_ready_seconds() {
    let lab = Lab::crowded([deployment("single", 1).spec(json!({"minReadySeconds": 1}))]);
    wait_until("availability", || lab.get(Kind::Deployment, "single")["status"]["availableReplicas"] == 1);
    lab.patch(Kind::Deployment, "single", json!({"spec": {"minReadySeconds": 500}}));
    lab.settle();
    lab.drain("node-a --timeout 5s").exits(Exit::Incomplete);
    assert_no_outage(&lab);
    assert!(lab.history().terminations.iter().all(|termination| termination.pod.node_name() != Some("node-a")));
}

#[test]
fn a_pod_that_a_webhook_protects_is_not_released() {
    let lab = Lab::crowded([deployment("single", 1)]);
    let _freeze = lab.webhook("CREATE", "pods/eviction", |_| Some((429, "change freeze")));
    lab.drain("node-a --stall-timeout 5s").exits(Exit::Incomplete).says("change freeze");
    assert!(!lab.writes().iter().any(|write| write.verb == "patch" && write.uri.contains("/pods/")));
}

#[test]
fn a_replacement_that_never_starts_leaves_the_old_pod_as_it_was() {
    let (lab, mut run) = mid_surge("--stall-timeout 5s");
    run.exits(Exit::Incomplete);
    assert_as_declared(&lab, "single");
    assert_eq!(only_pod(&lab, "single").node_name(), Some("node-a"));
    assert_no_outage(&lab);
}

#[test]
fn every_signal_undoes_it_and_reports() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let (lab, mut run) = mid_surge("");
        run.signal(signal);
        assert_eq!(run.exits(Exit::Interrupted).report().verdict, Verdict::Interrupted);
        assert_as_declared(&lab, "single");
        assert_no_outage(&lab);
        assert_eq!(lock_holder(&lab, "kube-system/safe-drain"), None);
    }
}

#[test]
fn a_killed_runs_leftover_is_reported_and_the_next_run_finishes_it() {
    let (lab, mut run) = mid_surge("");
    run.kill();
    let released = lab.pods_on("node-a")[0].id();
    for preview in [lab.plan("node-a"), lab.plan("node-c"), lab.safe_drain("--audit -o json")] {
        let report = preview.exits(Exit::Done).finds_no("unmanaged-pod", "").report();
        assert!(report.findings.iter().any(|finding| finding.mentions(&released)), "{report:#?}");
    }
    let_replacements_start(&lab);
    lab.drain("node-a").exits(Exit::Done);
    assert_drained(&lab);
    assert_as_declared(&lab, "single");
    assert_no_outage(&lab);
    assert_eq!(lab.history().terminations.len(), 1);
}

#[test]
fn restore_undoes_a_killed_run() {
    let (lab, mut run) = mid_surge("");
    run.kill();
    lab.drain("node-a --restore").exits(Exit::Done);
    assert!(!lab.is_cordoned("node-a"));
    assert_as_declared(&lab, "single");
    assert_no_outage(&lab);
}

#[test]
fn during_a_bad_rollout_the_released_pod_serves_on() {
    let (lab, mut run) = mid_surge("");
    start_bad_rollout(&lab, "single");
    lab.delete(
        Kind::ReplicaSet,
        lab.list(Kind::ReplicaSet)
            .iter()
            .min_by_key(|set| set.annotation("deployment.kubernetes.io/revision"))
            .expect("the old ReplicaSet")
            .name(),
    );
    run.signal(Signal::INT);
    let serving = lab.pods_on("node-a").remove(0);
    run.exits(Exit::Interrupted).says(serving.name());
    assert!(lab.get(Kind::Pod, serving.name()).is_ready());
    assert_no_outage(&lab);
}

#[test]
fn a_released_pod_goes_with_its_deployment() {
    let (lab, mut run) = mid_surge("");
    run.kill();
    lab.delete(Kind::Deployment, "single");
    wait_until("the released pod to be collected", || lab.pods_on("node-a").is_empty());
    assert_eq!(lab.evictions().iter().filter(|request| !request.uri.contains("dryRun")).count(), 0);
}

#[test]
fn a_shared_pdb_that_loosens_does_not_take_the_only_pod() {
    let team = |app| deployment(app, 1).pod_label("team", "shop");
    let shared = object(Kind::PodDisruptionBudget, "team").spec(json!({"selector": {"matchLabels": {"team": "shop"}}}));
    let lab = Lab::crowded([team("one").starts_in(1.0), team("two").starts_in(1.0), shared.max_unavailable(0)]);
    lab.drain("node-a --surge").exits(Exit::Done);
    assert_no_outage(&lab);
}

#[test]
fn a_replica_set_that_cannot_create_the_replacement_ends_it_early() {
    let lab = Lab::crowded([deployment("single", 1)]);
    let too_tight = json!({"limits": [{"type": "Container", "max": {"cpu": "1m"}}]});
    lab.create(object(Kind::LimitRange, "tiny").spec(too_tight));
    wait_until("pods to be refused", || {
        let path = format!("{}?dryRun=All", Kind::Pod.path(Some(NAMESPACE)));
        lab.call(Method::POST, &path, Some(&pod("probe", "node-b"))).is_err()
    });
    lab.drain("node-a").exits(Exit::Incomplete).says("cpu");
    assert_as_declared(&lab, "single");
    assert_no_outage(&lab);
}

#[test]
fn a_refused_release_names_the_flag_that_goes_on() {
    let lab = Lab::crowded([deployment("single", 1)]);
    let _guard = lab.webhook("UPDATE", "pods", |_| Some((403, "pods must not be changed")));
    let way_out = "--no-surge=shop/deployment/single";
    lab.drain("node-a").exits(Exit::Incomplete).says(way_out);
    lab.drain("node-a").args(way_out).exits(Exit::Done);
}

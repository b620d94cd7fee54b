//! What follows when a replacement has nowhere to go.

use lab::Severity::{Blocker, Warning};
use lab::*;

use crate::support::*;

fn small_node() -> Object {
    node("node-b").capacity("cpu", "4")
}

fn too_big(name: &str) -> Object {
    deployment(name, 1).requesting("cpu", "8")
}

#[test]
fn pods_compete_for_the_same_capacity_and_the_stranded_one_is_not_awaited() {
    let lab = crowded_beside([deployment("big", 3).requesting("cpu", "1500m")], [small_node()]);
    let report = lab.plan("node-a").exits(Exit::Blocked).finds("no-capacity", Blocker, "cpu").report();
    assert_eq!(report.pods().filter(|pod| pod.destination.as_deref() == Some("node-b")).count(), 2);
    assert_eq!(report.findings_of("no-capacity").len(), 1);
    lab.drain("node-a --allow no-capacity").exits(Exit::Done);
    assert_drained(&lab);
    assert_eq!(lab.history().ready_now("big"), 2);
    assert_no_outage(&lab);
}

#[test]
fn other_targets_are_capacity_only_when_they_come_back() {
    let lab = crowded_beside([deployment("web", 2)], [node("node-b"), node("node-c").tainted("gpu", "NoSchedule")]);
    lab.plan("node-a node-b").exits(Exit::Blocked).finds("no-capacity", Blocker, "gpu");
    lab.plan("node-a node-b -- true").exits(Exit::Done).finds_no("no-capacity", "");
}

#[test]
fn an_autoscaler_makes_it_a_warning_and_its_node_is_awaited() {
    let managed = |node: Object| node.labelled("karpenter.sh/nodepool", "default");
    let lab = crowded_beside([too_big("big")], [managed(small_node())]);
    // No node that it could add would be large enough.
    lab.plan("node-a").exits(Exit::Blocked).finds("no-capacity", Blocker, "shop/big");
    lab.add([managed(node("node-full")), pod("filler", "node-full").requesting("cpu", "60")]);
    let mut run = lab.drain("node-a").start();
    run.await_until("a pod asks for a node", || lab.pods_of("big").iter().any(Object::is_unschedulable));
    lab.create(node("node-new"));
    run.exits(Exit::Done).finds("no-capacity", Warning, "shop/big");
    assert_eq!(lab.apps_on("node-new"), ["big"]);
    assert_no_outage(&lab);
}

#[test]
fn preemption_blocks_and_names_its_victim_and_a_custom_controller_only_warns() {
    let urgent = deployment("urgent", 1).requesting("cpu", "3").critical();
    let custom = pod("custom", "node-a").requesting("cpu", "8").controlled_by_custom("example.com/v1", "Engine");
    let lab = crowded_beside([urgent, custom], [small_node()]);
    lab.add([pod("filler", "node-b").requesting("cpu", "3")]);
    let outcome = lab.plan("node-a").exits(Exit::Blocked);
    outcome.finds("no-capacity", Blocker, "shop/filler").finds("no-capacity", Warning, "shop/custom");
}

#[test]
fn a_single_node_cluster_gets_one_row() {
    let lab = Lab::with([node("node-a"), deployment("one", 1), deployment("two", 2), stateful_set("three", 1)]);
    let table = lab.safe_drain("node-a --plan").exits(Exit::Blocked).stdout;
    assert_eq!(table.matches("This is the only node").count(), 1, "{table}");
}

#[test]
fn a_local_volume_stands_in_place_of_no_capacity() {
    let lab = Lab::crowded(local_disk("disk", "node-a").into_iter().chain([stateful_set("db", 1).claiming("disk")]));
    lab.plan("node-a").exits(Exit::Blocked).finds("local-volume", Blocker, "shop/db-0").finds_no("no-capacity", "");
    lab.plan("node-a -- true").exits(Exit::Blocked);
    lab.drain("node-a --allow local-volume").exits(Exit::Done);
    assert_drained(&lab);
}

#[test]
fn another_scheduler_is_unchecked() {
    let lab = Lab::crowded([deployment("batch", 1).pod_spec(json!({"schedulerName": "volcano"}))]);
    let binding = json!({"metadata": {"name": only_pod(&lab, "batch").name()}, "target": {"name": "node-a"}});
    lab.call(Method::POST, &Kind::Pod.path_of(&format!("{}/binding", only_pod(&lab, "batch").id())), Some(&binding))
        .expect("bind the pod");
    lab.settle();
    lab.plan("node-a").exits(Exit::Done).finds("unchecked", Warning, "volcano");
    lab.plan("node-a --deny unchecked").exits(Exit::Blocked);
}

#[test]
fn the_template_decides_where_a_replacement_fits() {
    let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
    let lab = crowded_beside([stateful_set("db", 1).spec(on_delete)], [small_node()]);
    lab.plan("node-a").exits(Exit::Done);
    let grown = stateful_set("db", 1).requesting("cpu", "8");
    lab.patch(Kind::StatefulSet, "db", json!({"spec": {"template": grown["spec"]["template"]}}));
    lab.settle();
    lab.plan("node-a").exits(Exit::Blocked).finds("no-capacity", Blocker, "shop/db-0");
}

#[test]
fn a_template_that_names_the_node_returns_to_it() {
    let lab = Lab::crowded([deployment("named", 1).pod_spec(json!({"nodeName": "node-a"}))]);
    lab.drain("node-a").exits(Exit::Done).finds("returns-to-node", Warning, "shop/named").finds_no("no-capacity", "");
    lab.drain("node-a").exits(Exit::Done);
    lab.safe_drain("node-a --verify").exits(Exit::Done);
    assert!(lab.history().terminations.len() <= 1);
}

#[test]
fn a_small_pod_waits_until_a_large_one_has_its_only_place() {
    let apps =
        [stateful_set("db", 2).requesting("cpu", "2").starts_in(1.0), deployment("web", 1).requesting("cpu", "500m")];
    let sized = |name, cpu| node(name).capacity("cpu", cpu);
    let lab = crowded_beside(apps, [sized("node-b", "2200m"), sized("node-c", "2200m"), sized("node-d", "1")]);
    lab.drain("node-a --stall-timeout 20s").exits(Exit::Done);
    assert_eq!(lab.apps_on("node-d"), ["web"]);
}

#[test]
fn a_pod_whose_place_is_taken_midway_stays() {
    let lab = crowded_beside([stateful_set("db", 2).requesting("cpu", "2")], [small_node()]);
    lab.kubelets().power_off("node-b");
    let mut run = lab.drain("node-a").start();
    run.await_until("the first replacement has a node", || lab.apps_on("node-b") == ["db"]);
    lab.create(pod("newcomer", "node-b").requesting("cpu", "2"));
    lab.kubelets().power_on("node-b");
    run.exits(Exit::Incomplete).finds("no-capacity", Blocker, "shop/db-0");
    assert_eq!(lab.apps_on("node-a"), ["db"]);
}

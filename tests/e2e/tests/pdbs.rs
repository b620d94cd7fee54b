//! PDBs are judged as the eviction endpoint judges them, and over the whole drain.

use lab::Severity::{Blocker, Info, Warning};
use lab::*;

use crate::support::*;

fn engine(name: &str) -> Object {
    pod(name, "node-a").controlled_by_custom("storage.example.com/v1", "Engine")
}

#[test]
fn a_pdb_that_allows_no_disruption_is_told_from_a_slow_one() {
    let lab = Lab::crowded([
        deployment("paced", 3),
        pdb("paced").max_unavailable(1),
        deployment("rounded", 3),
        pdb("rounded").min_available("67%"),
        deployment("generous", 3),
        pdb("generous").max_unavailable("1%"),
    ]);
    lab.add([deployment("elsewhere", 1).only_on("node-b"), pdb("elsewhere").max_unavailable(0)]);
    let outcome = lab.plan("node-a").exits(Exit::Blocked).finds("pdb-paced", Info, "3 rounds");
    assert_eq!(blocked_apps(&outcome), ["rounded"]);
    assert_eq!(outcome.report().findings_of("pdb-blocked").len(), 3);
}

#[test]
fn overlapping_pdbs_are_all_named() {
    let everything = object(Kind::PodDisruptionBudget, "everything").spec(json!({"selector": {}}));
    let nothing = object(Kind::PodDisruptionBudget, "nothing").max_unavailable(0);
    let lab = Lab::crowded([
        deployment("web", 2),
        deployment("other", 2),
        pdb("web").max_unavailable(2),
        everything.max_unavailable(4),
        nothing,
    ]);
    let outcome = lab.plan("node-a").exits(Exit::Blocked).finds("pdb-overlap", Blocker, "everything");
    assert_eq!(blocked_apps(&outcome), ["web"]);
}

#[test]
fn an_unready_pod_goes_free_only_where_the_server_lets_it() {
    let lab = Lab::crowded([
        deployment("sick", 2).never_ready(),
        pdb("sick").max_unavailable(1),
        deployment("limping", 3),
        pdb("limping").min_available(2),
    ]);
    let limping = lab.pods_of("limping").remove(0);
    lab.kubelets().set_ready(&limping, false);
    lab.settle();
    let report = lab.plan("node-a").exits(Exit::Blocked).report();
    for pod in lab.pods_of("sick").into_iter().chain([limping]) {
        let is_blocked = report.open_blockers().any(|finding| finding.pod == Some(pod.id()));
        assert_eq!(is_blocked, lab.dry_run_eviction(&pod).is_err(), "for {}", pod.id());
    }
    lab.drain("node-a --pod-selector app=limping --allow pdb-blocked").exits(Exit::Done);
    assert_eq!(lab.history().fewest_ready("limping"), 2);
}

#[test]
fn the_sick_pod_that_uses_up_a_pdb_is_named() {
    let lab =
        Lab::with([node("node-a"), node("node-b"), deployment("web", 2).one_per_node(), pdb("web").max_unavailable(1)]);
    lab.add([node("node-c")]);
    let sick = &lab.pods_on("node-b")[0];
    lab.kubelets().set_ready(sick, false);
    lab.settle();
    lab.plan("node-a").exits(Exit::Blocked).finds("pdb-blocked", Blocker, sick.name());
}

#[test]
fn a_stray_job_pod_breaks_a_pdb_and_is_named() {
    let lab = Lab::crowded([deployment("web", 3)]);
    lab.add([job("migrate").pod_label("app", "web").only_on("node-b"), pdb("web").max_unavailable(1)]);
    lab.plan("node-a").exits(Exit::Blocked).finds("pdb-blocked", Blocker, "migrate");
}

#[test]
fn a_replacement_that_fits_nowhere_never_gives_its_pdb_back() {
    let pods = [deployment("web", 3).requesting("cpu", "3"), pdb("web").max_unavailable(1)];
    let lab = crowded_beside(pods, [node("node-b").capacity("cpu", "4")]);
    lab.drain("node-a --allow no-capacity").exits(Exit::Blocked).finds("pdb-blocked", Blocker, "shop/web");
    assert_untouched(&lab);
}

#[test]
fn pods_that_are_left_count_against_the_pdb() {
    let lab = Lab::crowded([deployment("web", 2), pdb("web").max_unavailable(1), deployment("single", 1)]);
    lab.plan("node-a --leave 'shop/web-*'").exits(Exit::Blocked).finds("pdb-blocked", Blocker, "shop/web");
    lab.plan("node-a --leave 'shop/single-*'").exits(Exit::Done).finds("outage", Warning, "shop/single");
}

#[test]
fn an_operators_pdb_opens_after_the_others_have_left_critical_ones_too() {
    let lab = Lab::crowded([engine("storage"), pdb("storage").min_available(1), deployment("dns", 2).critical()]);
    let mut run = lab.drain("node-a").start();
    run.await_until("the other pods have left", || lab.apps_on("node-a") == ["storage"]);
    lab.delete(Kind::PodDisruptionBudget, "storage");
    run.exits(Exit::Done);
    assert_drained(&lab);
}

#[test]
fn allowing_a_blocking_pdb_means_waiting_and_never_deleting() {
    let lab = Lab::crowded([stateful_set("db", 1), pdb("db").min_available(1)]);
    lab.drain("node-a --allow pdb-blocked --stall-timeout 5s").exits(Exit::Incomplete).says("db");
    assert_eq!(lab.history().terminations.len(), 0);
    assert!(lab.evictions().len() <= 3, "it hammered a PDB that allows no disruption: {:#?}", lab.evictions());
}

#[test]
fn a_successor_of_the_same_name_is_left_alone() {
    let lab = Lab::crowded([stateful_set("db", 1), pdb("db").min_available(1)]);
    let mut run = lab.drain("node-a --allow pdb-blocked").start();
    run.await_until("the cordon's taint", || !lab.get(Kind::Node, "node-a").list_at("/spec/taints").is_empty());
    lab.delete(Kind::Pod, "db-0");
    lab.delete(Kind::PodDisruptionBudget, "db");
    run.exits(Exit::Done);
    assert_eq!(lab.history().terminations.len(), 1);
}

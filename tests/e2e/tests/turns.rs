//! One run at a time changes a cluster, and only so many nodes are out of service.

use lab::*;

use crate::support::*;

const LOCK: &str = "kube-system/safe-drain";

/// A claim that will not expire during the test.
fn held_by_colleague() -> serde_json::Value {
    json!({"holderIdentity": "colleague", "leaseDurationSeconds": 3000, "renewTime": "2100-01-01T00:00:00.000000Z"})
}

#[test]
fn two_operators_at_once_cause_no_outage() {
    let lab = Lab::with([node("node-a"), node("node-b"), deployment("pair", 2).one_per_node().starts_in(1.0)]);
    lab.add([node("node-c"), node("node-d")]);
    for mut run in ["node-a", "node-b"].map(|node| lab.drain(node).start()) {
        run.exits(Exit::Done);
    }
    assert_no_outage(&lab);
    assert_eq!(lock_holder(&lab, LOCK), None);
}

#[test]
fn a_second_run_names_the_holder_waits_and_plans_afresh() {
    let lab = web();
    lab.create(object(Kind::Lease, LOCK).spec(held_by_colleague()));
    let mut run = lab.drain("node-a").start();
    run.await_output("colleague");
    lab.plan("node-a").exits(Exit::Done);
    lab.add([pod("latecomer", "node-a")]);
    lab.delete(Kind::Lease, LOCK);
    run.exits(Exit::Blocked).finds("unmanaged-pod", Severity::Blocker, "latecomer");
    assert_untouched(&lab);
}

#[test]
fn a_run_with_nothing_to_ask_does_ask_if_the_node_is_restored_while_it_waits() {
    let lab = web();
    lab.drain("node-a").exits(Exit::Done);
    let restore_meanwhile = |start: fn(&Invocation) -> Run| {
        lab.patch(Kind::Lease, LOCK, json!({"spec": held_by_colleague()}));
        let mut run = start(&lab.safe_drain("node-a"));
        run.await_output("colleague");
        lab.drain("node-a --restore").exits(Exit::Done);
        lab.delete(Kind::Lease, LOCK);
        run
    };
    let mut attended = restore_meanwhile(|drain| drain.start_on_terminal(80));
    attended.await_output("Proceed?");
    assert!(!lab.is_cordoned("node-a"));
    attended.answer("Proceed?", "y").exits(Exit::Done);
    assert_drained(&lab);

    restore_meanwhile(Invocation::start).exits(Exit::Usage).says("--yes");
    assert_no_trace(&lab);
}

#[test]
fn another_lock_can_be_named_and_restore_takes_none() {
    let lab = web();
    lab.create(object(Kind::Lease, LOCK).spec(held_by_colleague()));
    lab.drain("node-a --lock shop/ours").exits(Exit::Done);
    lab.drain("node-a --restore").exits(Exit::Done);
    assert_eq!(lock_holder(&lab, LOCK).as_deref(), Some("colleague"));
}

#[test]
fn a_run_that_loses_the_lock_pauses_until_it_has_it_again() {
    let (lab, mut run) = midway("");
    lab.patch(Kind::Lease, LOCK, json!({"spec": held_by_colleague()}));
    run.await_output("colleague");
    let_replacements_start(&lab);
    wait_until("the budget to open", || lab.get(Kind::PodDisruptionBudget, "web")["status"]["disruptionsAllowed"] == 1);
    assert_eq!(lab.history().terminations.len(), 1);
    lab.delete(Kind::Lease, LOCK);
    run.exits(Exit::Done);
    assert_drained(&lab);
}

#[test]
fn hosts_that_drain_themselves_take_turns() {
    let lab = web();
    lab.drain("node-a").exits(Exit::Done);
    lab.drain("node-b --max-unavailable 1 --timeout 3s").exits(Exit::Incomplete).says("node-a");

    let mut patient = lab.drain("node-b --max-unavailable 1").start();
    patient.await_output("node-a");
    assert!(!lab.is_cordoned("node-b"));
    lab.drain("node-a --restore").exits(Exit::Done);
    patient.exits(Exit::Done);
}

#[test]
fn of_three_hosts_that_start_together_only_one_goes() {
    let lab = Lab::with(["node-a", "node-b", "node-c"].map(node));
    let runs =
        ["node-a", "node-b", "node-c"].map(|node| lab.drain("--max-unavailable 1 --timeout 6s").arg(node).start());
    let winners = runs.map(|mut run| run.finish_within(PATIENCE).is(Exit::Done));
    assert_eq!(winners.iter().filter(|won| **won).count(), 1);
    assert_eq!(lab.list(Kind::Node).iter().filter(|node| node.is_cordoned()).count(), 1);
}

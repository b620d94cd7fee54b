//! Nodes that do not come back from a roll, or not at once.

use lab::*;

use crate::roll::*;
use crate::support::*;

fn deleting(lab: &Lab, arguments: &str) -> Invocation {
    roll(lab, arguments, &format!("kubectl delete node $NODE_NAME; {NOTE}"))
}

#[test]
fn each_replaced_node_is_awaited_and_no_successor_is_replaced_in_turn() {
    let lab = pool([deployment("web", 3)]);
    let script = format!("test -e fixed -o $NODE_NAME != node-b && kubectl delete node $NODE_NAME && {NOTE}");
    let mut run = roll(&lab, "-l pool=old --replace", &script).start();
    await_command(&mut run, &lab);
    lab.create(node("bystander"));
    run.await_output("waits for a new node");
    assert!(!lab.is_cordoned("node-b"));
    lab.create(node("new-a").labelled("pool", "old"));
    let next = run.exits(Exit::Incomplete).stderr;
    assert!(
        next.contains("--restore") && !next.contains("node-a --restore") && !next.contains("safe-drain node-a"),
        "{next}"
    );

    lab.write("fixed", "");
    let mut run = roll(&lab, "-l pool=old --replace", &script).start();
    for (done, name) in [(2, "new-b"), (3, "new-c")] {
        run.await_until("a node is destroyed", || serviced(&lab).len() == done);
        lab.create(node(name).labelled("pool", "old"));
    }
    run.exits(Exit::Done);
    assert_eq!(serviced(&lab), POOL);
    assert_no_trace(&lab);
    assert_no_outage(&lab);
}

#[test]
fn a_destroyed_node_that_lingers_is_replaced_once_and_awaited_by_a_rerun() {
    let lab = pool([]);
    roll(&lab, "node-a node-b --replace --stall-timeout 5s", NOTE).exits(Exit::Incomplete).says("no progress");
    let mut run = roll(&lab, "node-a node-b --replace", NOTE).start();
    run.await_output("waits for a new node");
    assert_eq!(serviced(&lab), ["node-a"]);
    lab.create(node("new-a"));
    run.await_until("the next node is destroyed", || serviced(&lab).len() == 2);
    lab.create(node("new-b"));
    run.exits(Exit::Done);
    assert_eq!(serviced(&lab), ["node-a", "node-b"]);
    assert_eq!(POOL.map(|node| lab.is_cordoned(node)), [true, true, false]);
}

#[test]
fn a_finished_node_that_has_gone_down_holds_up_the_resumed_roll() {
    let lab = pool([]);
    failing_roll(&lab, "").exits(Exit::Incomplete);
    lab.write("fixed", "");
    lab.patch_status(Kind::Node, "node-a", json!({"conditions": [{"type": "Ready", "status": "False"}]}));
    failing_roll(&lab, "--stall-timeout 3s").exits(Exit::Incomplete).says("node-a");
    assert_eq!(serviced(&lab), ["node-a", "node-b", "node-b"]);
}

#[test]
fn a_reimaged_node_is_awaited_until_it_registers_again() {
    let lab = pool([]);
    let mut run = deleting(&lab, "node-a node-b --wait-for-reboot").start();
    run.await_output("has not registered again");
    assert!(!lab.is_cordoned("node-b"));
    lab.create(node("node-a"));
    lab.kubelets().boot("node-a");
    run.await_until("the next node's turn", || serviced(&lab).len() == 2);
}

#[test]
fn a_deleted_node_that_strands_a_pod_ends_the_roll() {
    let lab = pool([deployment("quorum", 3).one_per_node()]);
    deleting(&lab, "-l pool=old --stall-timeout 5s").exits(Exit::Incomplete).says("shop/quorum");
    assert_eq!(serviced(&lab), ["node-a"]);
}

#[test]
fn under_replace_no_pod_may_count_on_its_node_coming_back() {
    let lab = pool([deployment("quorum", 3).one_per_node()]);
    deleting(&lab, "-l pool=old --replace").exits(Exit::Blocked).finds("no-capacity", Severity::Blocker, "shop/quorum");
}

#[test]
fn a_pod_that_was_left_must_be_ready_before_the_next_node() {
    let lab = Lab::with([node("node-a"), node("node-b"), pod("cache", "node-a")]);
    let mut run = roll(&lab, "node-a node-b --leave unmanaged-pod --wait-for-reboot", NOTE).start();
    await_command(&mut run, &lab);
    let cache = lab.get(Kind::Pod, "cache");
    lab.kubelets().set_ready(&cache, false);
    lab.kubelets().boot("node-a");
    run.await_output("left on it is not ready");
    assert!(!lab.is_cordoned("node-b"));
    lab.kubelets().set_ready(&cache, true);
    run.await_until("the next node's turn", || lab.is_cordoned("node-b"));
}

#[test]
fn a_target_that_is_down_goes_first() {
    let lab = pool([]);
    lab.patch_status(Kind::Node, "node-c", json!({"conditions": [{"type": "Ready", "status": "False"}]}));
    roll(&lab, "-l pool=old --stall-timeout 3s", NOTE).exits(Exit::Incomplete);
    assert_eq!(serviced(&lab), ["node-c"]);
}

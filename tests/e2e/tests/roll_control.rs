//! What holds a roll back, and what it does beside other people.

use lab::*;

use crate::roll::*;
use crate::support::*;

const UNTIL_GO: &str = "until test -e go; do sleep 0.1; done";

#[test]
fn the_next_node_starts_while_a_slow_one_is_still_out() {
    let lab = pool([]);
    let mut run =
        roll(&lab, "-l pool=old --max-unavailable 2", &format!("{NOTE}; test $NODE_NAME != node-a || {UNTIL_GO}"))
            .start();
    run.await_until("every node has had its command", || serviced(&lab).len() == 3);
    assert!(lab.is_cordoned("node-a"));
    lab.write("go", "");
    run.exits(Exit::Done);
    assert_no_trace(&lab);
}

#[test]
fn auto_proves_the_command_on_one_node() {
    let lab = pool([]);
    roll(&lab, "-l pool=old --max-unavailable auto", &format!("{NOTE}; false")).exits(Exit::Incomplete);
    assert_eq!(serviced(&lab), ["node-a"]);
}

#[test]
fn a_failure_lets_the_other_commands_finish() {
    let lab = pool([]);
    let script = format!(
        "{NOTE}; if test $NODE_NAME = node-a; then until grep -q node-b serviced; do :; done; false; else {UNTIL_GO}; fi"
    );
    let mut run = roll(&lab, "-l pool=old --max-unavailable 2", &script).start();
    run.await_output("No further node");
    lab.write("go", "");
    run.exits(Exit::Incomplete).says("node-a");
    assert_eq!(POOL.map(|node| lab.is_cordoned(node)), [true, false, false]);
    assert_eq!(serviced(&lab).len(), 2);
}

#[test]
fn the_gate_is_asked_before_each_node_and_holds_no_lock() {
    let lab = pool([]);
    lab.write("healthy-node-a", "");
    let mut run =
        roll(&lab, "-l pool=old --gate 'sh -c \"echo asked $NODE_NAME; test -e healthy-$NODE_NAME\"'", NOTE).start();
    run.await_output("asked node-b");
    assert_eq!((serviced(&lab), lab.is_cordoned("node-b")), (vec!["node-a".into()], false));
    wait_until("the lock to be free", || lock_holder(&lab, "kube-system/safe-drain").is_none());
    lab.write("healthy-node-b", "");
    lab.write("healthy-node-c", "");
    run.exits(Exit::Done);
}

#[test]
fn a_gate_that_never_opens_ends_the_roll_with_nothing_changed() {
    let lab = pool([]);
    roll(&lab, "-l pool=old --gate false --stall-timeout 2s", NOTE).exits(Exit::Incomplete).says("gate");
    assert_no_trace(&lab);
}

#[test]
fn no_node_starts_after_the_window_and_the_roll_resumes_later() {
    let lab = pool([]);
    let script = format!("{NOTE}; test $NODE_NAME != node-a || sleep 4");
    roll(&lab, "-l pool=old --window 4s", &script).exits(Exit::Incomplete).says("--window");
    assert_eq!(POOL.map(|node| lab.is_cordoned(node)), [false; 3]);
    roll(&lab, "-l pool=old", &script).exits(Exit::Done);
    assert_eq!(serviced(&lab), POOL);
}

#[test]
fn a_node_that_a_colleague_drained_is_not_put_back() {
    let lab = pool([]);
    lab.drain("node-b --reason 'bad disk'").env("USER", "colleague").exits(Exit::Done);
    roll(&lab, "-l pool=old", NOTE).exits(Exit::Blocked).finds("drained-by-other", Severity::Blocker, "bad disk");
    roll(&lab, "-l pool=old --allow drained-by-other", NOTE).exits(Exit::Done);
    assert_eq!(serviced(&lab).len(), 3);
    assert_eq!(POOL.map(|node| lab.is_cordoned(node)), [false, true, false]);
    assert!(lab.get(Kind::Node, "node-b").annotation(RECORD).is_some_and(|record| record.contains("colleague")));
}

#[test]
fn no_failure_puts_a_colleagues_node_back() {
    let lab = Lab::crowded([stateful_set("db", 1).slow_to_stop()]);
    lab.drain("node-b").env("USER", "colleague").exits(Exit::Done);
    lab.drain("node-a node-b --restore-on-failure --timeout 4s").exits(Exit::Incomplete);
    assert_eq!(POOL.map(|node| lab.is_cordoned(node)), [false, true, false]);
}

#[test]
fn a_command_that_cannot_start_is_named_here_and_not_on_the_cluster() {
    let lab = pool([]);
    lab.drain("node-a -- 'sshpass -p hunter2 ssh {node}'").exits(Exit::Incomplete).says("sshpass");
    let stored = lab.kubectl("get nodes,events -A -o yaml").exits(Exit::Done).stdout;
    assert!(stored.contains("could not start") && !stored.contains("hunter2"), "{stored}");
}

#[test]
fn restore_refuses_a_node_whose_command_is_running() {
    let lab = pool([]);
    let mut run = roll(&lab, "node-a", &format!("{NOTE}; {UNTIL_GO}")).start();
    await_command(&mut run, &lab);
    lab.drain("node-a --restore").exits(Exit::Blocked).finds("command-running", Severity::Blocker, "command");
    assert!(lab.is_cordoned("node-a"));
    lab.write("go", "");
    run.exits(Exit::Done);
}

#[test]
fn a_roll_whose_claim_ran_out_stops_its_command_and_leaves_the_node_to_the_next() {
    let lab = pool([]);
    let mut asleep = roll(&lab, "node-a", &format!("{NOTE}; exec sleep 600")).start();
    await_command(&mut asleep, &lab);
    asleep.signal(Signal::STOP);
    let mut next = roll(&lab, "node-a", &format!("{NOTE}; {UNTIL_GO}")).start();
    next.await_until("its command runs", || serviced(&lab).len() == 2);
    asleep.signal(Signal::CONT);
    asleep.exits(Exit::Incomplete).says("claim");
    assert!(lab.is_cordoned("node-a"));
    lab.write("go", "");
    next.exits(Exit::Done);
    assert_no_trace(&lab);
}

#[test]
fn autoscalers_are_kept_off_a_node_only_while_it_is_out() {
    const KEEP: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
    let lab = pool([]);
    lab.patch(Kind::Node, "node-b", json!({"metadata": {"annotations": {KEEP: "true"}}}));
    let script = "kubectl get node $NODE_NAME -o yaml | grep -q '^ *cluster-autoscaler.kubernetes.io/scale-down-disabled: .true'";
    roll(&lab, "node-a node-b", script).exits(Exit::Done);
    assert_eq!(["node-a", "node-b"].map(|node| lab.get(Kind::Node, node).annotation(KEEP).is_some()), [false, true]);
}

#[test]
fn a_drain_its_failure_and_a_restore_each_leave_an_event_with_the_reason() {
    let lab = pool([]);
    roll(&lab, "node-a --reason 'kernel patch'", "false").exits(Exit::Incomplete);
    lab.drain("node-a --restore --reason 'kernel patch'").exits(Exit::Done);
    let events =
        lab.kubectl("get events -n default --field-selector involvedObject.name=node-a").exits(Exit::Done).stdout;
    for reason in ["Drained", "DrainFailed", "Restored"] {
        assert!(events.lines().any(|line| line.contains(reason) && line.contains("kernel patch")), "{events}");
    }
}

//! What a colleague on another machine can find out, and whose lock counts.

use lab::*;
use serde_json::Value;

use crate::support::*;

fn status(lab: &Lab, exit: Exit) -> Value {
    let outcome = lab.safe_drain("--status -o json").exits(exit);
    serde_json::from_str::<Value>(&outcome.stdout).unwrap()["status"].take()
}

fn pool() -> Lab {
    Lab::with(["node-a", "node-b", "node-c"].map(|name| node(name).labelled("pool", "old")))
}

#[test]
fn a_quiet_cluster_has_nothing_to_tell_and_is_only_read() {
    let lab = pool();
    lab.set_cordon("node-c", true);
    lab.safe_drain("--status").exits(Exit::Done).says("node-c");
    assert_eq!(lab.writes().len(), 0);
}

#[test]
fn a_drained_node_shows_who_and_why_until_it_is_restored() {
    let lab = pool();
    lab.drain("node-a --reason 'bad \x1b[2Jfan'").exits(Exit::Done);
    let shown = lab.safe_drain("--status").exits(Exit::Incomplete).says("fan").says("node-a --restore");
    assert!(!shown.stdout.contains('\x1b'));
    // An older server does not tell a client its user name.
    let user = has_kubernetes(28).then_some("operator");
    assert_eq!(status(&lab, Exit::Incomplete)["outOfService"][0]["user"], json!(user));
    assert!(shown.stdout.contains(user.unwrap_or("@")), "{shown}");
    lab.safe_drain("--audit").exits(Exit::Done).says("1 node out of service");
    lab.drain("node-a --restore").exits(Exit::Done);
    assert_eq!(status(&lab, Exit::Done)["outOfService"], json!([]));
}

#[test]
fn a_failed_roll_shows_how_far_it_came_and_not_its_command() {
    let lab = pool();
    lab.drain("-l pool=old -- sh -c 'test $NODE_NAME != node-b # s3cret'").exits(Exit::Incomplete);
    let roll = status(&lab, Exit::Incomplete)["rolls"][0].take();
    assert_eq!([&roll["done"], &roll["out"], &roll["total"]], [&json!(["node-a"]), &json!(["node-b"]), &json!(3)]);
    let shown = lab.safe_drain("--status").exits(Exit::Incomplete).says("exit status: 1").says("pool=old -- COMMAND");
    assert!(!shown.stdout.contains("s3cret"));
}

#[test]
fn a_run_at_work_shows_its_lock_and_its_released_pod() {
    let (lab, _run) = mid_surge("");
    let status = status(&lab, Exit::Incomplete);
    assert!(status["lockHolder"].is_string() && status["releasedPods"][0].is_string(), "{status}");
}

#[test]
fn what_cannot_be_read_is_named() {
    let lab = pool();
    lab.grant(cluster_role("nodes").allowing(&["list"], "", &["nodes"]));
    let limited = lab.safe_drain("--status").kubeconfig(lab.kubeconfig(User::Limited));
    limited.exits(Exit::Done).says("Released pods could not").says("could not be read");
}

#[test]
fn a_lock_is_held_by_a_holder_whose_clock_is_behind_until_it_stops_renewing() {
    let (lab, id) = (pool(), "kube-system/safe-drain");
    let renewed = |second: u32| json!({"renewTime": format!("2001-01-01T00:00:00.{second:06}Z")});
    let held = json!({"holderIdentity": "sleepy", "leaseDurationSeconds": 12});
    lab.create(object(Kind::Lease, id).spec(held).spec(renewed(0)));
    let (mut run, mut renewals) = (lab.drain("node-a").start(), 1..);
    let started = std::time::Instant::now();
    run.await_until("it has outlasted a lock's life", || {
        lab.patch(Kind::Lease, id, json!({"spec": renewed(renewals.next().unwrap())}));
        started.elapsed().as_secs() > 15
    });
    assert!(!lab.is_cordoned("node-a"));
    run.exits(Exit::Done).says("sleepy holds the lock");
}

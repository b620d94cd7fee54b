//! A cluster with so many pods that only those which matter are read.

use lab::*;

use crate::support::*;

const FILLERS: usize = 3600;

#[test]
fn a_partial_read_gives_the_plan_of_a_full_one_and_carries_a_drain() {
    let lab = Lab::start().unwrap();
    let big = |object: Object| object.requesting("cpu", "3");
    lab.add([node("node-a"), big(deployment("big", 2)), deployment("single", 1), stateful_set("db", 2)]);
    lab.add([pdb("db").max_unavailable(1)]);
    // Only the last of these has capacity, and for only one of the big pods.
    let others: Vec<_> = (10..40).map(|number| format!("node-{number}")).collect();
    lab.add(others.iter().map(|name| node(name).capacity("cpu", "4")));
    lab.add(others[..others.len() - 1].iter().map(|name| big(pod(&format!("on-{name}"), name))));
    let idle = json!({"nodeName": null, "schedulerName": "nobody", "nodeSelector": {"pool": "none"}});
    lab.create_all((0..FILLERS).map(|number| pod(&format!("filler-{number}"), "").pod_spec(idle.clone())));

    let partial = lab.plan("node-a").exits(Exit::Blocked).finds("unchecked", Severity::Warning, "--full-read");
    let full = lab.plan("node-a --full-read").exits(Exit::Blocked).finds_no("unchecked", "");
    let blockers =
        |plan: &Outcome| plan.report().open_blockers().map(|f| (f.code.clone(), f.pod.clone())).collect::<Vec<_>>();
    assert_eq!(blockers(&partial), blockers(&full));
    assert_eq!(blockers(&full).len(), 1);

    lab.drain("node-a --allow no-capacity").exits(Exit::Done);
    lab.safe_drain("node-a --verify").exits(Exit::Done);
    assert_drained(&lab);
    assert_no_outage(&lab);
    assert_eq!(["big", "single", "db"].map(|app| lab.history().ready_now(app)), [1, 1, 2]);
    lab.retire();
}

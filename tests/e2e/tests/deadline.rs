//! `--node-dies-in`: the machine goes whatever the drain does.

use lab::*;

use crate::support::*;

fn brief(app: Object) -> Object {
    app.pod_spec(json!({"terminationGracePeriodSeconds": 2}))
}

#[test]
fn every_pod_stops_in_time_whatever_its_pace_stage_or_surge_waits_for() {
    let apps = [stateful_set("db", 3), deployment("single", 1), pod("bare", "node-a").critical()];
    let lab = Lab::crowded(apps.map(brief));
    hold_replacements(&lab);
    let outcome = lab.drain("node-a --node-dies-in 10s").exits(Exit::Done).says("manifest saved");
    assert_drained(&lab);
    assert_eq!(outcome.report().pod("shop/single").action, Action::Surge);
    assert_eq!(lab.history().terminations.len(), 5, "the replacement that had started was undone");
}

#[test]
fn a_long_grace_period_is_shortened_to_fit() {
    let lab = Lab::crowded([stateful_set("db", 1).slow_to_stop()]);
    lab.drain("node-a --node-dies-in 8s").exits(Exit::Done);
    assert!((1..8).contains(&lab.history().terminations[0].grace_seconds));
}

#[test]
fn a_pdb_is_bypassed_only_on_request_and_only_at_the_last_moment() {
    let lab = Lab::crowded([brief(stateful_set("db", 1)), pdb("db").min_available(1)]);
    lab.drain("node-a --node-dies-in 5s").exits(Exit::Incomplete);
    assert_eq!(lab.apps_on("node-a"), ["db"]);
    let started = std::time::Instant::now();
    lab.drain("node-a --node-dies-in 10s --disable-eviction").exits(Exit::Done);
    assert!((lab.history().terminations[0].at - started).as_secs() >= 4);
}

#[test]
fn a_pod_whose_surge_is_refused_is_still_told_to_stop() {
    let lab = Lab::crowded([brief(deployment("single", 1))]);
    let _guard = lab.webhook("UPDATE", "pods", |_| Some((403, "pods must not be changed")));
    lab.drain("node-a --node-dies-in 10s").exits(Exit::Done);
    assert_drained(&lab);
}

//! Every flag of `kubectl drain` keeps its meaning.

use lab::*;

use crate::support::*;

#[test]
fn the_consent_flags_allow_their_codes_and_take_true_or_false() {
    let lab = Lab::crowded([
        pod("bare", "node-a"),
        deployment("data", 1).empty_dir("/data").empty_dir("/tmp"),
        daemon_set("agent"),
    ]);
    let blocked = |flags| blocked_apps(&lab.plan("node-a").args(flags).exits(Exit::Blocked));
    assert_eq!(blocked("--force"), ["data"]);
    assert_eq!(blocked("--force=false --delete-emptydir-data=true"), ["bare"]);
    assert_eq!(blocked("--delete-local-data"), ["bare"]);
    let flags = "--force=true --delete-emptydir-data --ignore-daemonsets=false --chunk-size=1 --dry-run=none";
    lab.drain("node-a --grace-period -1 --timeout=1m30s").args(flags).exits(Exit::Done);
    assert_eq!(lab.apps_on("node-a"), ["agent"]);
}

#[test]
fn a_grace_period_of_zero_is_never_a_force_deletion() {
    let lab = Lab::crowded([stateful_set("evicted", 1).slow_to_stop(), stateful_set("deleted", 1).slow_to_stop()]);
    lab.drain("node-a --grace-period=0 --pod-selector app=evicted").exits(Exit::Done);
    lab.drain("node-a --grace-period=0 --disable-eviction").exits(Exit::Done);
    let periods: Vec<_> = lab.history().terminations.iter().map(|termination| termination.grace_seconds).collect();
    assert_eq!(periods, [1, 1]);
}

#[test]
fn disabling_eviction_bypasses_pdbs() {
    let lab = Lab::crowded([
        stateful_set("db", 2),
        pdb("db").max_unavailable(0),
        pdb("again").selecting("db").max_unavailable(0),
    ]);
    lab.drain("node-a --disable-eviction").exits(Exit::Done);
    assert_drained(&lab);
    assert_eq!(lab.evictions().len(), 0);
    assert_no_outage(&lab);
}

#[test]
fn pods_outside_the_selector_are_left_unjudged() {
    let lab = Lab::crowded([deployment("web", 2), pod("bare", "node-a"), pdb("bare").min_available(1)]);
    let report = lab.drain("node-a --pod-selector 'app notin (bare)'").exits(Exit::Done).report();
    assert_eq!(report.pod("shop/bare").action, Action::Leave);
    assert!(!report.findings.iter().any(|finding| finding.mentions("shop/bare")));
    assert_eq!(lab.apps_on("node-a"), ["bare"]);
}

//! Which nodes a command line means.

use lab::*;

use crate::support::*;

#[test]
fn a_node_is_found_by_name_address_or_label() {
    let external = json!({"status": {"addresses": [{"type": "ExternalIP", "address": "203.0.113.5"}]}});
    let lab = Lab::with([
        node("node-a").internal_ip("198.51.100.1").with(external).labelled("pool", "old"),
        node("node-b").internal_ip("2001:db8::1"),
    ]);
    for target in ["node-a", "node/node-a", "198.51.100.1", "203.0.113.5", "-l 'pool in (old)'", "node-a node/node-a"] {
        assert_eq!(lab.plan(target).exits(Exit::Done).report().node_names(), ["node-a"], "for {target}");
    }
    assert_eq!(lab.plan("2001:db8::1").exits(Exit::Done).report().node_names(), ["node-b"]);
}

#[test]
fn a_name_wins_over_an_address_and_no_name_is_reserved() {
    let lab = Lab::with([node("198.51.100.1"), node("other").internal_ip("198.51.100.1"), node("plan"), node("help")]);
    for name in ["198.51.100.1", "plan", "help"] {
        assert_eq!(lab.plan(name).exits(Exit::Done).report().node_names(), [name]);
    }
}

#[test]
fn one_unknown_target_stops_everything_and_suggests_a_name() {
    let lab = web();
    let outcome = lab.drain("node-a nodeb").exits(Exit::Error).says("node-b");
    assert_eq!(outcome.report().verdict, Verdict::Error);
    assert_untouched(&lab);
    lab.drain("node-a absent --ignore-not-found").exits(Exit::Done);
    assert_drained(&lab);
}

#[test]
fn nothing_ever_means_all_nodes() {
    let lab = web();
    for nothing in ["", "''", "' '", "-l ''", "-- true"] {
        lab.drain(nothing).exits(Exit::Usage);
    }
    lab.drain("-l pool=absent").exits(Exit::Error);
    assert_eq!(lab.writes().len(), 0);
}

#[test]
fn a_mistaken_command_line_is_a_usage_error_and_sends_nothing() {
    let lab = web();
    for mistake in [
        "--allow no-such-code",
        "--deny no-such-code",
        "--timeout 5",
        "--timeout ''",
        "--timeout=-1s",
        "--verify --restore",
        "--max-unavailable 0",
        "--pod-selector 'app in ('",
        "--from-file dump.json",
    ] {
        assert_eq!(lab.drain("node-a").args(mistake).exits(Exit::Usage).stdout, "", "for {mistake}");
    }
    assert_eq!(lab.requests().len(), 0);
}

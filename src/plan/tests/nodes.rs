use super::*;
use crate::fixtures::{UNREACHABLE, drained};
use crate::plan::targets::{Choice, Targets};
use crate::plan::turns::Limit;
use crate::snapshot::Store;
use crate::stored::PodRecord;

fn at(kind: &str, address: &str, ready: &str) -> String {
    format!(
        "status: {{addresses: [{{type: {kind}, address: '{address}'}}], conditions: [{{type: Ready, status: '{ready}'}}]}}"
    )
}

#[test]
fn twins_are_named_and_the_stale_one_is_no_destination() {
    let ip = |ready| at("InternalIP", "198.51.100.7", ready);
    let cluster = Cluster::of("b").node("a", &ip("True")).node("old", &ip("Unknown"));
    assert_eq!(cluster.finds(""), "!duplicate-ip");
    cluster.says("", "old looks stale");
    let one_machine = Cluster::of("a").node("x", &ip("True")).node("y", &ip("True")).deployment("web", "aa", BIG);
    assert_eq!(one_machine.finds("").matches("!no-capacity").count(), 1);
    let nat = at("ExternalIP", "203.0.113.1", "True");
    assert_eq!(Cluster::of("").node("a", &nat).node("b", &nat).finds(""), "duplicate-ip");
}

#[test]
fn a_silent_node_blocks_only_while_it_has_pods_to_stop() {
    let node = |ready| Cluster::of("b").node("a", &at("InternalIP", "", ready));
    assert_eq!(node("Unknown").deployment("web", "ab", "").finds(""), "!node-unreachable");
    assert_eq!(node("False").deployment("web", "ab", "").finds(""), "");
    assert_eq!(node("Unknown").finds(""), "");
}

#[test]
fn the_control_plane_keeps_its_majority() {
    let role = "metadata: {labels: {node-role.kubernetes.io/control-plane: ''}}";
    let plane = |c: &str| Cluster::of("").node("a", role).node("b", role).node("c", &format!("{role}, {c}"));
    assert_eq!(plane("").finds(""), "control-plane-node");
    assert_eq!(plane("").finds("b"), "!control-plane-node !control-plane-node");
    assert_eq!(plane("spec: {unschedulable: true}").finds(""), "!control-plane-node");
    assert_eq!(Cluster::of("b").node("a", role).finds(""), "control-plane-node");
}

#[test]
fn etcd_nodes_have_their_own_quorum_and_one_api_server_is_left() {
    let role = |name| format!("metadata: {{labels: {{node-role.kubernetes.io/{name}: ''}}}}");
    let with = |cluster: Cluster, (names, role): (&str, String)| {
        names.chars().fold(cluster, |it, name| it.node(&name.to_string(), &role))
    };
    let etcd_first = [("abc", role("etcd")), ("de", role("control-plane"))].into_iter().fold(Cluster::of(""), with);
    assert_eq!(["", "b", "d"].map(|others| etcd_first.finds(others).contains('!')), [false, true, false]);
    assert_eq!(etcd_first.finds("d e").matches('!').count(), 2);
}

#[test]
fn a_record_from_a_later_release_is_not_overwritten() {
    let node = |cordon| {
        format!(
            "metadata: {{annotations: {{safe-drain/record: '{{\"version\":9}}'}}}}, spec: {{unschedulable: {cordon}}}"
        )
    };
    assert_eq!(Cluster::of("").node("a", &node(true)).finds(""), "!unreadable-record");
    assert_eq!(Cluster::of("").node("a", &node(false)).finds(""), "");
}

#[test]
fn a_later_cordon_by_somebody_else_does_not_revive_a_record() {
    let with_fields = |ours: &str| {
        let record = crate::stored::Stored::encode(&Record::default());
        let metadata = format!(
            "annotations: {{safe-drain/record: '{record}'}}, managedFields: [{{manager: safe-drain, fieldsV1: {ours}}}]"
        );
        Cluster::of("").node("a", &format!("metadata: {{{metadata}}}, spec: {{unschedulable: true}}")).plan("").nodes[0]
            .record
            .is_some()
    };
    assert_eq!(["{'f:spec': {'f:unschedulable': {}}}", "{'f:metadata': {}}"].map(with_fields), [true, false]);
}

#[test]
fn a_failed_roll_is_not_blocked_by_the_node_that_it_left_out() {
    let record = crate::stored::Stored::encode(&Record::default());
    let out = format!("metadata: {{annotations: {{safe-drain/record: '{record}'}}}}, spec: {{unschedulable: true}}");
    let cluster = Cluster::of("b").node("a", &out).deployment("web", "bb", "");
    let inputs = Inputs { snapshot: &cluster.0, settings: &Settings::default(), access: None, now: noon() };
    let identity = roll::Identity { hash: "", start: roll::Start::ByCommand, by: Some("") };
    let is_blocked = |targets: &[Str]| roll::plan(inputs, targets, &Default::default(), identity).unwrap().is_blocked();
    assert!(!is_blocked(&["b".into(), "a".into()]));
    assert!(is_blocked(&["b".into()]));
}

#[test]
fn what_could_not_be_read_is_never_taken_for_none() {
    let mut cluster = Cluster::of("ab").deployment("web", "ab", "");
    cluster.0.pdbs = Store::default();
    cluster.0.replica_sets = Store::default();
    assert_eq!(cluster.finds(""), "unchecked");
    cluster.says("", "poddisruptionbudgets, replicasets");
}

#[test]
fn a_name_wins_over_an_address() {
    let cluster =
        Cluster::of("a").node("b", &at("Hostname", "a", "True")).node("c", &at("InternalIP", "2001:db8::1", "True"));
    let resolve = |word: &str| {
        Targets { choice: Choice::Words(vec![word.into()]), ignore_not_found: false }.resolve(&cluster.0.nodes)
    };
    assert_eq!(["a", "node/b", "2001:DB8:0::1"].map(|word| resolve(word).unwrap().nodes.concat()), ["a", "b", "c"]);
    assert!(resolve("node/2001:db8::1").is_err());
}

#[test]
fn a_limit_is_at_least_one_node() {
    assert_eq!(["3", "25%", "1%"].map(|text| text.parse::<Limit>().unwrap().of(10)), [3, 2, 1].map(Some));
    assert!(["0", "0%", "101%", "-1", "x"].iter().all(|text| text.parse::<Limit>().is_err()));
}

#[test]
fn an_empty_silent_node_blocks_while_a_volume_is_attached() {
    let finds = |unreachable_accepted| {
        let record = drained(PodRecord { unreachable_accepted, ..PodRecord::default() });
        Cluster::of("")
            .node("a", &format!("{record}, status: {{volumesAttached: [{{name: disk}}], {UNREACHABLE}}}"))
            .finds("")
    };
    assert_eq!([false, true].map(finds), ["!node-unreachable", ""]);
}

#[test]
fn a_lower_member_on_another_drained_node_stalls_its_set() {
    let cluster =
        Cluster::of("acd").node("b", &drained(PodRecord::default())).workload("StatefulSet", "db", "bacd", "", "");
    cluster.says("", "db-0 is on b, which has been drained");
    assert!(!cluster.finds("b").contains("stalled"));
}

#[test]
fn unread_webhooks_matter_only_for_an_outage_behind_a_service() {
    let finds = |nodes, app: &str| {
        let cluster = Cluster::of("abc").workload("StatefulSet", "db", nodes, "", "");
        let mut cluster = cluster.add(|s| &mut s.services, "db", &format!("spec: {{selector: {{app: {app}}}}}"));
        cluster = cluster.add(|s| &mut s.services, "db-metrics", "spec: {selector: {app: db}}");
        cluster.0.validating_webhooks = Store::default();
        cluster.finds("")
    };
    assert_eq!(
        [finds("a", "db"), finds("a", "web"), finds("abc", "db")],
        ["outage(db-0) unchecked", "outage(db-0)", ""]
    );
}

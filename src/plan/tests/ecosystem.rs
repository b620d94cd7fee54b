//! Operators and their PDBs, in the shapes that their sources give.

use super::*;

fn controlled(kind: &str, labels: &str) -> String {
    let owner = format!("{{apiVersion: example.com/v1, kind: {kind}, name: own, uid: own, controller: true}}");
    format!("metadata: {{labels: {{{labels}}}, ownerReferences: [{owner}]}}")
}

/// One pod `db-N` on each node, under a custom resource.
fn members(nodes: &str, labels: impl Fn(usize) -> &'static str) -> Cluster {
    nodes.chars().enumerate().fold(Cluster::of("abc"), |cluster, (at, node)| {
        cluster.bare(&format!("db-{at}"), node, &controlled("Cluster", &format!("app: db, {}", labels(at))))
    })
}

fn guarding(cluster: Cluster, name: &str, labels: &str, limit: &str) -> Cluster {
    cluster.add(|s| &mut s.pdbs, name, &format!("spec: {{selector: {{matchLabels: {{{labels}}}}}, {limit}}}"))
}

fn about_pdbs(cluster: &Cluster, arguments: &str) -> String {
    cluster.finds(arguments).split(' ').filter(|finding| finding.contains("pdb-")).join(" ")
}

#[test]
fn a_custom_controller_is_trusted_only_while_every_member_is_up() {
    let finds = |nodes, limit| about_pdbs(&members(nodes, |_| "").pdb("db", limit), "");
    assert_eq!(finds("abc", "minAvailable: 3"), "pdb-operator(db-0)");
    assert_eq!(finds("abC", "minAvailable: 2"), "!pdb-blocked(db-0)");
    assert_eq!(finds("ab", "minAvailable: 3"), "!pdb-blocked(db-0)");
    let silent = members("abc", |_| "").node("c", "status: {conditions: [{type: Ready, status: Unknown}]}");
    silent.pdb("db", "minAvailable: 2").says("", "will not open it while a member is down");
}

#[test]
fn owning_the_pdb_or_the_deployment_is_not_enough() {
    let pdb = format!("{}, spec: {{selector: {{}}, maxUnavailable: 0}}", controlled("Serving", ""));
    let cluster = Cluster::of("ab").deployment("web", "ab", "metadata: {labels: {strimzi.io/cluster: events}}");
    assert_eq!(cluster.add(|s| &mut s.pdbs, "web", &pdb).finds(""), "!pdb-blocked(web-0)");
}

#[test]
fn a_primary_needs_a_standby_that_can_be_promoted() {
    const PRIMARY: &str = "cnpg.io/cluster: db, cnpg.io/instanceRole: primary";
    let database = |nodes| {
        let role = |at| if at == 0 { PRIMARY } else { "cnpg.io/cluster: db, cnpg.io/instanceRole: replica" };
        guarding(members(nodes, role), "db-primary", PRIMARY, "minAvailable: 1")
    };
    assert_eq!(about_pdbs(&database("ab"), ""), "pdb-operator(db-0)");
    assert_eq!(about_pdbs(&database("aa"), ""), "pdb-operator(db-0)");
    for cluster in [database("a"), database("aB"), database("ab").node("b", "spec: {unschedulable: true}")] {
        cluster.says("", "no ready standby");
    }
    let standbys = guarding(database("ba"), "db", "cnpg.io/instanceRole: replica", "minAvailable: 1");
    assert_eq!(about_pdbs(&standbys, ""), "!pdb-blocked(db-1)");
}

#[test]
fn zalandos_primary_is_moved_but_not_during_a_critical_operation() {
    let labels =
        "metadata: {labels: {application: spilo, cluster-name: db, spilo-role: master, critical-operation: 'true'}}";
    let finds = |selector| {
        let cluster = Cluster::of("ab").workload("StatefulSet", "db", "ab", "podManagementPolicy: Parallel", labels);
        guarding(cluster, "db", selector, "maxUnavailable: 0").finds("")
    };
    assert_eq!(finds("spilo-role: master"), "pdb-operator(db-0)");
    assert_eq!(finds("critical-operation: 'true'"), "!pdb-blocked(db-0)");
}

/// One Deployment for each daemon, held to its host.
fn daemons(cluster: Cluster, kind: &str, nodes: &str) -> Cluster {
    nodes.chars().enumerate().fold(cluster, |cluster, (at, node)| {
        let pinned = format!("nodeSelector: {{kubernetes.io/hostname: {}}}", node.to_ascii_lowercase());
        let pods = format!("metadata: {{labels: {{app: rook-ceph-{kind}}}}}, spec: {{{pinned}}}");
        cluster.workload("Deployment", &format!("{kind}{at}"), &node.to_string(), "strategy: {type: Recreate}", &pods)
    })
}

fn ceph(osds: &str) -> Cluster {
    daemons(Cluster::of("abc"), "osd", osds).pdb("rook-ceph-osd", "maxUnavailable: 1")
}

#[test]
fn a_healthy_rook_node_can_be_rebooted() {
    let cluster = daemons(daemons(ceph("aaabbcc"), "mon", "abc"), "crashcollector", "abc");
    let cluster = guarding(cluster, "rook-ceph-mon-pdb", "app: rook-ceph-mon", "maxUnavailable: 1");
    assert!(!cluster.plan("-- true").is_blocked(), "{}", cluster.finds("-- true"));
    assert_eq!(about_pdbs(&cluster, "-- true"), "pdb-operator(osd1-0) pdb-operator(osd2-0)");
    assert!(daemons(Cluster::of("abc"), "osd", "abc").plan("-- true").is_blocked(), "no PDB vouches for these");
}

#[test]
fn rook_opens_its_pdb_for_one_node_of_a_healthy_cluster() {
    assert!(about_pdbs(&ceph("aabC"), "-- true").starts_with("!pdb-blocked"));
    ceph("abc").says("b", "one node at a time");
    let host = guarding(
        daemons(Cluster::of("ab"), "osd", "ab"),
        "rook-ceph-osd-host-a",
        "app: rook-ceph-osd",
        "maxUnavailable: 0",
    );
    host.says("-- true", "until Ceph is healthy again");
}

#[test]
fn a_rook_node_that_is_half_drained_can_be_finished() {
    let waiting = "metadata: {labels: {app: rook-ceph-osd}}, status: {phase: Pending, conditions: []}, \
                   spec: {nodeName: '', nodeSelector: {kubernetes.io/hostname: a}}";
    let cluster = || ceph("abc").workload("Deployment", "gone", "a", "", waiting);
    assert_eq!(about_pdbs(&cluster().node("a", "spec: {unschedulable: true}"), "-- true"), "pdb-operator(osd0-0)");
    assert_eq!(about_pdbs(&cluster(), "-- true"), "!pdb-blocked(osd0-0)");
}

#[test]
fn engines_and_virtual_machines_are_not_jobs() {
    let cases = [("longhorn.io/component: instance-manager", false), ("kubevirt.io: virt-launcher", false), ("", true)];
    for (label, is_job) in cases {
        let cluster =
            Cluster::of("ab").bare("it", 'a', &format!("{}, spec: {{restartPolicy: Never}}", controlled("It", label)));
        assert_eq!(cluster.finds("").contains("running-job"), is_job, "{label}");
        assert_eq!(cluster.actions("--wait-for-jobs"), if is_job { "wait" } else { "evict" });
    }
    let backup = "metadata: {labels: {longhorn.io/component: backup}}, spec: {restartPolicy: Never}";
    assert_eq!(Cluster::of("ab").workload("Job", "backup", "a", "", backup).actions("--wait-for-jobs"), "wait");
}

#[test]
fn a_daemon_set_of_another_group_stays() {
    assert_eq!(Cluster::of("ab").bare("agent", 'a', &controlled("DaemonSet", "")).actions(""), "leave");
}

#[test]
fn eviction_responders_are_named() {
    let cluster =
        Cluster::of("ab").deployment("web", "ab", "spec: {evictionResponders: [{name: example.com/migrator}]}");
    assert_eq!(cluster.finds(""), "unchecked(web-0)");
    cluster.says("", "example.com/migrator");
}

#[test]
fn a_volume_that_is_stale_already_is_named() {
    let listing = || Cluster::of("b").node("a", "status: {volumesAttached: [{name: 'kubernetes.io/fc/[old]'}]}");
    assert_eq!(listing().finds(""), "stale-volume");
    listing().says("", "kubernetes.io/fc/[old]");
    let mut partial = listing();
    partial.0.partial = Some("it has one namespace".into());
    assert_eq!(partial.finds(""), "unchecked");
}

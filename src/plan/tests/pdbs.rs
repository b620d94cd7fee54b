use super::*;

fn web(nodes: &str, pdb: &str) -> Cluster {
    Cluster::of("abc").deployment("web", nodes, "").pdb("web", pdb)
}

#[test]
fn percentages_round_up() {
    assert_eq!(web("abc", "minAvailable: 66%").finds(""), "");
    assert_eq!(web("abc", "minAvailable: 67%").finds(""), "!pdb-blocked(web-0)");
    assert_eq!(web("abc", "maxUnavailable: 1%").finds(""), "");
}

#[test]
fn a_status_that_trails_its_pods_raises_no_alarm() {
    let status = |healthy| {
        format!(
            "spec: {{selector: {{}}, minAvailable: 2}}, status: {{currentHealthy: {healthy}, desiredHealthy: 2, expectedPods: 3}}"
        )
    };
    let finds = |nodes, healthy| {
        Cluster::of("abc").deployment("web", nodes, "").add(|s| &mut s.pdbs, "web", &status(healthy)).finds("")
    };
    assert_eq!(finds("abc", 2), "");
    assert_eq!(finds("abC", 2), "!pdb-blocked(web-0)");
}

#[test]
fn an_eviction_that_is_under_way_is_no_blocker() {
    let charged = "spec: {selector: {}, minAvailable: 2}, status: {disruptedPods: {web-1: '2027-01-02T12:00:00Z'}}";
    let finds = |nodes| Cluster::of("abc").deployment("web", nodes, "").add(|s| &mut s.pdbs, "web", charged).finds("");
    assert_eq!(finds("abc"), "");
    assert_eq!(finds("abC"), "!pdb-blocked(web-0)");
}

#[test]
fn a_tight_pdb_takes_rounds() {
    web("aaaaa", "maxUnavailable: 2").says("", "5 pods through in 3 rounds");
}

#[test]
fn an_unready_pod_goes_free_only_as_the_server_lets_it() {
    assert_eq!(web("Abc", "maxUnavailable: 1").finds(""), "");
    assert_eq!(web("ABc", "maxUnavailable: 1").finds(""), "!pdb-blocked(web-0)");
    assert_eq!(web("ABc", "maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow").finds(""), "");
    assert_eq!(web("A", "maxUnavailable: 1").finds(""), "!pdb-blocked(web-0)");
    web("aBc", "maxUnavailable: 1").says("", "2 of 3 healthy, maxUnavailable 1; not ready: web-1");
}

#[test]
fn a_pod_that_fits_nowhere_never_gives_its_pdb_back() {
    let cluster = |nodes| Cluster::of("ab").deployment("web", nodes, BIG).pdb("web", "maxUnavailable: 1");
    assert!(!cluster("aa").finds("").contains("pdb-blocked"));
    assert_eq!(cluster("aaa").finds("").matches("!pdb-blocked").count(), 1);
    cluster("aaa").says("", "use it up permanently");
}

#[test]
fn one_ledger_serves_all_the_nodes() {
    let cluster = Cluster::of("ab").deployment("web", "ab", "").pdb("web", "maxUnavailable: 1");
    assert!(cluster.finds("b").contains("!pdb-blocked"));
}

#[test]
fn a_pod_that_is_left_still_counts() {
    assert_eq!(web("aab", "maxUnavailable: 2").finds("--leave shop/web-*"), "");
    assert_eq!(web("aab", "maxUnavailable: 1").finds("--leave shop/web-*"), "!pdb-blocked(web-1)");
    assert_eq!(web("ab", "maxUnavailable: 0").finds("--leave pdb-blocked"), "!pdb-blocked(web-0)");
}

#[test]
fn an_empty_selector_overlaps_and_a_missing_one_does_not() {
    let with = |spec| web("ab", "maxUnavailable: 1").add(|s| &mut s.pdbs, "other", spec).finds("");
    assert_eq!(with("spec: {selector: {}, minAvailable: 0}"), "!pdb-overlap(web-0)");
    assert_eq!(with("spec: {minAvailable: 9}"), "");
}

#[test]
fn a_stray_job_breaks_a_pdb() {
    let cluster = web("ab", "maxUnavailable: 1").workload("Job", "backup", "c", "", "metadata: {labels: {app: web}}");
    cluster.says("", "also selects backup-0");
}

#[test]
fn surge_opens_a_pdb_that_one_more_pod_would() {
    assert_eq!(web("a", "minAvailable: 1").actions(""), "evict");
    assert_eq!(
        (web("a", "minAvailable: 1").finds("--surge"), web("a", "minAvailable: 1").actions("--surge")),
        ("".into(), "surge".into())
    );
    assert_eq!(web("a", "minAvailable: 2").finds("--surge"), "!pdb-blocked(web-0)");
}

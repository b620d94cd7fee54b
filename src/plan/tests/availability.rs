use super::*;

#[test]
fn only_what_would_go_dark_is_surged() {
    let cluster =
        Cluster::of("ab").deployment("one", "a", "").deployment("pair", "aa", "").deployment("split", "ab", "");
    assert_eq!((cluster.finds("").as_str(), cluster.actions("").as_str()), ("", "surge evict evict evict"));
    assert_eq!(cluster.finds("--no-surge"), "outage(one-0)");
    assert_eq!(cluster.finds("--leave shop/one-*,shop/pair-0 --deny outage"), "!outage(one-0)");
}

#[test]
fn each_refusal_to_surge_is_explained() {
    let one = |spec, pods| Cluster::of("ab").workload("Deployment", "web", "a", spec, pods);
    let by_hash = "{pod-template-hash: h}";
    let claim = "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: disk}}]}";
    let cases = [
        (one("strategy: {type: Recreate}", ""), "Recreate"),
        (one("strategy: {rollingUpdate: {maxSurge: 0%}}", ""), "maxSurge is 0"),
        (one("", claim).add(|s| &mut s.claims, "disk", "spec: {accessModes: [ReadWriteOnce]}"), "claim disk"),
        (one("", "").add(|s| &mut s.services, "s", &format!("spec: {{selector: {by_hash}}}")), "Service s"),
        (
            one("", "").add(
                |s| &mut s.network_policies,
                "n",
                &format!("spec: {{podSelector: {{matchLabels: {by_hash}}}}}"),
            ),
            "NetworkPolicy n",
        ),
        (one("", "spec: {volumes: [{name: v, iscsi: {iqn: x}}]}"), "block volume v"),
        (one("", "spec: {resourceClaims: [{resourceClaimName: gpu}]}"), "ResourceClaim gpu"),
        (one("", "").add(|s| &mut s.quotas, "q", "status: {hard: {pods: 1}, used: {pods: 1}}"), "ResourceQuota"),
        (
            one("", "").add(
                |s| &mut s.replica_sets,
                "next",
                "metadata: {ownerReferences: [{uid: web, controller: true}]}",
            ),
            "rollout",
        ),
    ];
    for (cluster, cause) in cases {
        assert_eq!(cluster.actions("--surge"), "evict", "{cause}");
        cluster.says("", cause);
    }
}

#[test]
fn a_claim_is_shared_only_where_both_copies_can_mount_it() {
    let action = |(modes, read_only): (&str, bool)| {
        let pods = format!(
            "spec: {{volumes: [{{name: v, persistentVolumeClaim: {{claimName: disk, readOnly: {read_only}}}}}]}}"
        );
        Cluster::of("ab")
            .deployment("web", "a", &pods)
            .add(|s| &mut s.claims, "disk", &format!("spec: {{accessModes: [{modes}]}}"))
            .actions("")
    };
    let both = "ReadWriteOnce, ReadOnlyMany";
    assert_eq!([("ReadWriteMany", false), (both, true), (both, false)].map(action), ["surge", "surge", "evict"]);
}

#[test]
fn pods_that_must_run_together_move_together() {
    let pods = together("app: web");
    assert_eq!(Cluster::of("ab").deployment("web", "aa", &pods).finds(""), "outage(web-0) outage(web-1)");
    assert!(Cluster::of("ab").deployment("web", "aa", &pods).plan("").pods.iter().all(|entry| entry.tie.is_some()));
    assert!(
        Cluster::of("ab")
            .deployment("web", "aa", &pods)
            .pdb("web", "maxUnavailable: 1")
            .finds("")
            .contains("!pdb-blocked")
    );
    assert_eq!(Cluster::of("ab").deployment("web", "ab", &pods).finds(""), "");
}

fn together(label: &str) -> String {
    let term = format!("{{topologyKey: kubernetes.io/hostname, labelSelector: {{matchLabels: {{{label}}}}}}}");
    format!("spec: {{affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}}}")
}

#[test]
fn no_node_that_an_autoscaler_adds_is_beside_the_old_pod() {
    for capacity in ["", "spec: {unschedulable: true}"] {
        let patch = format!("metadata: {{labels: {{karpenter.sh/nodepool: main}}}}, {capacity}");
        let cluster = |nodes| Cluster::of("a").node("b", &patch).deployment("web", nodes, &together("app: web"));
        assert_eq!(cluster("a").actions(""), "evict");
        assert!(cluster("aa").plan("").pods.iter().all(|entry| entry.tie.is_some()));
    }
}

#[test]
fn a_pdb_that_spans_a_group_of_workloads_would_stop_it_halfway() {
    let pods = format!("metadata: {{labels: {{group: g}}}}, {}", together("group: g"));
    let group = Cluster::of("ab").deployment("one", "a", &pods).deployment("two", "a", &pods);
    let pdb = "spec: {selector: {matchLabels: {group: g}}, maxUnavailable: 1}";
    assert!(group.add(|s| &mut s.pdbs, "group", pdb).finds("").contains("!pdb-blocked"));
}

#[test]
fn a_roll_does_not_wait_for_a_member_that_the_node_cannot_bring_back() {
    let recovers = |cluster: Cluster| cluster.plan("").workloads.values().any(|plan| plan.recovers_with_the_node);
    assert!(recovers(Cluster::of("ab").deployment("web", "ab", BIG)));
    assert!(!recovers(Cluster::of("abc").workload("StatefulSet", "db", "Bac", "", "")));
}

#[test]
fn a_sick_sibling_holds_the_pace_and_the_plan_says_so() {
    let cluster = Cluster::of("abc").workload("StatefulSet", "db", "abC", "", "");
    assert_eq!(cluster.finds(""), "degraded(db-0)");
    assert!(cluster.plan("--allow degraded").workloads.values().all(|baseline| baseline.is_excused));
}

#[test]
fn an_ordered_set_stalls_behind_a_lower_member() {
    let set = |spec| Cluster::of("abc").workload("StatefulSet", "db", "Bac", spec, "").finds("");
    assert_eq!(set(""), "!statefulset-stalled(db-1) outage(db-1)");
    assert_eq!(set("podManagementPolicy: Parallel"), "degraded(db-1)");
}

#[test]
fn a_lack_of_capacity_blocks_unless_something_will_fix_it() {
    let tight = || Cluster::of("ab").deployment("web", "ab", BIG);
    assert_eq!(tight().finds(""), "!no-capacity(web-0)");
    assert_eq!(tight().finds("-- reboot"), "no-capacity(web-0)");
    assert_eq!(tight().node("b", "metadata: {labels: {karpenter.sh/nodepool: x}}").finds(""), "no-capacity(web-0)");
    assert_eq!(Cluster::of("a").deployment("web", "a", "").finds("-- reboot"), "!no-capacity(web-0) outage(web-0)");
}

#[test]
fn a_pod_that_is_left_frees_its_capacity_for_another() {
    let cluster = Cluster::of("abc").deployment("x", "ac", BIG).deployment("y", "ac", BIG);
    assert_eq!(cluster.finds("").matches("!no-capacity").count(), 1);
    assert_eq!(cluster.finds("--leave shop/x-0"), "");
    assert_eq!(cluster.finds("--leave shop/y-0"), "");
}

#[test]
fn critical_pods_and_webhook_servers_go_last() {
    let cluster = Cluster::of("ab")
        .deployment("dns", "ab", "spec: {priority: 2000000000}")
        .deployment("hook", "ab", "")
        .deployment("web", "ab", "");
    let cluster = cluster.add(|s| &mut s.services, "hook", "spec: {selector: {app: hook}}");
    let cluster = cluster.add(
        |s| &mut s.mutating_webhooks,
        "m",
        "webhooks: [{clientConfig: {service: {namespace: shop, name: hook}}}]",
    );
    assert_eq!(cluster.plan("").pods.iter().map(|entry| entry.rank.stage).collect_vec(), [LAST_STAGE, LAST_STAGE, 0]);
}

#[test]
fn the_last_back_end_of_a_webhook_blocks_only_if_pods_cannot_be_created_without_it() {
    let finds = |policy: &str| {
        let rule = "{apiGroups: [''], operations: [CREATE], resources: [pods]}";
        let hook = format!(
            "webhooks: [{{clientConfig: {{service: {{namespace: shop, name: hook}}}}, failurePolicy: {policy}, rules: [{rule}]}}]"
        );
        let cluster = Cluster::of("ab").workload("StatefulSet", "hook", "a", "", "");
        cluster
            .add(|s| &mut s.services, "hook", "spec: {selector: {app: hook}}")
            .add(|s| &mut s.validating_webhooks, "v", &hook)
            .finds("")
    };
    assert_eq!(["Fail", "Ignore"].map(finds), ["!outage(hook-0)", "outage(hook-0)"]);
}

#[test]
fn a_claim_that_is_being_deleted_blocks_unless_a_pod_elsewhere_keeps_it() {
    let finds = |nodes| {
        let cluster = Cluster::of("ab").deployment(
            "web",
            nodes,
            "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: disk}}]}",
        );
        cluster.add(|s| &mut s.claims, "disk", "metadata: {deletionTimestamp: '2027-01-02T11:00:00Z'}").finds("")
    };
    assert_eq!(["a", "ab"].map(|nodes| finds(nodes).contains("!pvc-deleting")), [true, false]);
}

#[test]
fn a_majority_that_a_stranded_member_puts_at_risk_is_reported() {
    let mut cluster = Cluster::of("abc").workload("StatefulSet", "db", "baa", "podManagementPolicy: Parallel", "");
    let mut member = (**cluster.0.pods.get("shop", "db-2").unwrap()).clone();
    member.spec.volumes = crate::fixtures::object::<crate::snapshot::PodSpec>(
        Default::default(),
        "volumes: [{name: v, persistentVolumeClaim: {claimName: disk}}]",
    )
    .volumes;
    cluster.0.pods.insert(member);
    let only_here = "{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a]}]}";
    let volume = format!(
        "metadata: {{namespace: ''}}, spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: [{only_here}]}}}}}}"
    );
    let cluster =
        cluster.add(|s| &mut s.claims, "disk", "spec: {volumeName: disk}").add(|s| &mut s.volumes, "disk", &volume);
    assert_eq!(cluster.finds(""), "!local-volume(db-2) outage(db-1) outage(db-2)");
}

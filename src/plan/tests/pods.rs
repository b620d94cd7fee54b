use super::*;

fn with_volume(source: &str, path: &str, more: &str) -> Cluster {
    let mount = format!("containers: [{{name: main, volumeMounts: [{{name: v, mountPath: {path}}}]}}]");
    Cluster::of("ab").deployment("web", "ab", &format!("spec: {{volumes: [{{name: v, {source}}}], {mount}}}, {more}"))
}

fn annotated(pair: &str) -> String {
    format!("metadata: {{annotations: {{{pair}}}}}")
}

#[test]
fn scratch_is_told_from_data() {
    assert_eq!(with_volume("emptyDir: {}", "/data", "").finds(""), "!local-storage(web-0)");
    assert_eq!(with_volume("emptyDir: {}", "/tmp/x", "").finds(""), "!local-scratch(web-0)");
    assert_eq!(with_volume("emptyDir: {medium: Memory}", "/data", "").finds(""), "!local-scratch(web-0)");
    assert!(with_volume("ephemeral: {}", "/tmp", "").finds("").contains("!local-storage(web-0)"));
    assert_eq!(with_volume("hostPath: {path: /srv}", "/data", "").finds(""), "host-path(web-0)");
    assert_eq!(with_volume("hostPath: {path: /run/x.sock}", "/x", "").finds(""), "");
}

#[test]
fn a_disposable_volume_is_only_noted() {
    let notes = [
        "cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'",
        "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: 'x, v'",
        r#"sidecar.istio.io/status: '{"volumes":["v"]}'"#,
    ];
    for note in notes {
        let cluster = with_volume("emptyDir: {}", "/data", &annotated(note));
        assert_eq!(cluster.finds(""), ".local-scratch(web-0)");
        assert_eq!(cluster.actions("--leave local-scratch"), "evict");
    }
    let in_a_mesh = annotated(r#"sidecar.istio.io/status: '{"volumes":["istio-envoy"]}'"#);
    assert_eq!(with_volume("emptyDir: {}", "/data", &in_a_mesh).finds(""), "!local-storage(web-0)");
}

#[test]
fn consent_is_as_narrow_as_its_rule() {
    let cluster = Cluster::of("ab").bare("x", 'a', "").bare("y", 'a', "");
    assert_eq!(cluster.finds("--allow unmanaged-pod=shop/x"), "!unmanaged-pod(y) +unmanaged-pod(x)");
    assert_eq!(cluster.finds("--force"), "+unmanaged-pod(x) +unmanaged-pod(y)");
    assert_eq!(cluster.actions("--leave unmanaged-pod=shop/y"), "evict leave");
    assert_eq!(cluster.finds("--pod-selector app=y"), "!unmanaged-pod(y)");
}

#[test]
fn an_owner_that_is_gone_manages_nothing() {
    let owned = |version: &str| {
        format!(
            "metadata: {{ownerReferences: [{{apiVersion: {version}, kind: DaemonSet, name: d, uid: d, controller: true}}]}}"
        )
    };
    assert_eq!(Cluster::of("ab").bare("x", 'a', &owned("apps/v1")).finds(""), "!unmanaged-pod(x)");
    assert_eq!(Cluster::of("ab").bare("x", 'a', &owned("apps.example.com/v1")).actions(""), "leave");
    assert_eq!(Cluster::of("ab").workload("DaemonSet", "d", "a", "", "").actions(""), "leave");
}

#[test]
fn a_finished_pod_never_blocks() {
    let cluster =
        Cluster::of("ab").bare("x", 'A', "status: {phase: Failed}, spec: {volumes: [{name: v, emptyDir: {}}]}");
    assert_eq!((cluster.finds("").as_str(), cluster.actions("").as_str()), ("", "evict"));
}

#[test]
fn a_pod_is_stuck_a_minute_after_its_grace_period() {
    let due = |time: &str, more: &str| {
        Cluster::of("ab").bare(
            "x",
            'a',
            &format!("metadata: {{deletionTimestamp: '2027-01-02T{time}Z', finalizers: [a/b]}}, {more}"),
        )
    };
    assert_eq!(due("11:59:10", "").finds(""), "");
    assert_eq!(due("11:58:00", "").finds(""), "!stuck-terminating(x)");
    assert_eq!(due("11:58:00", "status: {phase: Failed}").finds(""), "stuck-terminating(x)");
    assert_eq!(due("11:58:00", "").finds("--skip-wait-for-delete-timeout 100"), "");
}

#[test]
fn a_protection_can_run_out() {
    let protected = |value: &str| {
        let pods = format!(
            "{}, status: {{startTime: '2027-01-02T11:00:00Z'}}",
            annotated(&format!("karpenter.sh/do-not-disrupt: '{value}'"))
        );
        Cluster::of("ab").deployment("web", "ab", &pods).finds("") == "!do-not-disrupt(web-0)"
    };
    assert_eq!(["true", "2h", "30m", "false", ""].map(protected), [true, true, false, false, false]);
}

#[test]
fn a_job_blocks_only_where_it_would_fail_permanently() {
    let job = |nodes, spec: &str| Cluster::of("ab").workload("Job", "j", nodes, spec, "");
    let on_disruption = |action| {
        format!("podFailurePolicy: {{rules: [{{action: {action}, onPodConditions: [{{type: DisruptionTarget}}]}}]}}")
    };
    assert_eq!(job("a", "backoffLimit: 1").finds(""), "running-job(j-0)");
    assert_eq!(job("aa", "backoffLimit: 1").finds(""), "!running-job(j-0) !running-job(j-1)");
    assert_eq!(job("a", &on_disruption("FailJob")).finds(""), "!running-job(j-0)");
    let forgiving = job("a", &format!("backoffLimit: 0, {}", on_disruption("Ignore")));
    assert_eq!(forgiving.finds(""), "running-job(j-0)");
    assert_eq!(forgiving.finds("--disable-eviction"), "!running-job(j-0)");
    assert_eq!(job("a", "backoffLimit: 0").finds("--wait-for-jobs"), "");
}

#[test]
fn cluster_api_labels_are_read_in_any_case() {
    let labelled = |value: &str| {
        Cluster::of("ab").bare("x", 'a', &format!("metadata: {{labels: {{cluster.x-k8s.io/drain: {value}}}}}"))
    };
    assert_eq!(
        ["Skip", "WAIT-completed", "other"].map(|value| labelled(value).actions("")),
        ["leave", "wait", "evict"]
    );
}

#[test]
fn a_finished_pod_that_lingers_does_not_block() {
    let pod = "metadata: {deletionTimestamp: '2027-01-02T11:00:00Z'}, status: {phase: Succeeded}";
    assert_eq!(Cluster::of("ab").bare("x", 'a', pod).finds(""), "stuck-terminating(x)");
}

#[test]
fn a_block_device_is_not_surged() {
    let surges = |source: &str, mode: &str| {
        let claim = format!("spec: {{accessModes: [ReadWriteMany], volumeMode: {mode}}}");
        let cluster = Cluster::of("ab").deployment("web", "a", &format!("spec: {{volumes: [{{name: v, {source}}}]}}"));
        cluster.add(|s| &mut s.claims, "disk", &claim).actions("") == "surge"
    };
    assert_eq!(
        ["Filesystem", "Block"].map(|mode| surges("persistentVolumeClaim: {claimName: disk}", mode)),
        [true, false]
    );
    let paths = ["/dev/sdb", "/dev", "/disk, type: BlockDevice", "/dev/shm/x", "/dev/null", "/devices"];
    assert_eq!(
        paths.map(|path| surges(&format!("hostPath: {{path: {path}}}"), "Block")),
        [false, false, false, true, true, true]
    );
}

#[test]
fn the_probe_of_a_mesh_proxy_counts_only_where_it_is_the_application() {
    let finds = |others: &str| {
        let pods = format!("spec: {{containers: [{{name: istio-proxy, readinessProbe: {{}}}}, {others}]}}");
        Cluster::of("ab")
            .deployment("web", "a", &pods)
            .add(|s| &mut s.services, "web", "spec: {selector: {app: web}}")
            .finds("")
            .contains("drops-requests")
    };
    assert_eq!(["{name: main}", "{name: main, readinessProbe: {}}", ""].map(finds), [true, false, false]);
}

#[test]
fn a_job_is_judged_by_both_signals_and_by_its_index() {
    let blocks = |spec: &str, pods: &str| Cluster::of("ab").workload("Job", "j", "a", spec, pods).plan("").is_blocked();
    let ignoring = |codes: &str| {
        let rule = format!("{{action: Ignore, onExitCodes: {{operator: In, values: [{codes}]}}}}");
        blocks(&format!("backoffLimit: 0, podFailurePolicy: {{rules: [{rule}]}}"), "")
    };
    assert_eq!(["137", "143", "137, 143"].map(ignoring), [true, true, false]);
    let after = |failures: u32| {
        blocks(
            "backoffLimitPerIndex: 2",
            &annotated(&format!("batch.kubernetes.io/job-index-failure-count: '{failures}'")),
        )
    };
    assert_eq!([1, 2].map(after), [false, true]);
}

#[test]
fn a_higher_ordinal_is_in_no_later_stage() {
    let mut cluster = Cluster::of("ab").workload("StatefulSet", "db", "aa", "", "");
    let mut critical = Pod::clone(cluster.0.pods.get("shop", "db-1").unwrap());
    critical.spec.priority_class_name = "system-cluster-critical".into();
    cluster.0.pods.insert(critical);
    assert_eq!(cluster.plan("").pods.iter().map(|entry| entry.rank.stage).collect_vec(), [0, 0]);
}

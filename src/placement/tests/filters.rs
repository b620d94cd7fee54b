use super::*;

fn two_nodes() -> World {
    World::new("ab", "12")
}

#[test]
fn a_request_is_the_peak_of_the_pods_life() {
    let init = |name, cpu, policy| {
        format!("{{name: {name}, restartPolicy: '{policy}', resources: {{limits: {{cpu: {cpu}}}}}}}")
    };
    let (sidecar, setup) = (init("proxy", 2, "Always"), init("setup", 3, ""));
    let cases = [
        (cpu("4"), "b"),
        (cpu("4001m"), "-"),
        (format!("{}, overhead: {{cpu: 1m}}", cpu("4")), "-"),
        (format!("{}, initContainers: [{setup}, {sidecar}]", cpu("2")), "b"),
        (format!("{}, initContainers: [{sidecar}, {setup}]", cpu("1")), "-"),
        (format!("{}, initContainers: [{sidecar}]", cpu("3")), "-"),
        (format!("{}, resources: {{requests: {{cpu: 5}}}}", cpu("1")), "-"),
        (format!("{}, resources: {{limits: {{cpu: 5}}}}", cpu("1")), "b"),
        ("resources: {limits: {cpu: 5}}".into(), "-"),
    ];
    for (spec, expected) in cases {
        assert_eq!(two_nodes().pod("web", "a", &spec).outcome(), expected, "{spec}");
    }
}

#[test]
fn other_pods_hold_capacity_as_the_scheduler_counts_it() {
    let resized = |reason| {
        let held = "containerStatuses: [{name: main, allocatedResources: {cpu: 1}}]";
        format!("status: {{{held}, conditions: [{{type: PodResizePending, reason: {reason}}}]}}")
    };
    let cases = [
        ("b", "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}".to_owned(), "-"),
        ("b", "status: {phase: Failed}".into(), "b"),
        ("b", resized("Deferred"), "-"),
        ("b", resized("Infeasible"), "b"),
        ("", "status: {phase: Pending}".into(), "-"),
        ("", "status: {phase: Pending, nominatedNodeName: b}".into(), "-"),
    ];
    for (node, patch, expected) in cases {
        let world = two_nodes().pod_with("other", node, &format!("{patch}, spec: {{{}}}", cpu("4")));
        assert_eq!(world.pod("web", "a", &cpu("1")).outcome(), expected, "{patch}");
    }
}

#[test]
fn nodes_are_counted_by_their_first_refusal() {
    let wants = "containers: [{resources: {requests: {cpu: 5, example.com/gpu: 1}}}]";
    let world = World::new("ab", "11")
        .node("c", "spec: {taints: [{key: gpu, value: big, effect: NoExecute}]}")
        .node("d", "status: {conditions: [{type: Ready, status: Unknown}]}")
        .node("e", "status: {allocatable: {pods: 0, example.com/gpu: 1}}");
    assert_eq!(
        world.pod("web", "a", wants).reasons(),
        "0/5 nodes fit: 2 Insufficient cpu, 1 Insufficient example.com/gpu, 1 Too many pods, \
         1 node(s) had untolerated taint {gpu: big}, 1 node(s) were not ready, 1 node(s) were unschedulable"
    );
}

#[test]
fn host_ports_clash_by_protocol_and_address() {
    let port = |port: &str| format!("containers: [{{ports: [{{{port}}}]}}]");
    let cases = [
        (port("hostPort: 80"), "-"),
        (port("hostPort: 80, protocol: UDP"), "b"),
        (port("hostPort: 80, hostIP: 192.0.2.2"), "b"),
        (port("containerPort: 80"), "b"),
        (format!("hostNetwork: true, {}", port("containerPort: 80")), "-"),
    ];
    for (spec, expected) in cases {
        let world = two_nodes().pod("other", "b", &port("hostPort: 80, hostIP: 192.0.2.1"));
        assert_eq!(world.pod("web", "a", &spec).outcome(), expected, "{spec}");
    }
}

#[test]
fn a_pod_that_tolerates_the_cordon_returns_only_as_a_last_resort() {
    let spec = format!("tolerations: [{{operator: Exists}}], {}", cpu("3"));
    let world = two_nodes().pod("web1", "a", &spec).pod("web2", "a", &spec);
    assert_eq!(world.outcome(), "ba");
    assert_eq!(may_return(&world.0, world.incoming_pods()[0]), Some(ReturnCause::ToleratesCordon));
}

#[test]
fn anti_affinity_binds_both_ways_and_keeps_to_its_namespaces() {
    let guarded = |patch: &str| World::new("abc", "122").pod_with("guard", "b", patch).pod("web", "a", "");
    let guard = |namespace, more| {
        format!("metadata: {{namespace: {namespace}}}, spec: {{{}}}", term("podAntiAffinity", "web", "zone", more))
    };
    assert_eq!(guarded(&guard("shop", "")).outcome(), "-");
    assert_eq!(guarded(&guard("bank", "")).outcome(), "b");
    assert_eq!(guarded(&guard("bank", "namespaceSelector: {}")).outcome(), "-");
    let by_label = || guarded(&guard("bank", "namespaceSelector: {matchLabels: {team: red}}"));
    assert_eq!(by_label().outcome(), "?");
    assert_eq!(by_label().add(|s| &mut s.namespaces, "metadata: {name: shop, labels: {team: red}}").outcome(), "-");
    assert_eq!(guarded("").pod("web", "a", &term("podAntiAffinity", "guard", "host", "")).outcome(), "c");
}

#[test]
fn the_original_can_be_in_the_way_of_a_surge() {
    for (key, beside_original) in [("zone", false), ("host", true)] {
        let world = World::new("ab", "11").pod("web", "a", &term("podAntiAffinity", "web", key, ""));
        assert_eq!(world.place(), [Placement::Fits { node: "b".into(), beside_original }]);
    }
}

#[test]
fn an_emptied_zone_counts_for_spread_unless_a_policy_drops_it() {
    let cases = [("", "-"), ("nodeTaintsPolicy: Honor", "b"), ("nodeTaintsPolicy: Honor, minDomains: 2", "-")];
    for (policy, expected) in cases {
        let world = two_nodes().pod("web1", "a", &spread("web", policy)).pod("web2", "b", "");
        assert_eq!(world.outcome(), expected, "{policy}");
    }
    let leaving = two_nodes().pod_with("web2", "b", "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}");
    assert_eq!(leaving.pod("web1", "a", &spread("web", "")).outcome(), "b");
}

#[test]
fn volumes_limit_where_a_pod_can_go() {
    let only = |key, value| {
        let rule = format!("{{key: {key}, operator: In, values: [{value}]}}");
        format!("nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{rule}]}}]}}}}")
    };
    assert_eq!(World::new("abc", "121").disk("db", "a", &only("zone", "z1")).outcome(), "c");
    for (volume, is_local) in [(only("zone", "z1"), false), (only("host", "a"), true), ("hostPath: {}".into(), true)] {
        let world = two_nodes().disk("db", "a", &volume);
        assert_eq!(local_claims(&world.0, world.incoming_pods()[0]).len(), usize::from(is_local), "{volume}");
    }
    let csi = |handle| format!("csi: {{driver: disks, volumeHandle: {handle}}}");
    let limit = "metadata: {name: b}, spec: {drivers: [{name: disks, allocatable: {count: 2}}]}";
    let world = two_nodes().add(|s| &mut s.csi_nodes, limit).disk("old", "b", &csi("x"));
    assert_eq!(world.disk("db1", "a", &csi("y")).disk("db2", "a", &csi("z")).outcome(), "b-");
}

#[test]
fn what_is_not_modelled_is_said_unless_the_answer_is_certain() {
    let claim = "volumes: [{name: data, persistentVolumeClaim: {claimName: lost}}]";
    for spec in ["resourceClaims: [{}]", "schedulingGates: [{}]", claim] {
        assert_eq!(two_nodes().pod("web", "a", spec).outcome(), "?", "{spec}");
        assert_eq!(two_nodes().pod("web", "a", &format!("{spec}, {}", cpu("5"))).outcome(), "-", "{spec}");
    }
    assert_eq!(two_nodes().pod("web", "a", &format!("schedulerName: batch, {}", cpu("5"))).outcome(), "?");
}

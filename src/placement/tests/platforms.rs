//! Managed clusters, and Kubernetes after 1.34.

use super::*;

fn full() -> World {
    World::new("ab", "11").pod("old", "b", &cpu("4"))
}

#[test]
fn the_bin_packing_scheduler_of_gke_has_the_default_filters() {
    let spec = format!("schedulerName: gke.io/optimize-utilization-scheduler, {}", cpu("1"));
    assert_eq!(full().pod("web", "a", &spec).outcome(), "-");
    assert_eq!(World::new("ab", "11").pod("web", "a", &spec).outcome(), "b");
}

#[test]
fn the_autoscaler_of_openshift_is_known_by_its_pod_template() {
    let outcome = |name: &str, label: &str| {
        let template = format!("template: {{metadata: {{labels: {{k8s-app: {label}}}}}}}");
        let deployment = format!("metadata: {{name: {name}}}, spec: {{{template}}}");
        full().add(|s| &mut s.deployments, &deployment).pod("web", "a", &cpu("1")).outcome()
    };
    assert_eq!(outcome("cluster-autoscaler-default", "cluster-autoscaler"), "+");
    // Every OpenShift cluster runs this one, whether it scales or not.
    assert_eq!(outcome("cluster-autoscaler-operator", "cluster-autoscaler-operator"), "-");
}

#[test]
fn a_new_node_has_no_taint_of_a_passing_state() {
    for (taint, expected) in [("karpenter.sh/disrupted", "+"), ("ToBeDeletedByClusterAutoscaler", "+"), ("gpu", "-")] {
        let patch = format!(
            "metadata: {{labels: {{karpenter.sh/nodepool: main}}}}, spec: {{taints: [{{key: {taint}, effect: NoSchedule}}]}}"
        );
        assert_eq!(World::new("a", "1").node("b", &patch).pod("web", "a", "").outcome(), expected, "{taint}");
    }
}

#[test]
fn a_gang_is_not_modelled() {
    for field in ["schedulingGroup: {podGroupName: gang}", "workloadRef: {name: gang}"] {
        assert_eq!(World::new("ab", "11").pod("web", "a", field).outcome(), "?");
    }
}

#[test]
fn a_pod_needs_a_node_that_declares_its_features() {
    let cases = [
        (
            "containers: [{restartPolicyRules: [{action: RestartAllContainers}]}]",
            "RestartAllContainersOnContainerExits",
        ),
        ("hostNetwork: true, hostUsers: false", "UserNamespacesHostNetworkSupport"),
        ("initContainers: [{volumeMounts: [{bindMountOptions: [noexec]}]}]", "VolumeBindMountOptions"),
    ];
    for (spec, feature) in cases {
        let declares = format!("status: {{declaredFeatures: [{feature}]}}");
        let world = || World::new("b", "1").node("a", &declares).pod("web", "a", spec);
        assert!(world().reasons().contains("1 node(s) didn't match Pod's required features"), "{spec}");
        assert_eq!(world().node("c", &declares).outcome(), "c", "{spec}");
        assert_eq!(World::new("ab", "11").pod("web", "a", spec).outcome(), "b", "{spec}");
    }
}

#[test]
fn a_resource_that_a_device_class_serves_is_left_open() {
    let wants = |name: &str, cpu, status: &str, world: World| {
        let spec = format!("containers: [{{resources: {{limits: {{cpu: {cpu}, {name}: 1}}}}}}]");
        world.pod_with("web", "a", &format!("spec: {{{spec}}}, status: {{phase: Running, {status}}}")).outcome()
    };
    let (plain, gpu) = (|| World::new("ab", "11"), "example.com/gpu");
    let with_plugin = || plain().node("a", "status: {allocatable: {example.com/gpu: 1}}");
    let claimed = "extendedResourceClaimStatus: {requestMappings: [{resourceName: example.com/gpu}]}";
    assert_eq!(wants(gpu, 1, "", plain()), "?");
    assert_eq!(wants(gpu, 5, "", plain()), "-");
    assert_eq!(wants(gpu, 1, "", with_plugin()), "-");
    assert_eq!(wants(gpu, 1, claimed, with_plugin()), "?");
    assert_eq!(wants("deviceclass.resource.kubernetes.io/gpu", 1, "", plain()), "?");
}

#[test]
fn a_pod_that_is_resized_as_a_whole_holds_its_largest_size() {
    let beside = |spec: &str, status: &str| {
        let world = World::new("ab", "11").pod_with("old", "b", &format!("spec: {{{spec}}}, status: {{{status}}}"));
        world.pod("web", "a", &cpu("2")).outcome()
    };
    let whole = "resources: {requests: {cpu: 1}}";
    assert_eq!(beside(whole, ""), "b");
    assert_eq!(beside(whole, "allocatedResources: {cpu: 3}"), "-");
    assert_eq!(beside(whole, "resources: {requests: {cpu: 3}}"), "-");
    assert_eq!(beside(&cpu("1"), "allocatedResources: {cpu: 3}"), "b");
}

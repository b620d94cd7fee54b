use super::*;

const OWNED: &str = "ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: u, controller: true}]";

/// A StatefulSet whose next revision is `next`, and a member of revision `r1`.
fn member(next: &str, set: &str, template: &str, live: &str) -> World {
    let spec = format!("spec: {{template: {{spec: {{{template}}}}}, {set}}}, status: {{updateRevision: {next}}}");
    let metadata = format!("metadata: {{labels: {{controller-revision-hash: r1}}, {OWNED}}}");
    World::new("ab", "12")
        .add(|s| &mut s.stateful_sets, &format!("metadata: {{name: db, namespace: shop, uid: u}}, {spec}"))
        .pod_with("db-0", "a", &format!("{metadata}, spec: {{{live}}}"))
}

#[test]
fn what_admission_added_is_added_again() {
    let sidecar = "containers: [{name: main}, {name: proxy, resources: {requests: {cpu: 5}}}]";
    for live in [&cpu("5"), sidecar, "overhead: {cpu: 5}", "nodeSelector: {zone: z1}"] {
        assert_eq!(member("r1", "", "containers: [{name: main}]", live).outcome(), "-", "{live}");
    }
}

#[test]
fn an_edited_template_wins_unless_a_partition_holds_the_member_back() {
    let live = format!("nodeSelector: {{zone: z1}}, {}", cpu("5"));
    assert_eq!(member("r2", "", &cpu("1"), &live).outcome(), "b");
    assert_eq!(member("r2", "", &cpu("5"), &cpu("1")).outcome(), "-");
    assert_eq!(member("r2", "updateStrategy: {rollingUpdate: {partition: 1}}", &cpu("5"), &cpu("1")).outcome(), "b");
}

#[test]
fn a_pod_comes_back_at_its_new_size_only_if_a_vertical_autoscaler_grew_it() {
    for (annotation, expected) in [("vpaInPlaceUpdated", "-"), ("vpaUpdates", "-"), ("other", "b")] {
        let grown = format!("metadata: {{annotations: {{{annotation}: 'true'}}, {OWNED}}}, spec: {{{}}}", cpu("5"));
        assert_eq!(member("r1", "", &cpu("1"), "").pod_with("db-0", "a", &grown).outcome(), expected, "{annotation}");
    }
}

#[test]
fn a_member_keeps_its_claim() {
    let live = "volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]";
    let world = member("r2", "", &cpu("1"), live);
    assert_eq!(world.place(), [Placement::Unmodelled("its claim data-db-0 is unknown (not in the input)".into())]);
}

#[test]
fn only_a_template_can_name_the_node() {
    let pinned = member("r1", "", &format!("nodeName: a, {}", cpu("1")), "");
    assert_eq!(pinned.outcome(), "a");
    assert_eq!(may_return(&pinned.0, pinned.incoming_pods()[0]), Some(ReturnCause::NamesNode));
    let free = member("r1", "", &cpu("1"), "");
    assert_eq!(may_return(&free.0, free.incoming_pods()[0]), None);
}

#[test]
fn a_quota_counts_within_its_scopes() {
    let full = |spec: &str, resource: &str| {
        let status = format!("status: {{hard: {{{resource}: 2}}, used: {{{resource}: 2}}}}");
        let quota = format!("metadata: {{name: cap, namespace: shop}}, spec: {{{spec}}}, {status}");
        let world = World::new("a", "1").pod("web", "a", &cpu("500m")).add(|s| &mut s.quotas, &quota);
        full_quota(&world.0, world.incoming_pods()[0], &[])
    };
    let expected = "ResourceQuota shop/cap has used 2 of 2 requests.cpu, and another pod needs 500m";
    assert_eq!(full("scopes: [NotTerminating]", "requests.cpu").as_deref(), Some(expected));
    assert!(full("", "count/pods").is_some());
    assert_eq!(full("", "requests.storage"), None);
    assert_eq!(full("scopes: [BestEffort]", "pods"), None);
    let high = "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}";
    assert_eq!(full(high, "pods"), None);
}

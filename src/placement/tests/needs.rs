use super::*;
use crate::snapshot::{Coverage, Kind};

#[test]
fn an_uncovered_node_is_asked_for_rather_than_chosen() {
    let mut world = World::new("abcd", "1112").pod("old", "b", &cpu("3"));
    world = world.pod("big", "a", &format!("nodeSelector: {{zone: z1}}, {}", cpu("2"))).pod("small", "a", &cpu("1"));
    world.0.coverage = Coverage::Nodes(["a".into(), "b".into()].into());
    let small = Placement::Fits { node: "b".into(), beside_original: true };
    assert_eq!(world.place(), [Placement::NeedsPodsOf(vec!["c".into()]), small]);
}

#[test]
fn a_partial_read_includes_the_pods_that_reach_beyond_their_node() {
    let guard = |name: &str, key| {
        let template = format!("template: {{spec: {{{}}}}}", term("podAntiAffinity", "web", key, ""));
        let selector = format!("selector: {{matchLabels: {{app: {name}}}}}");
        format!("metadata: {{name: {name}, namespace: shop}}, spec: {{{selector}, {template}}}")
    };
    let world = World::new("a", "1")
        .pod("web", "a", &spread("web", ""))
        .add(|s| &mut s.replica_sets, &guard("wide", "zone"))
        .add(|s| &mut s.replica_sets, &guard("narrow", "kubernetes.io/hostname"));
    let reads = selectors_to_read(&world.0, &world.incoming_pods());
    let reads: Vec<_> = reads.iter().map(|(namespace, selector)| format!("{namespace:?} {selector}")).collect();
    assert_eq!(reads, [r#"Some("shop") app=web"#, r#"Some("shop") app=wide"#]);
    assert_eq!(kinds_to_read(&world.0, &world.incoming_pods()), []);
    let world = world.disk("db", "a", "local: {}");
    assert_eq!(kinds_to_read(&world.0, &world.incoming_pods()), [Kind::PersistentVolumeClaim, Kind::PersistentVolume]);
}

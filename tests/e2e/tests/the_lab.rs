//! The lab itself: the other tests mean nothing unless it sees what really happens.

use lab::*;

#[test]
fn the_observer_sees_the_outage_that_kubectl_causes() {
    let lab =
        Lab::crowded([deployment("single", 1).starts_in(0.3), stateful_set("db", 2).ordered(), daemon_set("agent")]);
    lab.kubectl("drain node-a --ignore-daemonsets").exits(Exit::Done);
    assert!(lab.history().outages().contains(&"single"));
    assert_eq!(lab.evictions().len(), 3);
    assert_eq!(lab.apps_on("node-a"), ["agent"]);
    wait_until("recovery", || lab.history().has_recovered());
}

#[test]
fn a_reused_control_plane_is_empty() {
    drop(Lab::crowded([
        namespace("other"),
        job("other/batch"),
        deployment("web", 2).slow_to_stop(),
        pdb("web").max_unavailable(0),
        pod("held", "node-a").metadata(json!({"finalizers": ["example.com/hold"]})),
    ]));
    let lab = Lab::new();
    for kind in [Kind::Pod, Kind::Node, Kind::Deployment, Kind::PodDisruptionBudget] {
        assert_eq!(lab.list(kind), []);
    }
    assert_eq!(lab.find(Kind::Namespace, "other"), None);
}

#[test]
fn webhooks_and_proxies_stand_between_a_client_and_the_server() {
    let lab = Lab::with([node("node-a"), node("node-b")]);
    let _guard = lab.webhook("UPDATE", "nodes", |node| (node.name == "node-a").then_some((403, "not yours")));
    assert!(lab.kubectl("cordon node-a").start().finish_within(PATIENCE).to_string().contains("not yours"));

    let proxy = lab.proxy(|method, _| (method == Method::PATCH).then_some(Fault::LoseAnswer));
    lab.kubectl("label node node-b lost=yes").kubeconfig(proxy.kubeconfig()).exits(Exit::Error);
    assert_eq!(lab.get(Kind::Node, "node-b").label("lost"), Some("yes"));

    let link = lab.slow_link(std::time::Duration::from_millis(20));
    lab.kubectl("get nodes").kubeconfig(link.kubeconfig()).exits(Exit::Done).says("node-b");
}

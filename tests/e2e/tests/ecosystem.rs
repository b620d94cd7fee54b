//! Operators and platforms. Each operator is played by the test, as its source says that it behaves.

use std::sync::atomic::{AtomicBool, Ordering};

use lab::*;

use crate::support::*;

const NODES: [&str; 3] = ["node-a", "node-b", "node-c"];

fn operators_pod(name: &str, node: &str, kind: &str) -> Object {
    pod(name, node).controlled_by_custom("example.com/v1", kind)
}

fn osd(id: &str, node: &str) -> Object {
    let labels = json!({"app": "rook-ceph-osd", "osd": id, "topology-location-host": node});
    let own = deployment(&format!("osd-{id}"), 1).recreating().only_on(node);
    own.pod_metadata(json!({"labels": labels})).spec(json!({"selector": {"matchLabels": labels}}))
}

fn ceph(pdb: Object) -> Lab {
    let osds = NODES.into_iter().flat_map(|node| [0, 1].map(|disk| osd(&format!("{node}-{disk}"), node)));
    let lab = Lab::with(NODES.map(node).into_iter().chain(osds));
    lab.add([pdb]);
    lab
}

#[test]
fn a_rook_node_is_serviced_once_rook_has_lifted_its_pdb() {
    let lab = ceph(pdb("rook-ceph-osd").max_unavailable(1));
    let mut run = lab.drain("node-a --settle 1s -- touch serviced").start();
    run.await_until("one OSD is down", || lab.pods_on("node-a").len() == 1);
    assert!(!lab.home().join("serviced").exists());
    lab.delete(Kind::PodDisruptionBudget, "rook-ceph-osd");
    run.exits(Exit::Done).finds("pdb-operator", Severity::Warning, "Rook");
    assert!(lab.home().join("serviced").exists());
    assert_eq!(lab.history().fewest_ready("rook-ceph-osd"), 4);
}

#[test]
fn rooks_pdb_for_a_host_means_do_not_drain() {
    let selector = json!({"selector": {"matchLabels": {"topology-location-host": "node-a"}}});
    let lab = ceph(object(Kind::PodDisruptionBudget, "rook-ceph-osd-host-node-a").spec(selector).max_unavailable(0));
    lab.drain("node-a -- true").exits(Exit::Blocked).finds("pdb-blocked", Severity::Blocker, "Ceph is healthy again");
    assert_untouched(&lab);
}

#[test]
fn an_operator_is_trusted_only_with_a_pdb_that_it_opens() {
    let postgres = |name, node, cluster, role| {
        operators_pod(name, node, "Cluster")
            .pod_label("cnpg.io/cluster", cluster)
            .pod_label("cnpg.io/instanceRole", role)
    };
    let broker = |name, node| operators_pod(name, node, "StrimziPodSet").pod_label("app", "kafka");
    let lab = Lab::crowded([
        operators_pod("storage", "node-a", "Engine"),
        deployment("activator", 1),
        broker("kafka-0", "node-a"),
        postgres("lonely", "node-a", "one", "primary"),
        postgres("backed", "node-a", "two", "primary"),
    ]);
    lab.add([postgres("standby", "node-b", "two", "replica"), broker("kafka-1", "node-b").never_ready()]);
    lab.add(["storage", "kafka", "lonely", "backed"].map(|app| pdb(app).min_available(1)));
    lab.add([pdb("activator").min_available(1).controlled_by_custom("example.com/v1", "Serving")]);
    let outcome = lab.plan("node-a").exits(Exit::Blocked);
    assert_eq!(blocked_apps(&outcome), ["activator", "kafka", "lonely"]);
    outcome.finds("pdb-operator", Severity::Warning, "shop/storage").finds(
        "pdb-operator",
        Severity::Warning,
        "CloudNativePG",
    );
}

#[test]
fn engines_and_virtual_machines_are_evicted_and_other_daemon_sets_stay() {
    let once = |name, kind| operators_pod(name, "node-a", kind).pod_spec(json!({"restartPolicy": "Never"}));
    let lab = Lab::crowded([
        once("engine", "InstanceManager").pod_label("longhorn.io/component", "instance-manager"),
        once("vm", "VirtualMachineInstance").pod_label("kubevirt.io", "virt-launcher"),
        operators_pod("agent", "node-a", "DaemonSet"),
    ]);
    lab.drain("node-a --wait-for-jobs").exits(Exit::Done).finds_no("running-job", "");
    assert_eq!(lab.apps_on("node-a"), ["agent"]);
}

#[test]
fn the_report_keeps_a_webhooks_first_answer() {
    const FIRST: &str = "Eviction triggered evacuation of VMI";
    for is_migrated in [false, true] {
        let lab = Lab::crowded([operators_pod("vm", "node-a", "VirtualMachineInstance")]);
        let was_asked = AtomicBool::new(false);
        let _kubevirt = lab.webhook("CREATE", "pods/eviction", move |_| {
            Some((429, if was_asked.swap(true, Ordering::Relaxed) { "still busy" } else { FIRST }))
        });
        let mut run = lab.drain("node-a").start();
        run.await_output("still busy");
        let outcome = if is_migrated {
            lab.delete(Kind::Pod, "vm");
            run.exits(Exit::Done)
        } else {
            run.signal(Signal::INT);
            run.exits(Exit::Interrupted)
        };
        assert!(outcome.stdout.contains(FIRST), "{outcome}");
    }
}

#[test]
fn a_pod_that_a_webhook_isolates_is_not_newly_unmanaged() {
    let lab = Lab::crowded([deployment("web", 2)]);
    let _balancer = lab.webhook("CREATE", "pods/eviction", |_| Some((429, "it leaves the load balancer first")));
    let mut run = lab.drain("node-a").start();
    let mut isolated = Vec::new();
    while !lab.pods_on("node-a").is_empty() {
        let is_asked = |pod: &Object| lab.evictions().iter().any(|request| request.uri.contains(pod.name()));
        let pod = wait_for("an eviction", || lab.pods_on("node-a").into_iter().find(|pod| is_asked(pod)));
        lab.patch(Kind::Pod, &pod.id(), json!({"metadata": {"labels": {"app": null, "pod-template-hash": null}}}));
        wait_until("its ReplicaSet to let go", || lab.get(Kind::Pod, &pod.id()).controller_kind().is_none());
        let asked = lab.evictions().len();
        run.await_until("it tries again", || lab.evictions().len() > asked);
        lab.delete(Kind::Pod, &pod.id());
        wait_until("it to go", || lab.find(Kind::Pod, &pod.id()).is_none());
        isolated.push(pod);
    }
    run.exits(Exit::Done).finds_no("unmanaged-pod", "");
    assert_eq!(isolated.len(), 2);
}

fn iscsi(name: &str, lun: u8) -> ([Object; 2], serde_json::Value) {
    let (portal, iqn) = ("192.0.2.1:3260", "iqn.2020-01.com.example:data");
    let listed = json!({"name": format!("kubernetes.io/iscsi/{portal}:{iqn}:{lun}"), "devicePath": ""});
    (bound_volume(name, json!({"iscsi": {"targetPortal": portal, "iqn": iqn, "lun": lun}})), listed)
}

fn list_as_attached(lab: &Lab, volumes: &[&serde_json::Value]) {
    let in_use: Vec<_> = volumes.iter().map(|volume| &volume["name"]).collect();
    lab.patch_status(Kind::Node, "node-a", json!({"volumesAttached": volumes, "volumesInUse": in_use}));
}

#[test]
fn a_volume_that_only_the_node_lists_is_awaited_unless_a_pod_that_stays_uses_it() {
    let ((data, moving), (logs, staying)) = (iscsi("data", 0), iscsi("logs", 1));
    let agent = operators_pod("agent", "node-a", "DaemonSet").claiming("logs");
    let lab = Lab::crowded(data.into_iter().chain(logs).chain([stateful_set("db", 1).claiming("data"), agent]));
    list_as_attached(&lab, &[&moving, &staying]);
    let mut run = lab.drain("node-a").start();
    run.await_until("the pod has left", || lab.apps_on("node-a") == ["agent"]);
    list_as_attached(&lab, &[&moving, &staying]);
    lab.safe_drain("node-a --verify").exits(Exit::Incomplete).says("data:0");
    assert!(run.is_running());
    list_as_attached(&lab, &[&staying]);
    run.exits(Exit::Done).finds_no("stale-volume", "");
}

#[test]
fn a_plan_names_the_volumes_that_are_stale_already() {
    let lab = Lab::crowded(disk("old").into_iter().chain([deployment("web", 2)]));
    lab.create(attachment("old", "node-a"));
    lab.patch_status(Kind::VolumeAttachment, "old", json!({"attached": true}));
    list_as_attached(&lab, &[&iscsi("older", 7).1]);
    wait_until("the plan to name both", || lab.plan("node-a").exits(Exit::Done).stdout.contains("data:7, old"));
}

#[test]
fn a_plan_reads_pdbs_past_the_servers_cache() {
    let lab = paced_web();
    lab.plan("node-a").exits(Exit::Done);
    let lists: Vec<_> =
        lab.requests().into_iter().filter(|request| request.uri.contains("/poddisruptionbudgets")).collect();
    assert!(!lists.is_empty() && lists.iter().all(|request| !request.uri.contains("resourceVersion")), "{lists:?}");
}

fn drain_role() -> serde_json::Value {
    let text = std::fs::read_to_string(workspace().join("docs/rbac/drain.yaml")).expect("the shipped role");
    serde_yaml::from_str(&text).expect("one YAML document")
}

/// The lab, like OpenShift, refuses a change of owners to a user who may not delete the pod.
#[test]
fn a_surge_that_may_not_change_owners_is_resumed_or_undone_by_its_label() {
    for next in ["node-a", "node-a --restore"] {
        let lab = Lab::crowded([deployment("single", 1)]);
        lab.grant(drain_role().into());
        let limited = |arguments| lab.drain(arguments).kubeconfig(lab.kubeconfig(User::Limited));
        hold_replacements(&lab);
        let mut run = limited("node-a").start();
        run.await_until("the replacement exists", || lab.pods_of("single").len() == 2).kill();
        assert!(lab.pods_on("node-a")[0].label("safe-drain/deployment").is_some());
        lab.delete(Kind::Lease, "kube-system/safe-drain");
        let_replacements_start(&lab);
        limited(next).exits(Exit::Done).finds_no("unmanaged-pod", "");
        assert_no_outage(&lab);
        assert_as_declared(&lab, "single");
    }
}

#[test]
fn the_drain_role_works_with_and_without_its_optional_rights() {
    for has_them in [true, false] {
        let probe = json!({"readinessProbe": {"tcpSocket": {"port": 80}}});
        let lab = Lab::crowded([deployment("web", 2).container(probe), service("web")]);
        let mut role = drain_role();
        let is_optional =
            |rule: &serde_json::Value| ["pods/status", "events"].iter().any(|it| rule["resources"][0] == *it);
        role["rules"].as_array_mut().expect("rules").retain(|rule| has_them || !is_optional(rule));
        lab.grant(role.into());
        let outcome =
            lab.drain("node-a --traffic-delay 1s").kubeconfig(lab.kubeconfig(User::Limited)).exits(Exit::Done);
        assert_eq!(outcome.report().findings_of("drops-requests").is_empty(), has_them, "{outcome}");
        let events = lab
            .call(
                Method::GET,
                &format!("/api/v1/events?fieldSelector=involvedObject.uid={}", lab.get(Kind::Node, "node-a").uid()),
                None,
            )
            .expect("events");
        assert_eq!(events.to_string().contains("safe-drain"), has_them, "{events}");
        assert_drained(&lab);
    }
}

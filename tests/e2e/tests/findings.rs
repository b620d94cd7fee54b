//! What a plan says about pods and nodes. PDBs and capacity have their own topics.

use lab::Severity::{Blocker, Info, Warning};
use lab::*;

use crate::support::*;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

#[test]
fn every_blocker_is_listed_at_once_and_nothing_is_written() {
    let lab = Lab::crowded([
        pod("notebook", "node-a").empty_dir("/home/work"),
        deployment("ledger", 1),
        pdb("ledger").max_unavailable(0),
        daemon_set("agent").empty_dir("/data"),
        mirror_pod("proxy", "node-a"),
    ]);
    for preview in ["--plan", "--dry-run", "--dry-run=client", "--dry-run=server", "--yes"] {
        let outcome = lab.safe_drain("node-a -o json").args(preview).exits(Exit::Blocked);
        assert_eq!(blocked_apps(&outcome), ["ledger", "notebook"]);
        let report =
            outcome.finds("unmanaged-pod", Blocker, "notebook").finds("local-storage", Blocker, "notebook").report();
        assert!(report.open_blockers().all(|finding| finding.remedy.as_ref().is_some_and(|text| !text.is_empty())));
        assert_eq!([report.pod("shop/agent").action, report.pod("shop/proxy").action], [Action::Leave; 2]);
        assert_eq!(report.pods().count(), 4);
        assert!(lab.writes().iter().all(|write| preview == "--yes" && write.uri.contains("/leases")));
    }
}

#[test]
fn scratch_is_told_from_data() {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let lab = Lab::crowded([
        deployment("data", 1).empty_dir("/var/lib/data"),
        deployment("lookalike", 1).empty_dir("/tmpdata"),
        deployment("both", 1)
            .empty_dir("/tmp")
            .container(json!({"volumeMounts": [{"name": "tmp", "mountPath": "/srv"}]})),
        deployment("socket", 1).empty_dir("/var/run/app"),
        deployment("memory", 1).volume("shm", "/dev/shm", json!({"emptyDir": {"medium": "Memory"}})),
        pod("generic", "node-a").volume(
            "work",
            "/work",
            json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim}}}),
        ),
    ]);
    lab.plan("node-a")
        .exits(Exit::Blocked)
        .finds("local-storage", Blocker, "/var/lib/data")
        .finds("local-storage", Blocker, "/tmpdata")
        .finds("local-storage", Blocker, "/srv")
        .finds("local-storage", Blocker, "/work")
        .finds("local-scratch", Blocker, "shop/socket")
        .finds("local-scratch", Blocker, "shop/memory")
        .finds_no("local-storage", "shop/socket")
        .finds_no("local-storage", "shop/memory");
}

#[test]
fn disposable_and_injected_volumes_do_not_block() {
    let volumes = &format!("{SAFE_TO_EVICT}-local-volumes");
    let sidecar = json!({
        "volumes": [{"name": "istio-data", "emptyDir": {}}],
        "containers": [{"name": "istio-proxy", "image": "idle", "volumeMounts": [{"name": "istio-data", "mountPath": "/var/lib/istio/data"}]}],
    });
    let lab = Lab::crowded([
        deployment("whole", 1).empty_dir("/cache").pod_annotation(SAFE_TO_EVICT, "true"),
        deployment("listed", 1).empty_dir("/cache").pod_annotation(volumes, "other,cache"),
        deployment("partly", 1).empty_dir("/cache").empty_dir("/data").pod_annotation(volumes, "cache"),
        deployment("meshed", 1).pod_spec(sidecar.clone()),
        deployment("meshdata", 1).pod_spec(sidecar).empty_dir("/data"),
    ]);
    let outcome = lab.plan("node-a").exits(Exit::Blocked).finds("local-scratch", Info, "shop/meshed");
    assert_eq!(blocked_apps(&outcome), ["meshdata", "partly"]);
}

#[test]
fn only_a_writable_host_folder_is_a_warning() {
    let folder = json!({"hostPath": {"path": "/srv/cache"}});
    let read_only = json!({"volumeMounts": [{"name": "host", "mountPath": "/host", "readOnly": true}]});
    let lab = Lab::crowded([
        deployment("writer", 1).volume("host", "/host", folder),
        deployment("reader", 1)
            .pod_spec(json!({"volumes": [{"name": "host", "hostPath": {"path": "/etc"}}]}))
            .container(read_only),
    ]);
    lab.plan("node-a").exits(Exit::Done).finds("host-path", Warning, "/srv/cache").finds_no("host-path", "shop/reader");
    lab.plan("node-a --deny host-path").exits(Exit::Blocked).finds("host-path", Blocker, "shop/writer");
}

#[test]
fn a_pod_whose_built_in_controller_is_gone_is_unmanaged() {
    // The garbage collector would delete these pods.
    let lab = Lab::without_controllers().expect("an API server");
    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    lab.create_all([node("node-a"), node("node-b")]);
    for pod in lab.create_all([
        pod("replica", "node-a").controlled_by_custom("apps/v1", "ReplicaSet"),
        pod("daemon", "node-a").controlled_by_custom("apps/v1", "DaemonSet"),
        pod("lookalike", "node-a").controlled_by_custom("apps.example.com/v1", "DaemonSet"),
    ]) {
        lab.patch_status(Kind::Pod, pod.name(), running.clone());
    }
    let outcome = lab.plan("node-a").exits(Exit::Blocked).finds("unmanaged-pod", Blocker, "shop/daemon");
    assert_eq!(blocked_apps(&outcome), ["daemon", "replica"]);
    assert_eq!(outcome.report().pod("shop/lookalike").action, Action::Leave);
}

#[test]
fn a_finished_pod_never_blocks_and_is_removed() {
    let lab = Lab::crowded([
        pod("done", "node-a").empty_dir("/data").pod_annotation(DO_NOT_DISRUPT, "true"),
        pdb("done").min_available(1),
        pdb("again").selecting("done").min_available(1),
    ]);
    lab.kubelets().finish(&only_pod(&lab, "done"));
    lab.drain("node-a").exits(Exit::Done);
    assert_drained(&lab);
}

#[test]
fn autoscalers_annotations_protect_a_pod() {
    let lab = Lab::crowded([
        deployment("always", 1).pod_annotation(DO_NOT_DISRUPT, "true"),
        deployment("young", 1).pod_annotation(DO_NOT_DISRUPT, "2h"),
        deployment("expired", 1).pod_annotation(DO_NOT_DISRUPT, "1ms"),
        deployment("off", 1).pod_annotation(DO_NOT_DISRUPT, "false"),
        deployment("pinned", 1).pod_annotation(SAFE_TO_EVICT, "false"),
    ]);
    let outcome = lab.plan("node-a").exits(Exit::Blocked).finds("do-not-disrupt", Blocker, "shop/pinned");
    assert_eq!(blocked_apps(&outcome), ["always", "pinned", "young"]);
}

#[test]
fn a_job_blocks_only_where_the_eviction_would_fail_it() {
    let lab = Lab::crowded([job("fragile").spec(json!({"backoffLimit": 0})), job("sturdy")]);
    let outcome = lab.plan("node-a").exits(Exit::Blocked);
    outcome.finds("running-job", Blocker, "shop/fragile").finds("running-job", Warning, "shop/sturdy");
    let waiting = lab.plan("node-a --wait-for-jobs").exits(Exit::Done);
    assert!(waiting.report().pods().all(|pod| pod.action == Action::Wait));
}

#[test]
fn a_stale_twin_is_named_and_is_no_capacity() {
    let twin = |name, id| node(name).internal_ip("198.51.100.7").spec(json!({"providerID": id}));
    let lab = Lab::with([twin("node-a", "metal://new"), deployment("web", 2)]);
    lab.add([twin("node-old", "metal://old"), node("node-small").capacity("pods", "0")]);
    lab.kubelets().lose("node-old");
    lab.plan("node-a")
        .exits(Exit::Blocked)
        .finds("duplicate-ip", Blocker, "metal://old")
        .finds("duplicate-ip", Blocker, "stale")
        .finds("no-capacity", Blocker, "shop/web");
}

#[test]
fn a_shared_external_address_is_only_a_warning() {
    let gateway = json!({"status": {"addresses": [{"type": "ExternalIP", "address": "203.0.113.5"}]}});
    let lab = Lab::with(["node-a", "node-b"].map(|name| node(name).with(gateway.clone())));
    lab.plan("node-a").exits(Exit::Done).finds("duplicate-ip", Warning, "node-b");
}

#[test]
fn the_control_plane_keeps_its_majority() {
    let lab = Lab::with(
        ["cp-1", "cp-2", "cp-3"].map(|name| node(name).labelled("node-role.kubernetes.io/control-plane", "")),
    );
    lab.plan("cp-1").exits(Exit::Done).finds("control-plane-node", Warning, "cp-1");
    lab.plan("cp-1 cp-2").exits(Exit::Blocked).finds("control-plane-node", Blocker, "cp-1");
    lab.plan("cp-1 cp-2 cp-3 -- true").exits(Exit::Done);
    lab.set_cordon("cp-2", true);
    lab.plan("cp-1").exits(Exit::Blocked);
    lab.set_cordon("cp-2", false);
    lab.kubelets().lose("cp-3");
    lab.plan("cp-1").exits(Exit::Blocked).finds("control-plane-node", Blocker, "cp-3");
}

#[test]
fn an_ordered_set_with_a_sick_lower_member_would_not_recreate_a_healthy_one() {
    let lab = Lab::with([node("node-b"), stateful_set("db", 1).ordered(), stateful_set("loose", 1)]);
    lab.set_cordon("node-b", true);
    lab.add([node("node-a")]);
    for set in ["db", "loose"] {
        lab.patch(Kind::StatefulSet, set, json!({"spec": {"replicas": 2}}));
    }
    lab.add([node("node-c").tainted("later", "NoSchedule")]);
    lab.set_cordon("node-b", false);
    lab.patch(Kind::Node, "node-c", json!({"spec": {"taints": null}}));
    lab.plan("node-a").exits(Exit::Done);
    for member in ["db-0", "loose-0"] {
        lab.kubelets().set_ready(&lab.get(Kind::Pod, member), false);
    }
    lab.settle();
    let outcome = lab.plan("node-a").exits(Exit::Blocked).finds("statefulset-stalled", Blocker, "shop/db-1");
    assert_eq!(blocked_apps(&outcome), ["db"]);
}

#[test]
fn an_audit_judges_each_node_alone() {
    let lab = crowded_beside(
        [deployment("big", 1).requesting("cpu", "40")],
        [node("node-b"), node("node-c").labelled("pool", "new")],
    );
    lab.add([deployment("other", 1).requesting("cpu", "40"), pod("bare", "node-a")]);
    let audit = lab.safe_drain("--audit -o json").exits(Exit::Blocked).finds_no("no-capacity", "");
    let verdicts: Vec<_> = audit.report().nodes.iter().map(|node| node.verdict).collect();
    assert_eq!(verdicts, [Verdict::Blocked, Verdict::Ready, Verdict::Ready]);
    lab.safe_drain("--audit").exits(Exit::Blocked).says("bare").says("node-c");
    assert_eq!(lab.safe_drain("--audit -o json -l pool=new").exits(Exit::Done).report().node_names(), ["node-c"]);
    assert_eq!(lab.writes().len(), 0);
}

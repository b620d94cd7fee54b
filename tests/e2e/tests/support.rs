//! Scenes and assertions that several topics share.

use lab::*;

pub const RECORD: &str = "safe-drain/record";
/// The arrow key.
pub const DOWN: &str = "\x1b[B";
pub const SPARE_NODES: [&str; 2] = ["node-b", "node-c"];

/// Two plain pods of `web` on `node-a`.
pub fn web() -> Lab {
    Lab::crowded([deployment("web", 2)])
}

/// Like [`Lab::crowded`], with these nodes to move to.
pub fn crowded_beside<const N: usize>(objects: impl IntoIterator<Item = Object>, others: [Object; N]) -> Lab {
    let lab = Lab::with([node("node-a")].into_iter().chain(objects));
    lab.add(others);
    lab
}

/// Replacements are scheduled, but none starts until [`let_replacements_start`].
pub fn hold_replacements(lab: &Lab) {
    SPARE_NODES.iter().for_each(|node| lab.kubelets().power_off(node));
}

pub fn let_replacements_start(lab: &Lab) {
    SPARE_NODES.iter().for_each(|node| lab.kubelets().power_on(node));
}

/// A drain of four `web` pods that has evicted one, and waits for its held replacement.
pub fn midway(arguments: &str) -> (Lab, Run) {
    let lab = paced_web();
    hold_replacements(&lab);
    let run = start_evicting(&lab, &lab.drain("node-a").args(arguments));
    (lab, run)
}

/// Four pods of `web` on `node-a`, of which one may be down.
pub fn paced_web() -> Lab {
    Lab::crowded([deployment("web", 4), pdb("web").max_unavailable(1)])
}

/// Starts a drain, and returns once it has evicted a pod.
#[track_caller]
pub fn start_evicting(lab: &Lab, drain: &Invocation) -> Run {
    let mut run = drain.start();
    run.await_until("a pod is evicted", || !lab.kubelets().seen_so_far().terminations.is_empty());
    run
}

/// A drain that has released the only pod of `single`, and waits for its held replacement.
pub fn mid_surge(arguments: &str) -> (Lab, Run) {
    let lab = Lab::crowded([deployment("single", 1)]);
    hold_replacements(&lab);
    let mut run = lab.drain("node-a").args(arguments).start();
    run.await_until("the ReplicaSet counts only the replacement", || {
        lab.pods_of("single").len() == 2 && lab.list(Kind::ReplicaSet)[0]["status"]["readyReplicas"].is_null()
    });
    (lab, run)
}

/// Ends a pod that is slow to stop.
pub fn stop_at_once(lab: &Lab, pod: &str) {
    lab.call(Method::DELETE, &Kind::Pod.path_of(pod), Some(&json!({"gracePeriodSeconds": 0}))).expect("delete the pod");
}

pub fn only_pod(lab: &Lab, app: &str) -> Object {
    let [pod] = lab.pods_of(app).try_into().expect("exactly one pod");
    pod
}

/// The app of each pod with an open blocker, sorted. Apps here have no dash in their names.
pub fn blocked_apps(outcome: &Outcome) -> Vec<String> {
    let app = |pod: &String| pod.split(['/', '-']).nth(1).map(str::to_owned);
    let mut apps: Vec<_> = outcome.report().open_blockers().filter_map(|finding| app(finding.pod.as_ref()?)).collect();
    apps.sort();
    apps.dedup();
    apps
}

#[track_caller]
pub fn assert_untouched(lab: &Lab) {
    assert!(!lab.is_cordoned("node-a"), "node-a is cordoned");
    assert_eq!(lab.history().terminated_apps(), [""; 0]);
}

#[track_caller]
pub fn assert_drained(lab: &Lab) {
    assert!(lab.is_cordoned("node-a"), "node-a is schedulable");
    assert_eq!(lab.apps_on("node-a"), [""; 0]);
}

#[track_caller]
pub fn assert_no_outage(lab: &Lab) {
    assert_eq!(lab.history().outages(), [""; 0]);
}

/// The Deployment was never written, and has its own number of pods, all owned and unmarked.
#[track_caller]
pub fn assert_as_declared(lab: &Lab, app: &str) {
    let declared = lab.get(Kind::Deployment, app);
    wait_until("the declared number of pods", || declared["spec"]["replicas"] == lab.pods_of(app).len());
    for pod in lab.pods_of(app) {
        assert_eq!(pod.controller_kind(), Some("ReplicaSet"));
        assert_eq!(pod.list_at("/metadata/ownerReferences").len(), 1);
        assert_eq!(marks(&pod), [""; 0]);
    }
    assert!(!lab.writes().iter().any(|write| write.uri.contains("/apis/apps/")), "a workload was written");
}

/// Every node is schedulable and free of marks and taints, and nobody holds the lock.
#[track_caller]
pub fn assert_no_trace(lab: &Lab) {
    // The taint of a cordon outlives it by a moment.
    wait_until("taints to go", || lab.list(Kind::Node).iter().all(|node| node.list_at("/spec/taints").is_empty()));
    for node in lab.list(Kind::Node) {
        assert!(!node.is_cordoned(), "{} is cordoned", node.name());
        assert_eq!(marks(&node), [""; 0], "on {}", node.name());
    }
    assert_eq!(lock_holder(lab, "kube-system/safe-drain"), None);
}

pub fn lock_holder(lab: &Lab, lease: &str) -> Option<String> {
    let lease = lab.find(Kind::Lease, lease)?;
    lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty()).map(str::to_owned)
}

fn marks(object: &Object) -> Vec<String> {
    let maps = ["labels", "annotations"].map(|field| object["metadata"][field].as_object());
    maps.into_iter().flatten().flat_map(|map| map.keys()).filter(|key| key.contains("safe-drain")).cloned().collect()
}

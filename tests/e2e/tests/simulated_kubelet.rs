//! The simulated kubelet does what `real_nodes` shows a real one to do.

use lab::*;

fn lone(app: Object) -> (Lab, Object) {
    let lab = Lab::with([node("node-a"), app]);
    let pod = lab.pods_on("node-a").remove(0);
    (lab, pod)
}

#[test]
fn a_sync_restores_the_ready_condition_as_it_was_unless_the_node_is_down() {
    let (lab, before) = lone(pod("web", "node-a"));
    lab.kubelets().power_off("node-a");
    lab.mark_not_ready(&before, "Foreign");
    lab.kubelets().sync();
    assert_eq!(lab.get(Kind::Pod, "web").condition("Ready")["reason"], "Foreign");

    lab.kubelets().power_on("node-a");
    wait_until("the next tick", || lab.get(Kind::Pod, "web").is_ready());
    assert_eq!(lab.get(Kind::Pod, "web").condition("Ready"), before.condition("Ready"));
}

#[test]
fn a_sync_leaves_a_sick_pod_unready() {
    let (lab, pod) = lone(pod("web", "node-a"));
    lab.kubelets().set_ready(&pod, false);
    lab.kubelets().sync();
    assert!(!lab.get(Kind::Pod, "web").is_ready());
}

#[test]
fn a_terminating_pod_is_ready_until_it_exits_and_then_has_a_terminal_phase() {
    let (lab, pod) = lone(pod("web", "node-a").slow_to_stop().metadata(json!({"finalizers": ["example.com/hold"]})));
    lab.mark_not_ready(&pod, "Foreign");
    lab.delete(Kind::Pod, "web");
    wait_until("the mark to be undone", || lab.get(Kind::Pod, "web").condition("Ready")["status"] == "True");
    lab.kubelets().boot("node-a");
    wait_until("a terminal phase", || lab.get(Kind::Pod, "web").is_finished());
}

#[test]
fn a_reboot_restarts_the_pods() {
    let (lab, _) = lone(pod("web", "node-a"));
    lab.kubelets().boot("node-a");
    wait_until("the restart", || lab.get(Kind::Pod, "web").restart_count() == 1);
    assert!(lab.get(Kind::Pod, "web").is_ready());
    assert_eq!(lab.history().outages(), ["web"]);
}

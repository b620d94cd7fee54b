//! Drains and rolls under HTTP load.

use lab::*;

#[test]
fn surging_a_single_replica_fails_no_request() {
    let Some(lab) = RealLab::or_skip(ProxyMode::Iptables) else { return };
    lab.add_on(&["node-a"], [deployment("web", 1).serving(Server::GRACEFUL), http_service("web")]);
    let load = lab.load("web");
    let report = lab.drain("node-a").exits(Exit::Done).report();
    assert_eq!(report.pod("shop/web").action, Action::Surge);
    assert_none_failed(load);
    assert_eq!(lab.apps_on("node-a"), [""; 0]);
}

#[test]
fn moving_replicas_under_a_pdb_fails_no_request() {
    let Some(lab) = RealLab::or_skip(ProxyMode::Nftables) else { return };
    lab.add_on(&["node-a"], paced_web(3));
    let load = lab.load("web");
    lab.drain("node-a").exits(Exit::Done);
    assert_none_failed(load);
    assert_eq!(lab.apps_on("node-a"), [""; 0]);
    assert_eq!(lab.history().fewest_ready("web"), 2);
}

#[test]
fn the_kubelet_heals_a_marked_pod_after_the_plugin_is_killed() {
    let Some(lab) = RealLab::or_skip(ProxyMode::Iptables) else { return };
    lab.add_on(&["node-a"], paced_web(2));
    let load = lab.load("web");
    let mut run = lab.drain("node-a --traffic-delay 8s").start();
    run.await_until("a pod is marked", || lab.history().fewest_ready("web") == 1);
    run.kill();
    // It waits until both pods are Ready and answering.
    assert_none_failed(load);
    assert_eq!(lab.apps_on("node-a"), ["web"; 2]);
    assert_eq!(lab.history().terminated_apps(), [""; 0]);
}

#[test]
fn a_roll_through_reboots_fails_no_request_and_awaits_each_daemon() {
    let Some(lab) = RealLab::or_skip(ProxyMode::Iptables) else { return };
    let agent = daemon_set("agent").serving(Server { start_seconds: 5, ..Server::GRACEFUL });
    lab.add_on(&NODES, paced_web(2).into_iter().chain([agent]));
    let load = lab.load("web");
    let mut roll =
        lab.drain(&NODES.join(" ")).args("--wait-for-reboot --").args(&lab.command(NodeAction::Reboot)).start();
    let outcome = roll.finish_within(PATIENCE * 3);
    assert!(outcome.is(Exit::Done), "{outcome}");

    // A status from before the reboot would say Ready too, but count no restart.
    let agents: Vec<_> = lab.pods_of("agent").iter().map(|pod| (pod.restart_count(), pod.is_ready())).collect();
    assert_eq!(agents, [(1, true); 3], "restarts and readiness when the roll ended");
    assert_eq!(lab.history().fewest_ready("agent"), 2);
    assert_none_failed(load);
}

fn paced_web(replicas: usize) -> [Object; 3] {
    [deployment("web", replicas).serving(Server::GRACEFUL), http_service("web"), pdb("web").max_unavailable(1)]
}

#[track_caller]
fn assert_none_failed(load: Load<'_>) {
    let traffic = load.finish();
    assert_eq!(traffic.failed(), 0, "{traffic}");
}

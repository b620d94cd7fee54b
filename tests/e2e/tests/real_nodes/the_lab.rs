//! The real nodes themselves: the other tests mean nothing unless these hold.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, thread};

use lab::*;

#[test]
fn the_load_sees_kubectl_fail_requests_unless_a_pre_stop_sleep_covers_the_move() {
    for mode in [ProxyMode::Iptables, ProxyMode::Nftables] {
        let Some(lab) = RealLab::or_skip(mode) else { return };
        let abrupt = Server { on_sigterm: OnSigterm::Die, start_seconds: 1, ..Server::GRACEFUL };
        let covered = Server { pre_stop_seconds: Some(8), ..Server::GRACEFUL };
        for (app, server) in [("abrupt", abrupt), ("covered", covered)] {
            lab.add_on(&["node-a"], [deployment(app, 1).serving(server), http_service(app)]);
        }
        // Before Kubernetes 1.26, kube-proxy does not fall back on a terminating pod.
        lab.placing_on(&["node-b"], || lab.patch(Kind::Deployment, "covered", json!({"spec": {"replicas": 2}})));
        let loads = [lab.load("abrupt"), lab.load("covered")];
        lab.kubectl("drain node-a").exits(Exit::Done);
        let [abrupt, covered] = loads.map(Load::finish);
        assert!(abrupt.failed() > 100, "{mode}: {abrupt}");
        assert_eq!(covered.failed(), 0, "{mode}: {covered}");
        assert_eq!(covered.pods().len(), 3);
    }
}

#[test]
fn the_kubelet_undoes_a_mark_restarts_pods_after_a_reboot_and_notices_a_dead_runtime() {
    let Some(lab) = RealLab::or_skip(ProxyMode::Iptables) else { return };
    lab.add([pod("web", "node-a").serving(Server::GRACEFUL)]);
    lab.await_ready_pods();
    let web = || lab.get(Kind::Pod, "web");
    let before = web();
    lab.mark_not_ready(&before, "Foreign");
    wait_until("the mark to be undone", || web().is_ready());
    assert_eq!(web().condition("Ready"), before.condition("Ready"));

    let node = || lab.get(Kind::Node, "node-a");
    let act = |action| lab.program("env").arg("NODE_NAME=node-a").args(&lab.command(action));
    let first_boot = node()["status"]["nodeInfo"]["bootID"].clone();
    act(NodeAction::Reboot).exits(Exit::Done);
    wait_until("the pod to run again", || web().restart_count() == 1 && web().is_ready());
    assert_ne!(node()["status"]["nodeInfo"]["bootID"], first_boot);

    act(NodeAction::KillRuntime).exits(Exit::Done);
    act(NodeAction::KillRuntime).exits(Exit::Error).says("containerd is not running");
    wait_until("the kubelet to notice", || node().condition("Ready")["status"] == "False");
    lab.start_runtime("node-a");
    wait_until("the node to recover", || node().condition("Ready")["status"] == "True");
}

/// It runs a second time as the process to kill.
#[test]
fn a_node_is_sealed_and_nothing_outlives_a_killed_test() {
    const AS_VICTIM: &str = "LAB_AS_VICTIM";
    const UP: &str = "the nodes are up";
    if env::var_os(AS_VICTIM).is_some() {
        let Some(lab) = RealLab::or_skip(ProxyMode::Iptables) else { return };
        assert_sealed(&lab.root_of("node-a"));
        lab.add_on(&["node-a"], [deployment("web", 1).serving(Server::GRACEFUL), http_service("web")]);
        let _load = lab.load("web");
        println!("{UP}");
        // Ends by itself if its parent dies first.
        return drop(io::read_to_string(io::stdin()));
    }

    let scratch = Scratch::new().unwrap();
    let name = thread::current().name().unwrap().to_owned();
    let mut victim = Command::new(env::current_exe().unwrap());
    victim.args(["--exact", &name, "--nocapture"]).env(AS_VICTIM, "1").env("TMPDIR", scratch.path());
    let mut victim = victim.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(victim.stdout.take().unwrap()).lines();
    if !lines.map_while(Result::ok).any(|line| line.ends_with(UP)) {
        return assert!(victim.wait().unwrap().success(), "it neither started nor was skipped");
    }
    let processes = descendants(victim.id());
    let programs: Vec<_> = processes.iter().flat_map(|pid| fs::read_to_string(format!("/proc/{pid}/comm"))).collect();
    for program in ["kubelet\n", "kube-proxy\n", "containerd-shim\n", "etcd\n"] {
        assert!(programs.iter().any(|running| running == program), "no {program} among {programs:?}");
    }

    victim.kill().unwrap();
    victim.wait().unwrap();
    wait_until("its processes to end", || !processes.iter().any(|pid| parent_of(*pid).is_some()));
    wait_until("its folders to go", || fs::read_dir(scratch.path()).unwrap().next().is_none());
}

/// Opens, and writes nothing.
fn assert_sealed(root: &Path) {
    for setting in ["proc/sys/kernel/pid_max", "proc/sys/vm/swappiness", "sys/kernel/mm/transparent_hugepage/enabled"] {
        let error = File::options().write(true).open(root.join(setting)).expect_err(setting);
        let refusals = [ErrorKind::ReadOnlyFilesystem, ErrorKind::PermissionDenied, ErrorKind::NotFound];
        assert!(refusals.contains(&error.kind()), "{setting}: {error}");
    }
    let routes = fs::read_to_string(root.join("proc/1/net/route")).unwrap();
    assert!(routes.lines().all(|route| route.split('\t').nth(1) != Some("00000000")), "a default route in {routes}");
}

fn descendants(ancestor: u32) -> Vec<u32> {
    let all = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    all.filter(|pid| std::iter::successors(Some(*pid), |pid| parent_of(*pid)).any(|pid| pid == ancestor)).collect()
}

/// None for a process that has ended.
fn parent_of(pid: u32) -> Option<u32> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    fields.next()?.parse().ok()
}

//! A command on each node in turn.

use std::fs;

use lab::*;

use crate::support::*;

pub const POOL: [&str; 3] = ["node-a", "node-b", "node-c"];
/// Shell that appends the node's name to the file `serviced`.
pub const NOTE: &str = r#"echo "$NODE_NAME" >> serviced"#;
/// Shell that prints every cordoned node on one line.
const CORDONED: &str = "echo $(kubectl get nodes --field-selector spec.unschedulable=true -o name)";

pub fn pool(objects: impl IntoIterator<Item = Object>) -> Lab {
    Lab::with(POOL.map(|name| node(name).labelled("pool", "old")).into_iter().chain(objects))
}

pub fn roll(lab: &Lab, arguments: &str, script: &str) -> Invocation {
    lab.drain(arguments).args("-- sh -c").arg(script)
}

pub fn serviced(lab: &Lab) -> Vec<String> {
    fs::read_to_string(lab.home().join("serviced")).unwrap_or_default().lines().map(str::to_owned).collect()
}

/// Fails on `node-b` until the file `fixed` exists.
pub fn failing_roll(lab: &Lab, arguments: &str) -> Invocation {
    roll(lab, &format!("-l pool=old {arguments}"), &format!("{NOTE}; test -e fixed -o $NODE_NAME != node-b"))
}

pub fn await_command(run: &mut Run, lab: &Lab) {
    run.await_until("the command has run", || !serviced(lab).is_empty());
}

#[test]
fn each_node_is_drained_serviced_and_returned() {
    let lab = pool([deployment("web", 6).starts_in(0.3), pdb("web").max_unavailable(2), deployment("single", 1)]);
    let pods = "$(kubectl get pods -A -o name --field-selector spec.nodeName=$NODE_NAME)";
    let outcome = roll(&lab, "-l pool=old", &format!("echo chatter; {CORDONED} {pods} >> serviced")).exits(Exit::Done);
    assert_eq!(serviced(&lab), POOL.map(|name| format!("node/{name}")));
    assert_eq!(outcome.report().verdict, Verdict::Done);
    assert!(outcome.stderr.lines().any(|line| line.contains("node-b") && line.contains("chatter")), "{outcome}");
    assert_no_trace(&lab);
    assert_no_outage(&lab);
}

#[test]
fn the_command_gets_its_node_and_no_shell() {
    let lab = Lab::with([node("node-a").internal_ip("198.51.100.7")]);
    let script = r#"printf '%s\n' "$NODE_NAME" "$NODE_IP" "$@" > serviced"#;
    roll(&lab, "node-a", script).args("sh 'root@{node}:{node}' '$HOME; *' --plan").exits(Exit::Done);
    assert_eq!(serviced(&lab), ["node-a", "198.51.100.7", "root@node-a:node-a", "$HOME; *", "--plan"]);
}

#[test]
fn the_command_never_runs_in_a_plan_or_on_a_node_that_is_not_drained() {
    let lab = Lab::crowded([stateful_set("db", 1).slow_to_stop()]);
    roll(&lab, "node-a --plan", NOTE).exits(Exit::Done);
    roll(&lab, "node-a --timeout 5s", NOTE).exits(Exit::Incomplete);
    assert_eq!(serviced(&lab), [""; 0]);
}

#[test]
fn no_node_is_drained_for_a_program_that_does_not_exist() {
    let lab = pool([]);
    for arguments in ["-- ./no-such-program", "--gate no-such-program -- true"] {
        lab.drain("-l pool=old").args(arguments).exits(Exit::Error).says("no-such-program");
    }
    assert_untouched(&lab);
}

#[test]
fn a_resumed_roll_that_fails_again_stays_one_roll_and_names_every_node_that_is_out() {
    let lab = pool([]);
    let fails_beside_another = format!("{NOTE}; until test $(wc -l < serviced) = 2; do sleep 0.1; done; false");
    roll(&lab, "-l pool=old --max-unavailable 2", &fails_beside_another).exits(Exit::Incomplete);
    roll(&lab, "-l pool=old --resume", "false").exits(Exit::Incomplete).says("node-a node-b --restore");
    let status = lab.safe_drain("--status -o json").exits(Exit::Incomplete).stdout;
    let rolls = serde_json::from_str::<serde_json::Value>(&status).expect("JSON")["status"]["rolls"].take();
    assert_eq!((&rolls[0]["out"], &rolls[1]), (&json!(["node-a", "node-b"]), &json!(null)));
}

#[test]
fn a_failure_stops_the_roll_and_the_same_command_line_resumes() {
    let lab = pool([deployment("web", 3)]);
    failing_roll(&lab, "").exits(Exit::Incomplete);
    assert_eq!(POOL.map(|node| lab.is_cordoned(node)), [false, true, false]);
    assert!(!lab.get(Kind::Node, "node-a").to_string().contains("fixed"), "the command itself was stored");

    lab.write("fixed", "");
    let resumed = failing_roll(&lab, "").exits(Exit::Done).report();
    assert!(resumed.findings.iter().any(|finding| finding.severity == Severity::Warning && finding.mentions("node-a")));
    assert_eq!(serviced(&lab), ["node-a", "node-b", "node-b", "node-c"]);
    assert_no_trace(&lab);
    failing_roll(&lab, "").exits(Exit::Done);
    assert_eq!(serviced(&lab).len(), 4 + 3);
}

#[test]
fn another_command_must_say_whether_it_resumes_or_restarts() {
    for (flag, serviced_again) in [("--resume", 2), ("--restart", 3)] {
        let lab = pool([]);
        failing_roll(&lab, "").exits(Exit::Incomplete);
        roll(&lab, "-l pool=old", NOTE).exits(Exit::Blocked).finds("unfinished-roll", Severity::Blocker, "node-a");
        roll(&lab, &format!("-l pool=old {flag}"), NOTE).exits(Exit::Done);
        assert_eq!(serviced(&lab).len(), 2 + serviced_again);
        assert_no_trace(&lab);
    }
}

#[test]
fn restore_clears_a_roll_that_was_killed() {
    let lab = pool([]);
    let mut run = roll(&lab, "-l pool=old", &format!("{NOTE}; test $NODE_NAME = node-a || sleep 600")).start();
    run.await_until("the second command runs", || serviced(&lab).len() == 2);
    let taints = lab.get(Kind::Node, "node-c")["spec"]["taints"].to_string();
    assert!(taints.contains("PreferNoSchedule"), "a node still to come has the taints {taints}");
    assert_eq!(lock_holder(&lab, "kube-system/safe-drain"), None);
    run.kill();
    lab.drain("-l pool=old --restore").exits(Exit::Done);
    assert_no_trace(&lab);
}

#[test]
fn a_first_interrupt_lets_the_command_finish_and_its_node_return() {
    let lab = pool([]);
    let mut run = roll(&lab, "-l pool=old", &format!("{NOTE}; until test -e go; do sleep 0.1; done")).start();
    await_command(&mut run, &lab);
    run.signal(Signal::INT);
    run.await_output("No further node");
    lab.write("go", "");
    assert_eq!(run.exits(Exit::Interrupted).report().verdict, Verdict::Interrupted);
    assert_eq!(serviced(&lab), ["node-a"]);
    assert_eq!(POOL.map(|node| lab.is_cordoned(node)), [false; 3]);
}

#[test]
fn a_roll_takes_up_half_drained_nodes_that_share_a_workload() {
    for first_run in ["--max-unavailable 3 -- true", ""] {
        let lab = pool([deployment("web", 3).one_per_node()]);
        let spares = ["spare-a", "spare-b", "spare-c"];
        lab.add(spares.map(node));
        spares.iter().for_each(|node| lab.kubelets().power_off(node));
        let mut run = lab.drain("-l pool=old").args(first_run).start();
        run.await_until("a pod has left", || POOL.iter().any(|node| lab.pods_on(node).is_empty()));
        run.signal(Signal::INT);
        run.exits(Exit::Interrupted);
        assert_eq!(POOL.map(|node| lab.is_cordoned(node)), [true; 3]);
        spares.iter().for_each(|node| lab.kubelets().power_on(node));

        roll(&lab, "-l pool=old --resume --stall-timeout 20s", NOTE).exits(Exit::Done);
        assert_eq!(serviced(&lab).len(), 3);
        assert_no_outage(&lab);
        assert_no_trace(&lab);
    }
}

#[test]
fn a_workload_that_never_starts_holds_up_no_node_for_the_sake_of_another() {
    let lab = pool([deployment("broken", 3).one_per_node().never_ready()]);
    lab.add([node("spare")]);
    let script = format!("{NOTE}; until test -e go; do sleep 0.1; done");
    let mut run = roll(&lab, "-l pool=old --allow no-capacity --stall-timeout 10s", &script).start();
    await_command(&mut run, &lab);
    lab.add([stateful_set("late", 1).only_on("node-c")]);
    lab.write("go", "");
    run.exits(Exit::Done).says("shop/late");
}

#[test]
fn a_second_interrupt_stops_the_command_and_leaves_its_node_cordoned() {
    let lab = pool([]);
    let mut run = roll(&lab, "-l pool=old", &format!("{NOTE}; exec sleep 600")).start();
    await_command(&mut run, &lab);
    run.signal(Signal::TERM);
    run.await_output("No further node");
    run.signal(Signal::TERM);
    run.exits(Exit::Interrupted);
    assert_eq!(POOL.map(|node| lab.is_cordoned(node)), [true, false, false]);
}

#[test]
fn nodes_go_several_at_once_but_one_zone_at_a_time() {
    let zones = [("a1", "east"), ("a2", "west"), ("a3", "east"), ("a4", "west"), ("a5", "east")];
    let lab = Lab::with(zones.map(|(name, zone)| node(name).labelled(ZONE, zone)));
    roll(&lab, "a1 a2 a3 a4 a5 --max-unavailable 40%", &format!("{CORDONED} >> serviced")).exits(Exit::Done);
    let together: Vec<Vec<_>> = serviced(&lab)
        .iter()
        .map(|line| zones.iter().filter(|(name, _)| line.contains(name)).map(|(_, zone)| *zone).collect())
        .collect();
    assert_eq!(together.iter().map(Vec::len).max(), Some(2));
    assert!(together.iter().all(|down| down.iter().all(|zone| *zone == down[0])), "{together:?}");
}

#[test]
fn control_plane_nodes_go_alone() {
    let lab = Lab::with(POOL.map(|name| node(name).labelled("node-role.kubernetes.io/control-plane", "")));
    roll(&lab, "node-a node-b node-c --max-unavailable 3", &format!("{CORDONED} >> serviced")).exits(Exit::Done);
    assert_eq!(serviced(&lab), POOL.map(|name| format!("node/{name}")));
}

#[test]
fn pods_prefer_nodes_that_are_finished() {
    let lab = pool([node("node-d").labelled("pool", "old"), deployment("web", 12)]);
    let on_first = lab.pods_on("node-a").len();
    roll(&lab, "-l pool=old", "true").exits(Exit::Done);
    assert!(lab.history().terminations.len() <= 12 + on_first);
}

#[test]
fn a_host_that_is_shutting_down_still_looks_ready_and_is_not_trusted() {
    let lab = pool([]);
    lab.kubelets().start_heartbeat("node-a");
    lab.kubelets().power_off("node-a");
    roll(&lab, "-l pool=old --settle 1s --stall-timeout 5s", NOTE).exits(Exit::Incomplete);
    assert_eq!(serviced(&lab), ["node-a"]);
    assert!(lab.is_cordoned("node-a"));
}

#[test]
fn a_node_is_back_with_a_new_boot_id_or_steady_heartbeats() {
    let lab = pool([]);
    lab.kubelets().start_heartbeat("node-a");
    roll(&lab, "node-a --settle 2s", "true").exits(Exit::Done);
    let mut run = roll(&lab, "node-a --settle 1h", NOTE).start();
    await_command(&mut run, &lab);
    lab.kubelets().boot("node-a");
    run.exits(Exit::Done);
    assert_no_trace(&lab);
}

#[test]
fn waiting_for_a_reboot_insists_on_one_and_forgives_a_dropped_ssh() {
    let lab = pool([]);
    roll(&lab, "node-a", "exit 255").exits(Exit::Incomplete);
    roll(&lab, "node-a --wait-for-reboot --stall-timeout 2s", "exit 255").exits(Exit::Incomplete);
    let mut run = roll(&lab, "node-a --wait-for-reboot", &format!("{NOTE}; exit 255")).start();
    await_command(&mut run, &lab);
    lab.kubelets().lose("node-a");
    lab.kubelets().boot("node-a");
    run.exits(Exit::Done);
    assert!(!lab.is_cordoned("node-a"));
}

#[test]
fn a_node_is_not_back_until_its_daemons_are_ready() {
    let lab = pool([daemon_set("network")]);
    let mut run = roll(&lab, "-l pool=old --wait-for-reboot", NOTE).start();
    await_command(&mut run, &lab);
    let daemon = lab.pods_on("node-a").remove(0);
    lab.kubelets().set_ready(&daemon, false);
    lab.kubelets().boot("node-a");
    run.await_output("shop/network");
    assert!(lab.is_cordoned("node-a"));
    lab.kubelets().set_ready(&daemon, true);
    run.await_until("the next node's turn", || lab.is_cordoned("node-b"));
}

#[test]
fn a_stranded_pod_recovers_before_the_next_node_starts() {
    let lab = pool([deployment("quorum", 3).one_per_node().starts_in(0.7), pdb("quorum").max_unavailable(1)]);
    lab.plan("node-a").exits(Exit::Blocked);
    roll(&lab, "-l pool=old", "true").exits(Exit::Done).finds("no-capacity", Severity::Warning, "shop/quorum");
    assert_eq!(lab.history().fewest_ready("quorum"), 2);
    assert!(lab.history().has_recovered());
}

#[test]
fn a_node_that_the_command_deletes_is_not_awaited() {
    let lab = pool([deployment("web", 2)]);
    let outcome = lab.drain("node-a node-b -- kubectl delete node {node}").exits(Exit::Done);
    assert_eq!(outcome.report().node_names(), ["node-a", "node-b"]);
    assert_eq!(lab.pods_on("node-c").len(), 2);
}

#[test]
fn a_blocker_that_appears_later_in_the_roll_stops_it_once_the_other_pods_have_left() {
    let lab = Lab::with([node("node-b"), deployment("web", 2)]);
    lab.add([node("node-a"), node("node-c")]);
    lab.write("late.json", pod("latecomer", "node-b").to_string());
    let outcome = roll(&lab, "node-a node-b node-c", &format!("{NOTE}; kubectl create -f late.json"));
    outcome.exits(Exit::Incomplete).finds("unmanaged-pod", Severity::Blocker, "latecomer");
    assert_eq!(serviced(&lab), ["node-a"]);
    assert_eq!(lab.apps_on("node-b"), ["latecomer"]);
    assert_eq!(POOL.map(|node| lab.is_cordoned(node)), [false, true, false]);
    assert_no_outage(&lab);
}

#[test]
fn a_budget_that_shuts_later_in_the_roll_holds_only_its_own_pods() {
    let lab = Lab::with([node("node-b"), deployment("web", 2), deployment("ledger", 2)]);
    lab.add([node("node-a")]);
    lab.write("late.json", pdb("ledger").max_unavailable(0).to_string());
    let script = "kubectl create -f late.json; until kubectl get -f late.json -o yaml | grep -q conditions; do :; done";
    let outcome = roll(&lab, "node-a node-b", script).exits(Exit::Incomplete);
    outcome.finds("pdb-blocked", Severity::Blocker, "shop/ledger");
    assert_eq!(lab.apps_on("node-b"), ["ledger"; 2]);
}

#[test]
fn a_turn_that_is_bound_to_fail_takes_nothing_down() {
    let pinned = stateful_set("pinned", 1).only_on("node-c");
    let lab = Lab::with([node("node-c"), deployment("cache", 1), pinned]);
    lab.add([stateful_set("api", 1).beside("cache")]);
    lab.add(["node-a", "node-b", "node-d"].map(node));
    let protect = "kubectl annotate --overwrite pods -n shop -l app=cache karpenter.sh/do-not-disrupt=true";
    let roll = roll(&lab, "node-a node-b node-c --max-unavailable 2 --allow no-capacity", protect);
    let verdicts: Vec<_> = roll.exits(Exit::Incomplete).report().nodes.iter().map(|node| node.verdict).collect();
    assert_eq!(verdicts, [Verdict::Done, Verdict::Done, Verdict::Incomplete]);
    assert_eq!(lab.history().terminated_apps(), [""; 0]);
}

#[test]
fn a_late_blocker_on_the_node_itself_stops_the_roll_before_its_cordon() {
    let lab = Lab::with([node("node-a"), node("node-b").internal_ip("198.51.100.7")]);
    lab.write("twin.json", node("node-z").internal_ip("198.51.100.7").to_string());
    let outcome = roll(&lab, "node-a node-b", "kubectl create -f twin.json").exits(Exit::Incomplete);
    outcome.finds("duplicate-ip", Severity::Blocker, "node-z");
    assert!(!lab.is_cordoned("node-b"));
}

/// The only place for the pod of `node-a` is the node that comes next.
fn scratch_pod_that_moves_twice() -> Lab {
    let lab = Lab::with([node("node-a"), deployment("dashboard", 1).empty_dir("/tmp")]);
    lab.add([node("node-b")]);
    lab
}

#[test]
fn a_pasted_remedy_also_covers_the_replacement_on_a_later_node() {
    let lab = scratch_pod_that_moves_twice();
    let report = roll(&lab, "node-a node-b", NOTE).exits(Exit::Blocked).report();
    let remedy = report.open_blockers().find_map(|finding| finding.remedy.clone()).expect("a remedy");
    let flag = remedy.split(" to ").next().expect("a flag");
    assert!(lab.safe_drain("node-a node-b --plan -- true").exits(Exit::Blocked).stdout.contains(flag), "{flag}");
    roll(&lab, &format!("node-a node-b {flag}"), NOTE).exits(Exit::Done);
    assert_eq!(serviced(&lab), ["node-a", "node-b"]);
}

#[test]
fn an_answer_covers_replacements_only_if_it_says_so() {
    for (choice, exit) in [(1, Exit::Incomplete), (2, Exit::Done)] {
        let lab = scratch_pod_that_moves_twice();
        let mut run = lab.safe_drain("node-a node-b -- true").start_on_terminal(80);
        run.answer("whole roll", &DOWN.repeat(choice)).answer("Proceed?", "y").exits(exit);
        assert_eq!(lab.history().terminations.len(), choice);
    }
}

#[test]
fn somebody_elses_cordon_outlives_the_roll() {
    let lab = pool([]);
    lab.set_cordon("node-b", true);
    roll(&lab, "-l pool=old", "true").exits(Exit::Done);
    assert_eq!(POOL.map(|node| lab.is_cordoned(node)), [false, true, false]);
}

#[test]
fn targets_that_share_an_address_are_refused() {
    let lab = Lab::with(["node-a", "node-z"].map(|name| node(name).internal_ip("198.51.100.7")));
    let outcome = roll(&lab, "198.51.100.7 --allow duplicate-ip", NOTE).start().finish_within(PATIENCE);
    assert!(!outcome.status.success(), "{outcome}");
    assert_eq!(serviced(&lab), [""; 0]);
    assert_untouched(&lab);
}

#[test]
fn a_command_that_overruns_fails_the_roll() {
    let lab = pool([]);
    roll(&lab, "-l pool=old --command-timeout 1s", "exec sleep 600").exits(Exit::Incomplete);
    assert_eq!(POOL.map(|node| lab.is_cordoned(node)), [true, false, false]);
}

#[test]
fn a_roll_from_more_than_a_day_ago_is_not_resumed() {
    const MARK: &str = "safe-drain/serviced";
    let lab = pool([]);
    failing_roll(&lab, "").exits(Exit::Incomplete);
    let finished = lab.get(Kind::Node, "node-a");
    let mut mark: serde_json::Value = serde_json::from_str(finished.annotation(MARK).expect("a mark")).expect("JSON");
    mark["at"] = "2020-01-01T00:00:00Z".into();
    lab.patch(Kind::Node, "node-a", json!({"metadata": {"annotations": {MARK: mark.to_string()}}}));
    lab.write("fixed", "");
    failing_roll(&lab, "").exits(Exit::Done);
    assert_eq!(serviced(&lab).len(), 2 + 3);
}

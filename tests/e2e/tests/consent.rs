//! Nothing is lost without consent, and consent covers only what was shown.

use std::os::unix::fs::PermissionsExt;

use lab::*;

use crate::support::*;

fn with_data(name: &str) -> Object {
    deployment(name, 1).empty_dir("/data")
}

#[test]
fn without_a_terminal_or_yes_nothing_changes() {
    let lab = web();
    lab.safe_drain("node-a").stdin("yes\n").exits(Exit::Usage).says("--yes");
    assert_untouched(&lab);
    lab.drain("node-a").exits(Exit::Done);
    lab.safe_drain("node-a").exits(Exit::Done);
    for change in ["--restore", "--restore-on-failure", "--leave-load-balancers 1s"] {
        lab.safe_drain("node-a").args(change).exits(Exit::Usage);
    }
    assert!(lab.is_cordoned("node-a"));
}

#[test]
fn a_run_that_only_waits_evicts_no_late_pod_unasked() {
    let lab = Lab::crowded([deployment("single", 1)]);
    hold_replacements(&lab);
    lab.drain("node-a --no-surge --no-wait-ready").exits(Exit::Done);
    let wait = || {
        let mut run = lab.safe_drain("node-a --force").start();
        run.await_output("not ready");
        run
    };
    let mut unattended = wait();
    lab.create(pod("latecomer", "node-a"));
    unattended.exits(Exit::Usage).says("--yes");
    assert_eq!(lab.apps_on("node-a"), ["latecomer"]);

    lab.delete(Kind::Pod, "latecomer");
    wait_until("it to go", || lab.pods_on("node-a").is_empty());
    let mut undisturbed = wait();
    let_replacements_start(&lab);
    undisturbed.exits(Exit::Done);
}

#[test]
fn the_last_question_defaults_to_no_and_holds_no_lock() {
    let lab = web();
    let ask = || lab.safe_drain("node-a").start_on_terminal(80);
    for refusal in ["", "n", "no"] {
        ask().answer("Proceed?", refusal).exits(Exit::Declined);
    }
    ask().await_output("Proceed?").press("\x03").exits(Exit::Interrupted);
    assert_eq!(lab.writes().len(), 0);
    ask().answer("Proceed?", "yes").exits(Exit::Done);
    assert_drained(&lab);
}

#[test]
fn a_blockers_question_defaults_to_abort() {
    let lab = Lab::crowded([with_data("grafana")]);
    let mut run = lab.safe_drain("node-a").start_on_terminal(80);
    run.answer("bort", "").exits(Exit::Blocked);
    assert_untouched(&lab);
}

#[test]
fn an_accepted_blocker_is_echoed_as_flags() {
    let lab = Lab::crowded([with_data("grafana")]);
    let mut run = lab.safe_drain("node-a").start_on_terminal(160);
    run.answer("bort", DOWN).await_output("--allow").answer("Proceed?", "y").exits(Exit::Done);
    assert_drained(&lab);
}

/// The pods that still block once these flags are given.
fn still_blocked(lab: &Lab, flags: &str) -> Vec<String> {
    let report = lab.plan("node-a").args(flags).exits(Exit::Blocked).report();
    report.open_blockers().filter_map(|finding| finding.pod.clone()).collect()
}

#[test]
fn the_echoed_flags_cover_replacements_and_no_namesake() {
    let lab = Lab::with([node("node-a"), with_data("web")]);
    let mut run = lab.safe_drain("node-a --allow no-capacity").env("NO_COLOR", "1").start_on_terminal(160);
    let screen = run.answer("bort", DOWN).answer("Proceed?", "n").exits(Exit::Declined).stdout;
    let flags = screen.lines().find_map(|line| line.trim().strip_prefix("--yes ")).expect("flags");
    lab.delete(Kind::Pod, only_pod(&lab, "web").name());
    lab.add([stateful_set("web-db", 1).empty_dir("/data")]);
    assert_eq!(still_blocked(&lab, &format!("{flags} --allow no-capacity")), ["shop/web-db-0"]);
}

#[test]
fn a_printed_rule_clears_its_workload_and_no_other() {
    let name = "a-deployment-whose-name-goes-on-and-on";
    let lab = Lab::crowded([with_data(name), stateful_set(&format!("{name}-db"), 1).empty_dir("/data")]);
    let plan = lab.safe_drain("node-a --plan").exits(Exit::Blocked).stdout;
    let rule = plan.split_whitespace().find(|word| word.contains("=shop/deployment/")).expect("a rule");
    assert_eq!(still_blocked(&lab, &format!("--allow {rule}")), [format!("shop/{name}-db-0")], "{plan}");
}

#[test]
fn saved_answers_give_the_same_drain_unasked() {
    let lab = Lab::crowded([with_data("grafana"), deployment("ledger", 1), pdb("ledger").min_available(1)]);
    let mut run = lab.safe_drain("node-a --save-policy answers.yaml").start_on_terminal(80);
    run.answer("Accept: lose", DOWN).answer("Surge: start", DOWN).answer("Proceed?", "n").exits(Exit::Declined);
    assert_untouched(&lab);
    let outcome = lab.drain("node-a --policy answers.yaml").exits(Exit::Done);
    assert!(outcome.report().pods().all(|pod| pod.action == Action::Surge));
    assert_no_outage(&lab);
}

#[test]
fn an_answer_does_not_cover_a_late_pod_with_the_same_finding() {
    let lab = Lab::crowded([pod("shown", "node-a")]);
    let mut run = lab.safe_drain("node-a").start_on_terminal(160);
    run.answer("bort", DOWN).await_output("Proceed?");
    lab.add([pod("latecomer", "node-a")]);
    run.answer("Proceed?", "y").exits(Exit::Blocked).says("latecomer");
    assert_untouched(&lab);
}

#[test]
fn a_flag_covers_a_late_pod() {
    let lab = web();
    let mut run = lab.safe_drain("node-a --allow unmanaged-pod").start_on_terminal(160);
    run.await_output("Proceed?");
    lab.add([pod("latecomer", "node-a")]);
    run.answer("Proceed?", "y").exits(Exit::Done);
    assert_drained(&lab);
}

#[test]
fn a_blocker_that_arrives_after_the_cordon_is_left_while_the_rest_finish() {
    let (lab, mut run) = midway("");
    lab.create(pod("latecomer", "node-a"));
    let_replacements_start(&lab);
    run.exits(Exit::Incomplete).finds("unmanaged-pod", Severity::Blocker, "latecomer");
    assert_eq!(lab.apps_on("node-a"), ["latecomer"]);
}

#[test]
fn a_pod_that_gains_protection_midway_is_left() {
    let (lab, mut run) = midway("");
    let protected = lab.pods_on("node-a").into_iter().find(Object::is_ready).expect("a pod that is yet to move");
    lab.patch(
        Kind::Pod,
        protected.name(),
        json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}),
    );
    let_replacements_start(&lab);
    run.exits(Exit::Incomplete).finds("do-not-disrupt", Severity::Blocker, protected.name());
    assert_eq!(lab.apps_on("node-a"), ["web"]);
}

#[test]
fn a_rule_reaches_only_its_own_code_and_pods() {
    let lab = Lab::crowded([namespace("other"), with_data("grafana"), with_data("other/grafana"), with_data("loki")]);
    let open = |rules| lab.plan("node-a").args(rules).exits(Exit::Blocked).report().open_blockers().count();
    assert_eq!(open("--allow local-scratch"), 3);
    assert_eq!(open("--allow local-storage=shop/grafana"), 3);
    assert_eq!(open("--allow 'local-storage=shop/grafana-*'"), 2);
    assert_eq!(open("--allow 'local-storage=*/grafana-*'"), 1);
    let accepted = lab.plan("node-a --allow 'local-storage=shop/*,local-storage=other/*'").exits(Exit::Done);
    let report = accepted.finds("local-storage", Severity::Blocker, "loki").report();
    assert!(report.findings_of("local-storage").iter().all(|finding| finding.allowed));
}

#[test]
fn every_remedy_clears_its_blocker_when_pasted() {
    let lab = Lab::crowded([
        with_data("grafana"),
        deployment("dashboard", 1).empty_dir("/tmp"),
        pod("bare", "node-a"),
        deployment("huge", 1).only_on("node-a"),
        deployment("ledger", 1),
        pdb("ledger").max_unavailable(0),
    ]);
    let open = |flags: &str| lab.plan("node-a").args(flags).start().finish_within(PATIENCE).report();
    for blocker in open("").open_blockers() {
        let remedy = blocker.remedy.as_deref().unwrap_or_default();
        let rule = remedy.split("--allow").nth(1).and_then(|rest| rest.split_whitespace().next()).expect(remedy);
        let after = open(&format!("--allow {}", rule.trim_end_matches([',', ';', '.', ':'])));
        assert!(!after.open_blockers().any(|left| left.code == blocker.code), "{remedy}");
    }
}

#[test]
fn leaving_clears_a_pods_other_blockers_for_this_run_only() {
    let lab = Lab::crowded([pod("notebook", "node-a").empty_dir("/data"), deployment("web", 2)]);
    let outcome = lab.drain("node-a --leave local-storage").exits(Exit::Done);
    assert_eq!(outcome.report().pod("shop/notebook").action, Action::Leave);
    lab.safe_drain("node-a --verify").exits(Exit::Done);
    lab.drain("node-a").exits(Exit::Blocked);
    assert_eq!(lab.apps_on("node-a"), ["notebook"]);
}

#[test]
fn an_unmanaged_pods_manifest_is_saved_privately_and_brings_it_back() {
    let lab = Lab::crowded([pod("bare", "node-a").container(json!({"env": [{"name": "KEY", "value": "secret"}]}))]);
    let outcome = lab.drain("node-a --force").env("XDG_STATE_HOME", lab.home().join("state")).exits(Exit::Done);
    let found = lab.program("find").args("state -type f").exits(Exit::Done).stdout;
    let saved = lab.home().join(found.trim());
    outcome.says(found.trim());
    assert_eq!(saved.metadata().expect("one saved file").permissions().mode() & 0o777, 0o600);
    lab.kubectl("create -f").arg(saved).exits(Exit::Done);
    lab.settle();
    let restored = only_pod(&lab, "bare");
    assert_eq!(restored["spec"]["containers"][0]["env"][0]["value"], "secret");
    assert_ne!(restored.node_name(), Some("node-a"));
}

#[test]
fn a_pod_whose_manifest_cannot_be_saved_stays() {
    let lab = Lab::crowded([pod("bare", "node-a")]);
    let drain = lab.drain("node-a --force --timeout 5s").env("XDG_STATE_HOME", lab.write("a-file", ""));
    assert!(!drain.start().finish_within(PATIENCE).status.success());
    assert_eq!(lab.history().terminations.len(), 0);
}

#[test]
fn a_policy_file_holds_the_rules_and_a_typo_names_its_line() {
    let lab = Lab::crowded([with_data("grafana"), deployment("dashboard", 1).empty_dir("/tmp")]);
    lab.write("typo.yaml", "allow: [local-scratch]\n\nleaev: [local-storage]\n");
    lab.drain("node-a --policy typo.yaml").exits(Exit::Error).says("leaev").says("line 3");
    assert_untouched(&lab);
    lab.write("team.yaml", "allow: [local-scratch]\nleave: [local-storage]\n");
    lab.drain("node-a --policy team.yaml").exits(Exit::Done);
    assert_eq!(lab.apps_on("node-a"), ["grafana"]);
}

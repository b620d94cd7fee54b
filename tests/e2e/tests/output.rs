//! What people and scripts read.

use lab::*;
use serde_json::Value;

use crate::support::*;

#[test]
fn the_plan_fits_80_columns_and_gives_a_workload_one_row() {
    let long = "a-deployment-whose-name-goes-on-and-on-for-some-time";
    let lab = Lab::crowded([
        deployment(long, 1).empty_dir("/var/lib/data"),
        deployment("web", 12),
        pdb("web").max_unavailable(0),
    ]);
    let plan = lab.safe_drain("node-a --plan").exits(Exit::Blocked).says(&format!("127.0.0.1:{}", lab.port())).stdout;
    // A flag to paste cannot be folded.
    assert!(plan.lines().all(|line| line.chars().count() <= 80 || line.contains("--")), "{plan}");
    assert!(!plan.contains('\x1b') && plan.lines().count() < 50, "{plan}");
    assert!(plan.lines().take(3).any(|line| line.contains("lab")), "{plan}");
    lab.safe_drain("node-a --plan -o wide").exits(Exit::Blocked).says(lab.pods_of("web")[0].name());
}

#[test]
fn json_and_yaml_hold_the_same_report() {
    let lab = Lab::crowded([pod("bare", "node-a"), deployment("web", 2)]);
    let json = lab.plan("node-a").exits(Exit::Blocked);
    let yaml = lab.safe_drain("node-a --plan -o yaml").exits(Exit::Blocked);
    let documents: [Value; 2] = [&json, &yaml].map(|outcome| serde_yaml::from_str(&outcome.stdout).expect("YAML"));
    for field in ["verdict", "findings"] {
        assert_eq!(documents[0][field], documents[1][field]);
    }
    assert_eq!(json.report().api_version, "safe-drain/v1");
    assert!(json.report().pods().all(|pod| pod.outcome.is_none()));
}

#[test]
fn jsonl_streams_events_and_ends_with_the_report() {
    let lab = web();
    hold_replacements(&lab);
    let mut run = lab.safe_drain("node-a --yes -o jsonl").start();
    run.await_output("\"shop/web-");
    let_replacements_start(&lab);
    let stdout = run.exits(Exit::Done).stdout;
    let lines: Vec<Value> = stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let [_, .., last] = lines.as_slice() else { panic!("no events: {stdout}") };
    let report: Report = serde_json::from_value(last.clone()).expect("a report");
    assert_eq!(report.verdict, Verdict::Done);
    assert_eq!(report.pods().filter(|pod| pod.outcome.is_some()).count(), 2);
}

#[test]
fn a_failed_connection_still_prints_a_report() {
    let lab = Lab::new();
    let refusing = lab.proxy(|_, _| Some(Fault::Refuse(401)));
    let outcome = lab.drain("node-a").kubeconfig(refusing.kubeconfig()).exits(Exit::Error);
    assert_eq!(outcome.report().verdict, Verdict::Error);
}

#[test]
fn a_stuck_drain_says_what_it_waits_for_and_what_to_run_next() {
    let lab = Lab::crowded([stateful_set("db", 1), pdb("quorum").selecting("db").min_available(1)]);
    let mut run = lab.drain("node-a --allow pdb-blocked").start();
    run.await_output("shop/db-0: PDB shop/quorum").signal(Signal::INT);
    run.exits(Exit::Interrupted).says("--restore");
    assert!(lab.is_cordoned("node-a"));
}

#[test]
fn control_characters_from_the_cluster_never_reach_the_terminal() {
    let hostile = json!({"emptyDir": {}});
    let lab = Lab::crowded([stateful_set("db", 1).volume("data", "/data\x1b]0;title\x07\u{9b}2J", hostile)]);
    let _guard = lab.webhook("CREATE", "pods/eviction", |_| Some((403, "frozen \x1b]0;title\x07")));
    let drain = lab.safe_drain("node-a --yes --allow local-storage --timeout 5s");
    for mut run in [drain.start(), drain.start_on_terminal(120)] {
        let shown = run.exits(Exit::Incomplete).to_string();
        assert!(!shown.contains(['\x07', '\u{9b}']) && !shown.contains("\x1b]"), "{shown:?}");
    }
}

#[test]
fn no_color_is_honoured_on_a_terminal() {
    let lab = Lab::crowded([pod("bare", "node-a")]);
    let screen = lab.safe_drain("node-a --plan").env("NO_COLOR", "1").start_on_terminal(40).exits(Exit::Blocked).stdout;
    assert!(!screen.contains('\x1b'), "{screen:?}");
}

#[test]
fn a_reader_that_goes_away_does_not_stop_the_drain_halfway() {
    let lab = Lab::crowded([deployment("single", 1)]);
    let pipeline = r#"{ "$0" node-a --yes -o jsonl 2>&1; echo $? > status; } | head -n 1"#;
    lab.program("sh").arg("-c").arg(pipeline).arg(plugin()).exits(Exit::Done);
    let status = std::fs::read_to_string(lab.home().join("status")).expect("an exit status");
    assert!(["0", "130"].contains(&status.trim()), "it exited with {status}");
    assert_as_declared(&lab, "single");
    assert_no_outage(&lab);
}

#[test]
fn the_report_says_who_why_and_where_to() {
    let lab = Lab::crowded([stateful_set("db", 1)]);
    let outcome = lab.drain("node-a --reason 'new disks'").exits(Exit::Done);
    let report: Value = serde_json::from_str(&outcome.stdout).expect("JSON");
    assert_eq!((&report["run"]["user"], &report["run"]["reason"]), (&json!("operator"), &json!("new disks")));
    assert_eq!(report["nodes"][0]["pods"][0]["movedTo"].as_str(), only_pod(&lab, "db").node_name());
    let is_timed = |line: &str| line.get(2..3) == Some(":") && line.get(8..10) == Some("Z ");
    assert!(outcome.stderr.contains("cordoned") && outcome.stderr.lines().all(is_timed), "{outcome}");
}

#[test]
fn a_reader_that_pauses_stops_no_timeout() {
    let lab = web();
    let roll = r#""$0" node-a --yes --command-timeout 2s -- sh -c 'trap "touch stopped; exit" TERM; yes & wait' 2>&1"#;
    let reader = "until [ -e stopped ]; do sleep 0.1; done; tail -n 9";
    lab.program("sh")
        .arg("-c")
        .arg(format!("{roll} | {{ {reader}; }}"))
        .arg(plugin())
        .exits(Exit::Done)
        .says("timed out");
}

#[test]
fn a_read_only_user_sees_what_the_drain_role_would_do() {
    let lab = Lab::crowded([deployment("single", 1)]);
    let role = std::fs::read_to_string(workspace().join("docs/rbac/plan.yaml")).expect("the plan role");
    lab.grant(serde_yaml::from_str::<Value>(&role).expect("YAML").into());
    let plan =
        lab.plan("node-a --allow forbidden --deny outage").kubeconfig(lab.kubeconfig(User::Limited)).exits(Exit::Done);
    assert!(plan.report().pods().all(|pod| pod.action == Action::Surge));
}

use serde_json::Value;

use super::*;

const FORMATS: [&str; 6] = ["table", "wide", "json", "yaml", "jsonl", "markdown"];

fn plan(dump: &str, more: &str) -> Ran {
    run(&format!("node-a --plan --from-file - {more}"), dump)
}

#[test]
fn the_machine_formats_hold_the_same_report() {
    let sample = read(SAMPLE);
    let mut reports = ["json", "yaml", "jsonl"]
        .map(|format| serde_yaml::from_str::<Value>(&plan(&sample, &format!("-o {format}")).stdout).unwrap());
    assert_eq!(reports[0]["verdict"], "blocked");
    for report in &mut reports {
        (report["run"]["startedAt"], report["run"]["endedAt"]) = Default::default();
    }
    assert!(reports.iter().all(|report| *report == reports[0]));
}

#[test]
fn an_error_still_gives_a_report_and_a_usage_error_none() {
    let ran = run(&format!("node-x --plan --from-file {SAMPLE} -o json"), "");
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((ran.code, &report["verdict"]), (1, &Value::from("error")));
    assert!(ran.stderr.contains("did you mean node-a"), "{}", ran.stderr);
    let ran = run("node-a --allow nonsense -o json", "");
    assert_eq!((ran.code, ran.stdout.as_str()), (2, ""));
}

#[test]
fn pasting_the_remedies_clears_the_plan() {
    let sample = read(SAMPLE);
    let table = plan(&sample, "").stdout;
    let remedies = table.lines().filter_map(|line| line.get(4..).filter(|rest| rest.starts_with("--")));
    let flags: Vec<_> = remedies.map(|line| line.split('#').next().unwrap()).collect();
    assert_eq!(plan(&sample, &flags.join(" ")).code, 0, "{flags:?}");
}

#[test]
fn long_names_are_never_split_and_overflow_only_on_their_own() {
    let long = read(SAMPLE)
        .replace("shop", &"s".repeat(63))
        .replace("grafana", &"g".repeat(52))
        .replace("ledger", &"l".repeat(52));
    for ran in [plan(&long, ""), plan(&long, "-o wide"), run("--audit --from-file -", &long)] {
        assert_eq!(ran.code, 3);
        let fits = |line: &str| {
            line.chars().count() <= 80 || line.split_whitespace().filter(|word| !word.starts_with("--")).count() <= 1
        };
        assert!(ran.stdout.lines().all(fits), "{}", ran.stdout);
        assert!(ran.stdout.contains(&format!("local-storage={}/deployment/{}", "s".repeat(63), "g".repeat(52))));
    }
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let hostile = read(SAMPLE).replace("/var/lib/grafana", r#""/a\e[2J\u009b31m\r\u202e\a""#);
    for format in FORMATS {
        let Ran { stdout, stderr, .. } = plan(&hostile, &format!("-o {format}"));
        assert!(stdout.contains("[2J"), "{stdout}");
        assert!(!(stdout + &stderr).contains(|c: char| c != '\n' && (c.is_control() || c == '\u{202e}')), "{format}");
    }
}

#[test]
fn a_single_node_gets_one_row_for_all_its_workloads() {
    let lone = read(SAMPLE).replace("kind: Node\n  metadata: {name: node-b", "kind: Other\n  metadata: {name: node-b");
    let table = plan(&lone, "").stdout;
    assert_eq!(table.matches("This is the only node, so these stay").count(), 1, "{table}");
}

#[test]
fn yaml_quotes_a_node_named_no() {
    let ran = run("no --plan --from-file - -o yaml", &read(SAMPLE).replace("node-a", "'no'"));
    assert!(ran.stdout.contains("- name: \"no\"\n"), "{}", ran.stdout);
}

#[test]
fn markdown_keeps_text_from_the_cluster_in_its_cell() {
    let marked_up = read(SAMPLE).replace("/var/lib/grafana", "'/a|<b>[c](d)'");
    assert!(plan(&marked_up, "-o markdown").stdout.contains(r"/a\|\<b\>\[c\](d)"));
}

#[test]
fn short_help_fits_two_screens() {
    let help = run("-h", "").stdout;
    assert!(help.lines().count() <= 46 && help.lines().all(|line| line.len() <= 80), "{help}");
    insta::assert_snapshot!(help);
}

#[test]
fn long_help_has_every_flag() {
    let (help, command) = (run("--help", "").stdout, <safe_drain::cli::Args as clap::CommandFactory>::command());
    assert!(command.get_arguments().filter_map(|flag| flag.get_long()).all(|name| help.contains(&format!("--{name}"))));
}

#[cfg(target_os = "linux")]
#[test]
fn a_plan_that_cannot_be_written_is_an_error() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-safe_drain"));
    command.args(["node-b", "--plan", "--surge", "--from-file", SAMPLE]).current_dir(env!("CARGO_MANIFEST_DIR"));
    let output = command.stdout(fs::File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write the report"));
}

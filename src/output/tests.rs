//! Whole screens, on a made-up cluster that has most of what a real one does.

use clap::Parser;
use insta::assert_snapshot;
use itertools::Itertools;

use super::question::{self, Question};
use super::{Account, Layout, Source, Verdict, audit, markdown, plan, status, summary};
use crate::cli::{Args, Options};
use crate::drain::{Outcome, PodResult};
use crate::fixtures::{Cluster, noon};
use crate::plan::overview::Overview;
use crate::plan::{Code, Inputs, Planner};
use crate::snapshot::Str;
use crate::stored::{Record, Stored};

fn mounting(paths: &str) -> String {
    let each =
        |text: fn(usize, &str) -> String| paths.split(' ').enumerate().map(|(at, path)| text(at, path)).join(",");
    let volumes = each(|at, _| format!("{{name: v{at}, emptyDir: {{}}}}"));
    let mounts = each(|at, path| format!("{{name: v{at}, mountPath: {path}}}"));
    format!("spec: {{volumes: [{volumes}], containers: [{{name: main, volumeMounts: [{mounts}]}}]}}")
}

fn busy() -> Cluster {
    let plain = ["cart", "catalogue", "currency", "email", "frontend", "payments", "recommendations", "shipping"];
    let cluster = plain.into_iter().fold(Cluster::of("abc"), |cluster, name| cluster.deployment(name, "ab", ""));
    cluster
        .deployment("build-server", "ac", &mounting("/etc/build /home/build/plugins /tmp"))
        .deployment("grafana", "a", &mounting("/var/lib/grafana"))
        .workload("StatefulSet", "prometheus", "ab", "", &mounting("/prometheus"))
        .deployment("gateway", "aab", &mounting("/var/cache/nginx /run"))
        .deployment("metrics-server", "ac", &mounting("/tmp"))
        .deployment("ledger", "ab", "")
        .pdb("ledger", "minAvailable: 2")
        .workload("StatefulSet", "queue", "a", "", "")
        .workload("DaemonSet", "node-exporter", "abc", "", "")
        .bare("notebook", 'c', "")
}

/// The account of a run that has got as far as its plan.
fn planned(cluster: &Cluster, line: &str) -> (Account, Options) {
    let args = Args::parse_from(["safe-drain"].into_iter().chain(line.split(' ')));
    let nodes = match args.audit {
        true => cluster.0.nodes.iter().map(|node| vec![node.name().clone()]).collect(),
        false => vec![args.targets.iter().map(Str::from).collect()],
    };
    let options = Options::resolve(args, std::iter::empty()).unwrap();
    let inputs = Inputs { snapshot: &cluster.0, settings: &options.settings, access: None, now: noon() };
    let source = Source::Cluster { context: Some("prod".into()), server: "https://api.example.com".into() };
    let plan = Planner::new(inputs).plan_in_turns(&nodes);
    (Account { source: Some(source), plan, started: noon(), ..Account::default() }, options)
}

fn plan_screen(layout: &Layout, line: &str) -> String {
    let (account, options) = planned(&busy(), line);
    let verdict = if account.plan.is_blocked() { Verdict::Blocked } else { Verdict::Ready };
    format!("{}\n{}", plan::render(layout, &account, None), summary::render(layout, &account, &options, verdict))
}

const ACCEPTING: &str = "a --allow local-storage,local-scratch --surge=shop/deployment/ledger";

#[test]
fn a_plan_is_short_at_any_width() {
    for width in [80, 120, 160] {
        let screen = plan_screen(&Layout::plain(width, 24), "a");
        assert!(screen.lines().count() <= 40 && screen.lines().all(|line| line.len() <= width), "{screen}");
        assert_snapshot!(format!("plan_{width}"), screen);
    }
}

#[test]
fn what_is_accepted_is_one_line() {
    assert_snapshot!(plan_screen(&Layout::plain(80, 24), &format!("{ACCEPTING} --leave shop/deployment/grafanna")));
}

#[test]
fn the_data_of_a_pod_that_is_left_does_not_read_as_given_up() {
    let screen = plan_screen(&Layout::plain(80, 24), "c --leave local-storage");
    assert!(screen.contains("left on request") && !screen.contains("ACCEPTED"), "{screen}");
}

#[test]
fn a_node_that_dies_still_shows_its_blockers() {
    let screen = plan_screen(&Layout::plain(80, 24), "a --node-dies-in 2m");
    assert!(screen.contains("/var/lib/grafana") && screen.contains("minAvailable 2"), "{screen}");
}

#[test]
fn the_wide_plan_has_every_pod() {
    let mut layout = Layout::plain(80, 24);
    layout.shows_all = true;
    assert_snapshot!(plan_screen(&layout, "c"));
}

#[test]
fn the_status() {
    let record = serde_json::json!({
        "version": 1, "by": "ana@laptop", "at": "2027-01-02T09:30:00Z", "wasCordoned": false, "reason": "new disks",
        "failure": "no progress for 10m (--stall-timeout)",
    });
    let drained =
        format!("metadata: {{annotations: {{{}: '{record}'}}}}, spec: {{unschedulable: true}}", Record::ANNOTATION);
    let cluster = Cluster::of("a").node("b", &drained).node("c", "spec: {unschedulable: true}");
    let (mut account, options) = planned(&cluster, "--status");
    let overview = Overview::of(&cluster.0, &["a", "b", "c"].map(Str::from), noon());
    (account.next, account.overview) = (overview.next(&options.settings), Some(overview));
    let layout = Layout::plain(80, 24);
    assert_snapshot!(
        status::render(&layout, &account) + &summary::render(&layout, &account, &options, Verdict::Incomplete)
    );
}

#[test]
fn the_audit() {
    let (account, _) = planned(&busy(), "--audit");
    assert_snapshot!(audit::render(&Layout::plain(80, 24), &account));
}

fn question_screen(account: &Account, code: Code) -> String {
    let findings = account.plan.findings.iter().filter(|finding| finding.code == code).collect_vec();
    let question = Question { findings: &findings, is_surged: false };
    let menu = question.choices().into_iter().map(|(_, label)| format!("  {label}")).join("\n");
    format!("{}\n{}:\n{menu}", question.evidence(&Layout::plain(80, 24)), question.title())
}

#[test]
fn the_questions() {
    let (account, _) = planned(&busy(), "a");
    let questions =
        [Code::LocalStorage, Code::LocalScratch, Code::PdbBlocked].map(|code| question_screen(&account, code));
    let last = Layout::plain(80, 24).paragraph(&question::stakes(&account.plan, false), "");
    assert_snapshot!(format!("{}\n\n{last}", questions.join("\n")));
}

#[test]
fn a_question_about_many_workloads_fits_one_screen() {
    let add = |cluster: Cluster, at| cluster.deployment(&format!("app-{at}"), "ab", &mounting("/data"));
    let (account, _) = planned(&(0..40).fold(Cluster::of("ab"), add), "a");
    let screen = question_screen(&account, Code::LocalStorage);
    assert!(screen.lines().count() < 24 && screen.contains("more; choose"), "{screen}");
}

/// A drain in which every pod went but those of one workload.
fn drained_but(stuck: &str) -> (Account, Options) {
    let (mut account, options) = planned(&busy(), &format!("{ACCEPTING} --reason CHG-1042"));
    for entry in account.plan.pods.iter().filter(|entry| entry.moves()) {
        let has_gone = entry.workload.name != stuck;
        account.results.push(PodResult {
            outcome: has_gone.then_some(Outcome::Evicted),
            waiting_on: (!has_gone).then(|| "its replacement is in CrashLoopBackOff on b".into()),
            moved_to: has_gone.then(|| "c".into()),
            entry: entry.clone(),
            is_blocked: false,
            is_leaving: false,
            was_asked: has_gone,
            manifest: None,
            webhook_answer: None,
        });
    }
    account.reason.clone_from(&options.reason);
    (account, options)
}

#[test]
fn the_summaries() {
    let layout = Layout::plain(80, 24);
    let (account, options) = drained_but("");
    let done = summary::render(&layout, &account, &options, Verdict::Done);
    let (mut account, options) = drained_but("ledger");
    account.problem = Some("no progress for 10m (--stall-timeout)".into());
    account.next = vec![
        (format!("kubectl safe-drain {ACCEPTING} --context '' --yes"), "carry on"),
        ("kubectl safe-drain a --restore".into(), "undo"),
    ];
    assert_snapshot!(format!("{done}\n{}", summary::render(&layout, &account, &options, Verdict::Incomplete)));
}

#[test]
fn the_record_for_a_ticket() {
    let (mut account, options) = drained_but("");
    account.set(&"a".into(), Verdict::Done, None);
    let text = markdown::render(&account, &options, Verdict::Done);
    assert_snapshot!(
        text.lines().filter(|line| !line.starts_with("- Ended") && !line.starts_with("- Version")).join("\n")
    );
}

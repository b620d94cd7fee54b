//! Single steps of a drain, and `--verify`, on small clusters.

use clap::Parser;

use super::*;
use crate::cli::{Args, Options};
use crate::fixtures::{Cluster, UNREACHABLE, drained, noon};
use crate::plan::{Code, Planner, Settings};
use crate::snapshot::Store;
use crate::stored::{Awaited, PodRecord};

fn settings(arguments: &str) -> Settings {
    let words = ["safe-drain", "a"].into_iter().chain(arguments.split_whitespace());
    Settings::clone(&Options::resolve(Args::parse_from(words), std::iter::empty()).unwrap().settings)
}

fn inputs<'a>(cluster: &'a Cluster, settings: &'a Settings) -> Inputs<'a> {
    Inputs { snapshot: &cluster.0, settings, access: None, now: noon() }
}

fn start(inputs: Inputs<'_>, nodes: &[Str]) -> Drain {
    let mut drain = Drain::new(DrainOptions { wait_ready: true, ..DrainOptions::default() });
    drain.adopt(inputs, &Planner::new(inputs).plan(nodes));
    drain
}

fn out() -> String {
    drained(PodRecord::default())
}

#[test]
fn a_blocked_pod_ends_the_wait_of_its_own_node_only() {
    let (settings, nodes) = (settings("--no-surge"), || Cluster::of("cd").node("a", &out()).node("b", &out()));
    let mut drain = start(inputs(&nodes().deployment("web", "abc", ""), &settings), &["a".into(), "b".into()]);
    let blocked = drain.pods.get_mut("web-0").unwrap();
    blocked.wait = Some((Wait::Blocked(String::new()), noon()));
    let later = nodes().deployment("web", "aDc", "");
    let replacements = drain.awaited_replacements(&Census::new(inputs(&later, &settings)));
    drain.observe_outstanding(inputs(&later, &settings), replacements);
    assert_eq!(drain.outstanding.iter().map(|(item, _)| item.node.as_str()).collect_vec(), ["b"]);
}

#[test]
fn the_volumes_of_an_unreachable_node_are_awaited_unless_that_was_accepted() {
    let cluster =
        Cluster::of("").node("a", &format!("{}, status: {{volumesAttached: [{{name: disk}}], {UNREACHABLE}}}", out()));
    let ends = |arguments| {
        let settings = settings(arguments);
        let mut drain = start(inputs(&cluster, &settings), &["a".into()]);
        let step = drain.step(inputs(&cluster, &settings), Consistency::Fresh);
        (!step.ended.is_empty(), drain.record_for("a").unreachable_accepted)
    };
    assert_eq!(["", "--allow node-unreachable"].map(ends), [(false, false), (true, true)]);
}

#[test]
fn a_pod_that_was_to_preempt_a_placeholder_stays_once_that_is_gone() {
    let big = |priority| {
        format!("spec: {{priority: {priority}, containers: [{{name: main, resources: {{requests: {{cpu: 3}}}}}}]}}")
    };
    let beside = |priority: i32| {
        Cluster::of("b").node("a", &out()).deployment("web", "a", &big(0)).bare("other", 'b', &big(priority))
    };
    let settings = settings("--no-surge");
    let is_sent = |priority| {
        let mut drain = start(inputs(&beside(-10), &settings), &["a".into()]);
        assert!(drain.pods["web-0"].plan.preempts_placeholders());
        let step = drain.step(inputs(&beside(priority), &settings), Consistency::Watched);
        step.commands.iter().any(|command| matches!(command, Command::Pod(..)))
    };
    assert_eq!([-10, 0].map(is_sent), [true, false]);
}

#[test]
fn a_pod_that_loses_its_place_in_a_roll_serves_while_another_node_is_to_come_back() {
    let big = "spec: {containers: [{name: main, resources: {requests: {cpu: 3}}}]}";
    let free = || Cluster::of("bcd").node("a", &out()).deployment("web", "acd", big);
    let (free, taken) = (free(), free().bare("other", 'b', big));
    let settings = Settings { node_returns: true, ..settings("--no-surge") };
    let goes = |drain: &mut Drain, cluster: &Cluster| {
        (0..4).any(|_| {
            let step = drain.step(inputs(cluster, &settings), Consistency::Fresh);
            assert!(step.ended.is_empty());
            let (records, others): (Vec<_>, Vec<_>) =
                step.commands.into_iter().partition(|command| matches!(command, Command::Record(..)));
            records.into_iter().for_each(|record| drain.answer(inputs(cluster, &settings), record, Answer::Done));
            !others.is_empty()
        })
    };
    let held = || {
        let mut drain = start(inputs(&free, &settings), &["a".into()]);
        drain.options.expects_relief = true;
        assert!(!goes(&mut drain, &taken));
        drain
    };
    assert!(goes(&mut held(), &free), "its place is free again");
    let mut alone = held();
    alone.options.expects_relief = false;
    assert!(goes(&mut alone, &taken), "no other node will help");
}

#[test]
fn a_new_plan_in_mid_drain_calls_no_surge_of_its_own_a_leftover() {
    let cluster = |pods| Cluster::of("b").node("a", &out()).deployment("web", "a", pods);
    let (settings, released) = (settings(""), cluster("metadata: {labels: {safe-drain/released: 'true'}}"));
    let mut drain = start(inputs(&cluster(""), &settings), &["a".into()]);
    let has_leftover = |findings: &[Finding]| findings.iter().any(|finding| finding.code == Code::SurgeLeftover);
    assert!(has_leftover(&drain.plan_with(inputs(&released, &settings), &[]).findings));
    drain.step(inputs(&released, &settings), Consistency::AfterPause);
    assert!(!has_leftover(drain.later_findings()));
}

#[test]
fn verify_counts_a_replacement_on_a_drained_or_unreachable_node_as_down() {
    const MARKED: &str = "status: {conditions: [{type: Ready, status: 'False', reason: SafeDrainLeaving}]}";
    let holds = |node: &str, pods: &str| {
        let cluster = Cluster::of("").node("b", node).deployment("web", "b", pods);
        let workload = cluster.0.workload_of(cluster.0.pods.get("shop", "web-0").unwrap());
        let replacements = vec![Awaited { workload, ready: 1, stranded: 0 }];
        let cluster = cluster.node("a", &drained(PodRecord { replacements, ..PodRecord::default() }));
        verify::check(inputs(&cluster, &Settings::default()), &["a".into()]).2.is_empty()
    };
    let silent = format!("status: {{{UNREACHABLE}}}");
    assert_eq!(
        [holds("", ""), holds(&out(), ""), holds(&out(), MARKED), holds(&silent, MARKED)],
        [true, false, true, false]
    );
}

#[test]
fn verify_says_when_it_cannot_tell_whose_a_volume_is() {
    let mut cluster = Cluster::of("").node("a", &format!("{}, status: {{volumesAttached: [{{name: disk}}]}}", out()));
    cluster.0.volumes = Store::default();
    let (plan, ..) = verify::check(inputs(&cluster, &Settings::default()), &["a".into()]);
    assert_eq!(plan.findings.iter().map(|finding| finding.code).collect_vec(), [Code::Unchecked]);
}

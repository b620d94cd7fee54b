//! `--save-policy`: a policy file for a team to review, with the evidence for each new rule above it.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use itertools::Itertools;

use super::findings::{by_workload, patterns, without_covered_scratch};
use super::question::Answer;
use super::{Layout, yaml};
use crate::cli::Options;
use crate::plan::{Finding, Remedy};
use crate::policy::{Moving, Rule};

const WIDTH: usize = 100;

/// So that nobody answers questions for a file that cannot be written.
pub fn check(path: &Path) -> anyhow::Result<()> {
    let checks = || {
        ensure!(path.symlink_metadata().is_err(), "it exists, and is never overwritten");
        ensure!(folder_of(path).is_dir(), "its folder does not exist");
        Ok(())
    };
    checks().with_context(|| format!("cannot save the policy as {}", path.display()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.is_empty()).unwrap_or(Path::new("."))
}

/// A rule that is cut short can be a wider rule, so no part of a file is left behind.
pub fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    let written = fs::File::create_new(path).and_then(|mut file| {
        file.write_all(text.as_bytes()).and_then(|()| file.sync_all()).inspect_err(|_| drop(fs::remove_file(path)))
    });
    written.with_context(|| format!("cannot save the policy as {}", path.display()))
}

pub fn notice(path: &Path) -> String {
    format!("Saved the policy as {}. Review it, and pass it with --policy.", path.display())
}

/// The rules in force, the answers, and the open blockers commented out.
pub fn render(options: &Options, answers: &[(Answer, Finding)], findings: &[Finding]) -> String {
    let (policy, layout) = (&options.settings.policy, Layout::plain(WIDTH, 0));
    let answered = |kinds: &[Answer]| {
        let findings = answers.iter().filter(|(answer, _)| kinds.contains(answer)).map(|(_, finding)| finding);
        without_covered_scratch(findings)
    };
    let rule = |group: &[&Finding]| group.first().map_or_default(|finding| finding.rule());
    let pattern = |group: &[&Finding]| patterns(group.iter().copied()).concat();
    // They stand for the flag, which a policy cannot hold. Without it they would mean waiting.
    let is_implied = |rule: &&Rule| options.deletes_when_due && rule.pods.is_none() && rule.code.is_about_pdbs();
    let mut allow = entries(policy.allow.iter().filter(|rule| !is_implied(rule)));
    allow.extend(explained(&layout, &answered(&[Answer::Accept, Answer::AcceptForRoll]), "", rule));
    let has_answer: HashSet<_> = answers.iter().map(|(_, finding)| (finding.code, finding.identity())).collect();
    let open = findings.iter().filter(|it| it.is_open() && !has_answer.contains(&(it.code, it.identity())));
    let open = without_covered_scratch(open);
    let advice = (!open.is_empty()).then(|| STILL_BLOCKS.to_owned());
    let (surgeable, others): (Vec<_>, Vec<_>) = open.into_iter().partition(|it| it.remedies.contains(&Remedy::Surge));
    allow.extend(explained(&layout, &[others, surgeable.clone()].concat(), "# ", rule));
    let leave = [entries(&policy.leave), explained(&layout, &answered(&[Answer::Leave]), "", rule)].concat();
    let surge = [
        entries(&policy.surge),
        explained(&layout, &answered(&[Answer::Surge]), "", pattern),
        explained(&layout, &surgeable, "# ", pattern),
    ];
    // One key cannot be both `true` and a list, so a second document holds what is said of all workloads.
    let Moving { surge: always, no_surge: never, .. } = policy.moving;
    let of_all = [("surge", always, surge.concat()), ("noSurge", never, entries(&policy.no_surge))];
    let (mut lines, mut later) = (vec![HEAD.to_owned()], Vec::new());
    lines.extend(advice);
    lines.extend([list("allow", allow), list("deny", entries(&policy.deny)), list("leave", leave)].concat());
    for (key, all, entries) in of_all {
        let flag = (all == Some(true)).then(|| format!("{key}: true"));
        if entries.is_empty() { &mut lines } else { &mut later }.extend(flag);
        lines.extend(list(key, entries));
    }
    let order = [list("first", entries(&policy.order.first)), list("last", entries(&policy.order.last))].concat();
    lines.extend(list("order", order));
    lines.extend(moving(&policy.moving));
    lines.extend((!later.is_empty()).then(|| format!("---\n{}", later.join("\n"))));
    lines.join("\n") + "\n"
}

const HEAD: &str = "\
# A policy for kubectl safe-drain --policy. Review each rule: it holds for every drain from now on.
apiVersion: safe-drain/v1";
const STILL_BLOCKS: &str =
    "# What is commented out still blocks. Fix its cause, or uncomment one rule for it: a surge loses nothing.";

fn list(key: &str, entries: Vec<String>) -> Vec<String> {
    let head = (!entries.is_empty()).then(|| format!("{key}:"));
    head.into_iter().chain(entries.iter().map(|entry| format!("  {entry}"))).collect()
}

fn entries<T: ToString>(rules: impl IntoIterator<Item = T>) -> Vec<String> {
    rules.into_iter().map(|rule| format!("- {}", yaml::string(&rule.to_string()))).unique().collect()
}

fn explained(layout: &Layout, findings: &[&Finding], lead: &str, rule: impl Fn(&[&Finding]) -> String) -> Vec<String> {
    let by_code = findings.iter().copied().into_group_map_by(|finding| finding.code);
    let codes = by_code.keys().sorted();
    let groups = codes.flat_map(|code| by_workload(&by_code[code])).map(|group| (rule(&group), group));
    let mut lines = Vec::new();
    // The findings about nodes of one code have one rule between them.
    for (rule, groups) in &groups.chunk_by(|(rule, _)| rule.clone()) {
        let messages = groups.flat_map(|(_, group)| group).map(|finding| &finding.message).unique().take(3);
        lines.extend(layout.comment("", &messages.into_iter().join(" ")).lines().map(str::to_owned));
        lines.push(format!("{lead}- {}", yaml::string(&rule)));
    }
    lines
}

fn moving(moving: &Moving) -> Vec<String> {
    let Moving {
        surge: _,
        no_surge: _,
        traffic_delay,
        wait_for_jobs,
        no_wait_ready,
        timeout,
        stall_timeout,
        restore_on_failure,
        leave_load_balancers,
    } = *moving;
    let time = |value: Option<Duration>| value.map(|value| kube::core::Duration::from(value).to_string());
    let switch = |value: Option<bool>| value.map(|value| value.to_string());
    let settings = [
        ("trafficDelay", time(traffic_delay)),
        ("waitForJobs", switch(wait_for_jobs)),
        ("noWaitReady", switch(no_wait_ready)),
        ("timeout", time(timeout)),
        ("stallTimeout", time(stall_timeout)),
        ("restoreOnFailure", switch(restore_on_failure)),
        ("leaveLoadBalancers", time(leave_load_balancers)),
    ];
    settings.into_iter().filter_map(|(key, value)| Some(format!("{key}: {}", value?))).collect()
}

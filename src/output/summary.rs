//! The last thing on the screen: how it ended, what is still there, and what to run next.

use console::Style;
use indexmap::IndexMap;
use itertools::Itertools;

use super::findings::without_covered_scratch;
use super::layout::line;
use super::report::{PodOutcome, outcome_of};
use super::{Account, Layout, Verdict, saved_policy, status};
use crate::cli::{Mode, Options};
use crate::drain::{Outcome, PodResult};
use crate::plan::Consent;
use crate::text::{count, some_of};

pub fn render(layout: &Layout, account: &Account, options: &Options, verdict: Verdict) -> String {
    let mut blocks = Vec::new();
    let remaining = remaining(account, verdict);
    if !remaining.is_empty() {
        blocks.push(format!("\n{}", layout.table(&["WHAT", "STATE", "WHY"], remaining)));
    }
    let saved = account.results.iter().filter_map(|result| Some((result.entry.pod.key(), result.manifest.as_ref()?)));
    let saved = saved
        .map(|(pod, path)| layout.paragraph(&format!("The manifest of {pod} is saved in {}", path.display()), "  "));
    let notes = account
        .nodes
        .iter()
        .filter_map(|(name, node)| Some(layout.paragraph(&format!("{name}: {}", node.note.as_ref()?), "  ")));
    let style = match verdict {
        Verdict::Ready | Verdict::Done => Style::new().green(),
        Verdict::Declined => Style::new(),
        _ => Style::new().red(),
    };
    let next = account.next.iter().map(|(command, effect)| layout.pasteable("  ", Some(command), effect));
    let policy = options.save_policy.as_deref().filter(|_| options.mode == Mode::Audit && account.has_saved_policy);
    let policy = policy.map(|path| layout.paragraph(&saved_policy::notice(path), ""));
    let headline = layout.heading(&headline(account, options, verdict), style);
    blocks.push(saved.chain(notes).chain([headline]).chain(policy).chain(next).join("\n"));
    blocks.join("\n\n")
}

fn remaining(account: &Account, verdict: Verdict) -> Vec<Vec<Vec<String>>> {
    let is_news = |result: &&PodResult| !result.entry.role.is_routine() && !has_gone(result);
    // What went wrong comes last, where the eye is.
    let is_trouble = |result: &&PodResult| !result.outcome.as_ref().is_some_and(Outcome::is_success);
    let pods = account.results.iter().filter(is_news).sorted_by_key(is_trouble);
    let mut groups = IndexMap::<_, Vec<String>>::new();
    pods.for_each(|result| groups.entry(outcome_of(result)).or_default().push(result.entry.pod.key().to_string()));
    let pods =
        groups.into_iter().map(|((outcome, why), pods)| vec![pods, line(outcome), line(why.unwrap_or_default())]);
    let others = account.waiting.iter().filter(|_| verdict != Verdict::Done).map(|item| {
        vec![
            line(item.subject.as_deref().or(item.node.as_deref()).unwrap_or("this run")),
            line("pending"),
            line(&item.reason),
        ]
    });
    pods.chain(others).collect()
}

fn has_gone(result: &PodResult) -> bool {
    matches!(outcome_of(result).0, PodOutcome::Evicted | PodOutcome::Gone)
}

pub fn headline(account: &Account, options: &Options, verdict: Verdict) -> String {
    let names = account.node_names();
    let (nodes, is) = match names.len() {
        1 => (some_of(&names, 1), "is"),
        number => (count(number, "node"), "are"),
    };
    let moved = count(account.results.iter().filter(|result| result.entry.moves() && has_gone(result)).count(), "pod");
    let remain = account.results.iter().any(|result| !result.entry.role.is_routine() && !has_gone(result));
    let but = if remain { ", apart from the pods above" } else { "" };
    let problem = account.problem.as_deref().unwrap_or_default().trim_end_matches('.');
    let open = || account.plan.findings.iter().chain(&account.run_findings).filter(|finding| finding.is_open());
    let codes = || without_covered_scratch(open()).iter().map(|finding| finding.code).unique().join(", ");
    let in_vain = account.plan.findings.iter().filter(|it| it.consent == Consent::WaitsInVain && !it.is_foregone);
    let in_vain = in_vain.flat_map(|finding| &finding.pod);
    let in_vain = some_of(in_vain.map(|pod| &pod.workload).unique(), 3);
    let ready = || account.verdicts(verdict).into_values().filter(|verdict| *verdict == Verdict::Ready).count();
    match (verdict, options.mode) {
        (_, Mode::Status) if let Some(overview) = &account.overview => status::headline(overview),
        (Verdict::Ready | Verdict::Blocked, Mode::Audit) => {
            format!("{} of {} could be drained.", ready(), count(names.len(), "node"))
        }
        (Verdict::Ready, _) if !in_vain.is_empty() => {
            format!(
                "No open blocker, but the drain cannot finish until a PDB of {in_vain} is changed. Nothing was changed."
            )
        }
        (Verdict::Ready, _) => "No open blocker. Nothing was changed.".to_owned(),
        (Verdict::Blocked, _) => format!("Blocked by {}. Nothing was changed.", codes()),
        (Verdict::Declined, _) => "Declined. Nothing was changed.".to_owned(),
        (Verdict::Done, Mode::Restore) => format!("{nodes} {is} restored."),
        (Verdict::Done, Mode::Verify) => format!("{nodes} {is} drained{but}."),
        (Verdict::Done, _) if options.roll.is_some() => {
            format!("The roll of {nodes} is complete; this run moved {moved}.")
        }
        (Verdict::Done, _) => format!("{nodes} {is} drained and may be switched off{but}; {moved} moved."),
        (Verdict::Incomplete, Mode::Verify) => format!("{nodes} {is} not drained."),
        (Verdict::Incomplete, Mode::Restore) => format!("Not fully restored: {problem}."),
        (Verdict::Incomplete, _) => format!("Not finished: {problem}. {moved} moved."),
        (Verdict::Interrupted, Mode::Drain) => format!("Interrupted; {moved} moved."),
        (Verdict::Interrupted, _) => "Interrupted.".to_owned(),
        (Verdict::Error, _) => format!("error: {problem}"),
    }
}

//! The conversation: show the plan, put each blocker to the user, and ask whether to proceed.

use std::io;
use std::sync::Arc;

use itertools::Itertools;

use super::{Run, Stop, turn};
use crate::cluster::read::Reading;
use crate::output::{self, prompt};

use crate::plan::{Code, Finding, Remedy, Subject};
use crate::text::{count, quoted, some_of};

/// The menu does not fold its question.
const LONGEST_QUESTION: usize = 76;

pub struct Agreed {
    pub reading: Reading,
    /// Time has passed at a prompt, so the reading is old.
    pub was_asked: bool,
    /// The flags that give the same answers.
    pub flags: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ask {
    IfThePlanNeedsIt,
    Regardless,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Abort,
    Accept,
    AcceptForRoll,
    Leave,
    Surge,
    OneByOne,
}

pub async fn obtain(run: &mut Run<'_>, ask: Ask) -> Result<Agreed, Stop> {
    let reading = turn::first_plan(run).await?;
    let (options, plan) = (run.options, &run.account.plan);
    let flags_change_nodes =
        options.roll.is_some() || options.restore_on_failure || options.leave_load_balancers.is_some();
    let would_change = plan.changes_anything() || (flags_change_nodes && !plan.nodes.is_empty());
    let needs_answer = !run.has_consent && (ask == Ask::Regardless || plan.is_blocked() || would_change);
    let will_ask = needs_answer && prompt::is_possible();
    let render = |layout: &_| output::plan::render(layout, run.account, options.roll.as_ref());
    if will_ask {
        run.ui.show_before_asking(render);
    } else if options.format.is_for_people() {
        run.ui.show(render);
    }
    let mut agreed = Agreed { reading, was_asked: will_ask, flags: Vec::new() };
    if will_ask {
        run.lock.release().await;
        run.watchdog.unless_interrupted(converse(run, &mut agreed)).await?;
        run.has_consent = true;
        run.watchdog.restart();
    } else if plan.is_blocked() {
        return Err(Stop::Blocked);
    } else if needs_answer {
        return Err(Stop::Unasked);
    }
    Ok(agreed)
}

async fn converse(run: &mut Run<'_>, agreed: &mut Agreed) -> Result<(), Stop> {
    let mut shown = run.account.plan.findings.clone();
    while let Some(code) =
        run.account.plan.findings.iter().filter(|finding| finding.is_open()).map(|finding| finding.code).min()
    {
        let open = run
            .account
            .plan
            .findings
            .iter()
            .filter(|finding| finding.is_open() && finding.code == code)
            .cloned()
            .collect_vec();
        // One answer can raise a blocker that the plan did not have.
        let new = open.iter().filter(|finding| !shown.contains(finding)).cloned().collect_vec();
        if !new.is_empty() {
            run.ui.aside(|layout| output::plan::render_findings(layout, &new, run.account.plan.nodes.len() > 1));
            shown.extend(new);
        }
        let groups = open.iter().into_group_map_by(|finding| prompt::subject(&[finding]));
        let groups = groups.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).collect_vec();
        let named = format!("{code}: {}", some_of(groups.iter().map(|(name, _)| name), 2));
        let is_long = named.len() > LONGEST_QUESTION && groups.len() > 1;
        let noun = if code.is_about_pods() { "workload" } else { "node" };
        let question = if is_long { format!("{code}: {}", count(groups.len(), noun)) } else { named };
        match ask(run, &question, &open.iter().collect_vec(), groups.len() > 1).await? {
            Answer::OneByOne => {
                for (name, group) in &groups {
                    let answer = ask(run, &format!("{code}: {name}"), group, false).await?;
                    apply(run, agreed, answer, group)?;
                }
            }
            answer => apply(run, agreed, answer, &open.iter().collect_vec())?,
        }
        turn::replan(run, &agreed.reading)?;
    }
    if !agreed.flags.is_empty() {
        let flags = agreed.flags.iter().unique().join(" ");
        run.ui.aside(|layout| {
            format!(
                "\nThe same answers in a script:\n{}\n",
                layout.pasteable("  ", Some(&format!("--yes {flags}")), "")
            )
        });
    }
    let plan = &run.account.plan;
    let moves = count(plan.pods.iter().filter(|entry| entry.moves()).count(), "pod");
    let nodes = if plan.nodes.len() == 1 { some_of(plan.node_names(), 1) } else { count(plan.nodes.len(), "node") };
    let summary = match run.options.roll {
        Some(_) => format!("This drains {nodes} in turn and runs the command on each."),
        None if plan.changes_anything() => format!("This cordons {nodes} and moves {moves}."),
        None => format!("This finishes the drain of {nodes}."),
    };
    proceed(&summary).await
}

pub async fn proceed(summary: &str) -> Result<(), Stop> {
    if prompt::proceed(summary).await.map_err(abandoned)? { Ok(()) } else { Err(Stop::Declined) }
}

fn abandoned(error: io::Error) -> Stop {
    if error.kind() == io::ErrorKind::Interrupted { Stop::Interrupted } else { Stop::Declined }
}

async fn ask(run: &Run<'_>, question: &str, findings: &[&Finding], can_split: bool) -> Result<Answer, Stop> {
    let all_offer = |remedy| findings.iter().all(|finding| finding.remedies.contains(&remedy));
    let is_surged =
        |finding: &&Finding| finding.pod.as_ref().is_some_and(|pod| run.settings.policy.answers.surges(&pod.workload));
    let effects = findings
        .iter()
        .flat_map(|finding| &finding.remedies)
        .find_map(|remedy| if let Remedy::Allow(effect) = remedy { Some(*effect) } else { None });
    let may_come_again = findings.iter().all(|finding| finding.pod.as_ref().is_some_and(|pod| pod.may_come_again));
    let scope = if may_come_again { " for these pods only" } else { "" };
    let choices = [
        Some((Answer::Abort, "Abort".to_owned())),
        Some((Answer::Accept, format!("Accept{scope}: {}", effects.unwrap_or("go on anyway")))),
        may_come_again.then(|| {
            (Answer::AcceptForRoll, "Accept for the whole roll, as replacements can land on later nodes".to_owned())
        }),
        all_offer(Remedy::Leave).then(|| (Answer::Leave, "Leave the pods here, for a reboot in place".to_owned())),
        (all_offer(Remedy::Surge) && !findings.iter().any(is_surged))
            .then(|| (Answer::Surge, "Surge: start the replacements first".to_owned())),
        can_split.then(|| (Answer::OneByOne, "Choose workload by workload".to_owned())),
    ];
    let (answers, labels): (Vec<_>, Vec<_>) = choices.into_iter().flatten().unzip();
    let chosen = prompt::choose(question.trim_end_matches([':', ' ']), &labels).await.map_err(abandoned)?;
    Ok(answers.get(chosen).copied().unwrap_or(Answer::Abort))
}

fn apply(run: &mut Run<'_>, agreed: &mut Agreed, answer: Answer, findings: &[&Finding]) -> Result<(), Stop> {
    let answers = &mut Arc::make_mut(&mut run.settings).policy.answers;
    for finding in findings {
        let rule = rule_for(finding.code, finding.pod.as_ref());
        agreed.flags.push(match answer {
            Answer::Abort | Answer::OneByOne => return Err(Stop::Blocked),
            Answer::Accept => {
                answers.accept(finding);
                format!("--allow {}", quoted(&rule))
            }
            Answer::AcceptForRoll => {
                answers.accept_for_workload(finding);
                format!("--allow {}", quoted(&rule))
            }
            Answer::Leave => {
                answers.leave(finding);
                format!("--leave {}", quoted(&rule))
            }
            Answer::Surge => {
                answers.surge(finding);
                "--surge".to_owned()
            }
        });
    }
    Ok(())
}

/// A script meets the replacements of these pods.
fn rule_for(code: Code, pod: Option<&Subject>) -> String {
    pod.map_or_else(|| code.to_string(), |pod| format!("{code}={}", pod.glob_with_replacements()))
}

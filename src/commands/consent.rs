//! The conversation: show the plan, put each blocker to the user, and ask whether to proceed.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use itertools::Itertools;

use super::{Run, Stop, preview, turn};
use crate::cluster::read::Reading;
use crate::output::question::{self, Answer, Question};
use crate::output::{self, prompt};

use crate::plan::{Finding, Remedy, Severity, Subject};

pub struct Agreed {
    pub reading: Reading,
    /// Time has passed at a prompt, so the reading is old.
    pub was_asked: bool,
    /// The flags that give the same answers.
    pub flags: Vec<String>,
    answers: Vec<(Answer, Finding)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ask {
    IfThePlanNeedsIt,
    Regardless,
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
    let mut agreed = Agreed { reading, was_asked: will_ask, flags: Vec::new(), answers: Vec::new() };
    if !will_ask {
        preview::save_policy(options, run.ui, &[], run.account)?;
        return match run.account.plan.is_blocked() {
            true => Err(Stop::Blocked),
            false if needs_answer => Err(Stop::Unasked),
            false => Ok(agreed),
        };
    }
    run.lock.release().await;
    run.watchdog.unless_interrupted(converse(run, &mut agreed)).await?;
    run.has_consent = true;
    run.watchdog.restart();
    Ok(agreed)
}

async fn converse(run: &mut Run<'_>, agreed: &mut Agreed) -> Result<(), Stop> {
    let settled = settle_blockers(run, agreed).await;
    if !agreed.flags.is_empty() && settled.is_ok() {
        run.ui.aside(|layout| question::script_flags(layout, &agreed.flags));
    }
    if matches!(settled, Ok(()) | Err(Stop::Blocked)) {
        preview::save_policy(run.options, run.ui, &agreed.answers, run.account)?;
    }
    settled?;
    proceed(&question::stakes(&run.account.plan, run.options.roll.is_some())).await
}

/// An answer can clear other blockers or raise new ones, so each is followed by a new plan.
async fn settle_blockers(run: &mut Run<'_>, agreed: &mut Agreed) -> Result<(), Stop> {
    let key = |finding: &Finding| (finding.code, finding.severity, finding.identity());
    let mut shown: HashSet<_> = run.account.plan.findings.iter().map(key).collect();
    loop {
        let plan = &run.account.plan;
        let matters = |finding: &&Finding| !finding.allowed && finding.severity != Severity::Info;
        let new = plan.findings.iter().filter(matters).filter(|it| shown.insert(key(it))).cloned().collect_vec();
        if !new.is_empty() {
            run.ui.aside(|layout| output::plan::render_findings(layout, &new, plan.nodes.len() > 1));
        }
        let open = plan.findings.iter().filter(|finding| finding.is_open()).cloned().min_set_by_key(|it| it.code);
        let open = open.iter().collect_vec();
        if open.is_empty() {
            return Ok(());
        }
        match ask(run, &open).await? {
            Answer::OneByOne => {
                for group in question(run, &open).groups() {
                    let answer = ask(run, &group).await?;
                    apply(run, agreed, answer, &group)?;
                }
            }
            answer => apply(run, agreed, answer, &open)?,
        }
        turn::replan(run, &agreed.reading)?;
    }
}

pub async fn proceed(summary: &str) -> Result<(), Stop> {
    if prompt::proceed(summary).await.map_err(abandoned)? { Ok(()) } else { Err(Stop::Declined) }
}

fn abandoned(error: io::Error) -> Stop {
    if error.kind() == io::ErrorKind::Interrupted { Stop::Interrupted } else { Stop::Declined }
}

fn question<'a>(run: &Run<'_>, findings: &'a [&'a Finding]) -> Question<'a> {
    let surgeable = findings.iter().filter(|finding| finding.remedies.contains(&Remedy::Surge));
    let is_surged =
        surgeable.flat_map(|finding| &finding.pod).all(|pod| run.settings.policy.answers.surges(&pod.workload));
    Question { findings, is_surged }
}

async fn ask(run: &Run<'_>, findings: &[&Finding]) -> Result<Answer, Stop> {
    let question = question(run, findings);
    run.ui.aside(|layout| question.evidence(layout));
    let (answers, labels): (Vec<_>, Vec<_>) = question.choices().into_iter().unzip();
    let chosen = prompt::choose(&question.title(), &labels).await.map_err(abandoned)?;
    Ok(answers.get(chosen).copied().unwrap_or(Answer::Abort))
}

fn apply(run: &mut Run<'_>, agreed: &mut Agreed, answer: Answer, findings: &[&Finding]) -> Result<(), Stop> {
    let answers = &mut Arc::make_mut(&mut run.settings).policy.answers;
    for &finding in findings {
        let remedy = match answer {
            Answer::Abort | Answer::OneByOne => return Err(Stop::Blocked),
            Answer::Accept => {
                answers.accept(finding);
                Remedy::Allow("")
            }
            Answer::AcceptForRoll => {
                answers.accept_for_workload(finding);
                Remedy::Allow("")
            }
            Answer::Leave => {
                answers.leave(finding);
                Remedy::Leave
            }
            // The others are asked about again.
            Answer::Surge if !finding.remedies.contains(&Remedy::Surge) => continue,
            Answer::Surge => {
                answers.surge(finding);
                Remedy::Surge
            }
        };
        agreed.flags.extend(remedy.describe(finding.code, &finding.pod.iter().map(Subject::pattern).collect_vec()).0);
        agreed.answers.push((answer, finding.clone()));
    }
    Ok(())
}

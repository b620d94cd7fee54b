//! `--verify`.

use super::{Run, Stop};
use crate::cluster::read::Depth;
use crate::drain::verify;
use crate::output::{self, Verdict};

pub async fn run(run: &mut Run<'_>) -> Result<Verdict, Stop> {
    let reading = run.watchdog.while_reading(run.read(run.options.targets.clone(), Depth::Exact)).await?;
    let (mut plan, results, faults) = verify::check(run.inputs(&reading.snapshot), &reading.resolved.nodes);
    run.settings.policy.apply(&mut plan.findings);
    for name in &reading.resolved.nodes {
        let has_pods = results.iter().any(|result| result.outcome.is_none() && result.entry.pod.node() == name);
        let holds = !has_pods && !plan.is_blocked() && faults.iter().all(|fault| fault.node.as_ref() != Some(name));
        run.account.set(name, if holds { Verdict::Done } else { Verdict::Incomplete }, None);
    }
    if run.options.format.is_for_people() && !plan.findings.is_empty() {
        run.ui.show(|layout| output::plan::render_findings(layout, &plan.findings, false));
    }
    run.account.note_missing(&reading.resolved.missing, Verdict::Done);
    (run.account.plan, run.account.results, run.account.waiting) = (plan, results, faults);
    match run.account.nodes.values().all(|node| node.verdict == Verdict::Done) {
        true => Ok(Verdict::Done),
        false => Err(Stop::Incomplete("not drained".into())),
    }
}

//! Drains, timed to the same end for both: the command has returned and every workload has recovered.

use std::time::Instant;

use anyhow::Result;
use lab::*;

use super::Bench;
use super::measure::Sample;

/// Its own rate limit and sleeps set its time, which so hardly varies.
const KUBECTL_RUNS: usize = 1;

pub fn compare(bench: &Bench, scene: impl Fn(&Lab), targets: &str, flags: &str) -> Result<()> {
    let kubectl = time(KUBECTL_RUNS, &scene, |lab| lab.kubectl("drain --ignore-daemonsets").args(targets))?
        .print("kubectl drain");
    let ours = time(bench.runs, &scene, |lab| lab.program(&bench.plugin).args("--yes").args(targets).args(flags))?;
    ours.print_against("safe-drain", kubectl);
    Ok(())
}

pub fn roll(bench: &Bench, nodes: usize) -> Result<()> {
    const LOOP: &str = "for node in $(kubectl get nodes -o name); do kubectl drain $node; kubectl uncordon $node; done";
    let scene = |lab: &Lab| {
        lab.add(pool("old", nodes));
        lab.add(apps(nodes).flat_map(|app| [deployment(&app, 5).starts_in(0.5), pdb(&app).max_unavailable(1)]));
    };
    let kubectl =
        time(KUBECTL_RUNS, scene, |lab| lab.program("sh").arg("-ec").arg(LOOP))?.print("a loop of kubectl drain");
    let ours = time(bench.runs, scene, |lab| lab.program(&bench.plugin).args("--yes -l pool=old -- true"))?;
    ours.print_against("safe-drain -- true", kubectl);
    Ok(())
}

fn time(runs: usize, scene: impl Fn(&Lab), drain: impl Fn(&Lab) -> Invocation) -> Result<Sample> {
    Sample::median(runs, || {
        let lab = Lab::start()?;
        scene(&lab);
        let pods = lab.list(Kind::Pod).len();
        let started = Instant::now();
        Sample::of(&drain(&lab))?;
        wait_until("recovery", || lab.kubelets().seen_so_far().has_recovered());
        let seconds = started.elapsed().as_secs_f64();
        let history = lab.history();
        Ok(Sample {
            seconds,
            requests: Some(lab.requests().len() as f64),
            moves_per_pod: Some(history.terminations.len() as f64 / pods as f64),
            outages: Some(history.outages().len() as f64),
            ..Sample::default()
        })
    })
}

/// Each pod on `node-a` has a sibling on `node-b`.
pub fn full_node(lab: &Lab) {
    lab.add(["node-a", "node-b"].map(node));
    lab.add(apps(110).map(|app| deployment(&app, 2).one_per_node().starts_in(1.0).stops_in(1.0)));
    lab.add(["node-c", "node-d"].map(node));
}

pub fn behind_services(lab: &Lab) {
    full_node(lab);
    lab.add(apps(110).map(|app| service(&app)));
}

pub fn tight_budget(lab: &Lab, start_seconds: f64) {
    lab.add([node("node-a"), deployment("web", 8).starts_in(start_seconds), pdb("web").max_unavailable(1)]);
    lab.add(["node-b", "node-c"].map(node));
}

pub fn retire_pool(lab: &Lab) {
    lab.add(pool("old", 6));
    lab.add(apps(30).flat_map(|app| [deployment(&app, 6).starts_in(1.0).stops_in(1.0), pdb(&app).max_unavailable(2)]));
    lab.add(pool("new", 6));
}

pub fn apps(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|index| format!("app{index}"))
}

fn pool(name: &str, size: usize) -> impl Iterator<Item = Object> {
    (0..size).map(move |index| node(&format!("{name}-{index}")).labelled("pool", name))
}

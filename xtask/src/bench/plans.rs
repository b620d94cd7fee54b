//! Plans of a live cluster, against kubectl's dry runs.

use std::time::Duration;

use anyhow::Result;
use lab::*;

use super::Bench;
use super::drains::apps;
use super::fleet::{Fleet, Shape, TARGET};
use super::measure::Sample;

pub fn large(bench: &Bench, nodes: usize, shape: Shape) -> Result<()> {
    let lab = Lab::without_controllers()?;
    Fleet { nodes, shape }.fill(&lab);
    println!("  {nodes} nodes, {shape:?}");
    let time = |invocation: Invocation| Sample::median(bench.runs, || Sample::on(&lab, &invocation));
    time(lab.kubectl("drain --dry-run=client").arg(TARGET))?.print("kubectl drain --dry-run=client");
    // Only this one looks at budgets.
    let kubectl = time(lab.kubectl("drain --dry-run=server").arg(TARGET))?.print("kubectl drain --dry-run=server");
    time(lab.program(&bench.plugin).args("--plan -o json").arg(TARGET))?.print_against("safe-drain --plan", kubectl);
    let roll = format!("-l {ZONE} --plan --max-unavailable auto -- true");
    for (label, arguments) in [("--status", "--status"), ("--audit", "--audit"), ("--plan, a roll with auto", &roll)] {
        time(lab.program(&bench.plugin).args(arguments))?.print(&format!("safe-drain {label}"));
    }
    Ok(())
}

pub fn small(bench: &Bench) -> Result<()> {
    let lab = Lab::start()?;
    lab.add([node("node-a"), daemon_set("agent")]);
    lab.add(apps(10).flat_map(|app| [deployment(&app, 3), pdb(&app).max_unavailable(1)]));
    lab.add(["node-b", "node-c"].map(node));
    let far = lab.slow_link(Duration::from_millis(100));
    for (distance, kubeconfig) in [("on loopback", &*lab.kubeconfig(User::Operator)), ("100 ms away", far.kubeconfig())]
    {
        println!("  {distance}");
        let time = |invocation: Invocation| {
            let invocation = invocation.kubeconfig(kubeconfig);
            // kubectl caches discovery on its first run.
            Sample::of(&invocation)?;
            Sample::median(bench.runs, || Sample::on(&lab, &invocation))
        };
        let kubectl = time(lab.kubectl("drain node-a --ignore-daemonsets --dry-run=client"))?;
        kubectl.print("kubectl drain --dry-run=client");
        time(lab.program(&bench.plugin).args("node-a --plan"))?.print_against("safe-drain --plan", kubectl);
    }
    Ok(())
}

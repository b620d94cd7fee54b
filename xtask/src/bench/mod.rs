//! Times the plugin beside kubectl, on clusters that are the same for both.

mod drains;
mod dump;
mod fleet;
mod measure;
mod night;
mod plans;
mod traffic;

use std::env;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use lab::{Profile, build_plugin};

use fleet::Shape;

#[derive(clap::Args)]
pub struct Options {
    /// What to measure; all of it by default
    scenarios: Vec<Scenario>,
    /// Each figure is the median of this many runs, but for the drains of kubectl, which run once.
    /// Traffic adds its runs up, and each upgrade night has a cluster of its own [default: 5, but 1 for traffic and 3
    /// for upgrade_night]
    #[arg(long)]
    runs: Option<NonZeroUsize>,
    /// The size of the cluster [default: 500 for large_plan and shapes, 5000 for dump, 50 for roll, 24 for
    /// upgrade_night]
    #[arg(long, value_parser = clap::value_parser!(u16).range(4..))]
    nodes: Option<u16>,
    /// Measure this binary, and not a fresh release build
    #[arg(long)]
    plugin: Option<PathBuf>,
}

/// Those that report memory come first: a child's peak cannot read lower than this process's own.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Scenario {
    /// Plan one node of a large cluster, against kubectl's dry runs
    LargePlan,
    /// The same with many namespaces, many PDBs, fat pods and spread constraints
    Shapes,
    /// Plan and audit from a JSON and a YAML dump, against `jq empty`
    Dump,
    /// Plan a roll of 100 nodes and of 1,000, at each kind of width
    RollPlan,
    /// Plan a small cluster, near and 100 ms away, against kubectl's client dry run
    SmallPlan,
    /// Drain 110 pods that take 1 s to stop and 1 s to start
    FullNode,
    /// The same with each pod behind a Service
    BehindServices,
    /// Drain 8 replicas of which one may be down
    TightBudget,
    /// The same with 6 s starts, and --surge
    SlowStart,
    /// Drain 6 nodes with 180 pods under 30 PDBs
    RetirePool,
    /// Service every node in turn, against a loop of kubectl drain and uncordon
    Roll,
    /// Patch a half-full fleet with --max-unavailable auto, against kubectl in batches of 20%
    UpgradeNight,
    /// Count the HTTP requests that fail while a real node is drained, in both modes of kube-proxy
    Traffic,
}

struct Bench {
    plugin: PathBuf,
    runs: usize,
}

pub fn run(options: &Options) -> Result<()> {
    // Unoptimised simulated kubelets would take CPU from the control plane, which some scenarios are bound by.
    if cfg!(debug_assertions) && options.scenarios != [Scenario::Traffic] {
        let optimised = ["run", "--release", "--package", "xtask", "--example", "xtask", "--"];
        let status =
            lab::cargo().current_dir(env::current_dir()?).args(optimised).args(env::args_os().skip(1)).status()?;
        ensure!(status.success(), "the benchmark ended with {status}");
        return Ok(());
    }
    let plugin = match &options.plugin {
        Some(path) => path.canonicalize()?,
        None => build_plugin(Profile::Release)?,
    };
    let runs_or = |default| options.runs.map_or(default, NonZeroUsize::get);
    let bench = Bench { plugin, runs: runs_or(5) };
    let nodes_or = |default| usize::from(options.nodes.unwrap_or(default));
    let scenarios = if options.scenarios.is_empty() { Scenario::value_variants() } else { &options.scenarios };
    for scenario in scenarios {
        if let Some(value) = scenario.to_possible_value() {
            println!("{}: {}", value.get_name(), value.get_help().cloned().unwrap_or_default());
        }
        match scenario {
            Scenario::LargePlan => plans::large(&bench, nodes_or(500), Shape::Plain),
            Scenario::Shapes => {
                Shape::UNUSUAL.into_iter().try_for_each(|shape| plans::large(&bench, nodes_or(500), shape))
            }
            Scenario::Dump => dump::compare(&bench, nodes_or(5000)),
            Scenario::RollPlan => dump::roll_plans(&bench),
            Scenario::SmallPlan => plans::small(&bench),
            Scenario::FullNode => drains::compare(&bench, drains::full_node, "node-a", ""),
            Scenario::BehindServices => drains::compare(&bench, drains::behind_services, "node-a", ""),
            Scenario::TightBudget => drains::compare(&bench, |lab| drains::tight_budget(lab, 1.0), "node-a", ""),
            Scenario::SlowStart => drains::compare(&bench, |lab| drains::tight_budget(lab, 6.0), "node-a", "--surge"),
            Scenario::RetirePool => drains::compare(&bench, drains::retire_pool, "-l pool=old", ""),
            Scenario::Roll => drains::roll(&bench, nodes_or(50)),
            Scenario::UpgradeNight => night::compare(&bench.plugin, nodes_or(24), runs_or(3)),
            Scenario::Traffic => traffic::compare(&bench.plugin, runs_or(1)),
        }?;
        println!();
    }
    Ok(())
}

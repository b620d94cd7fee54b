//! Project chores, run as `cargo xtask`.

mod bench;
mod demo;
mod dist;
mod soak;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Project chores")]
enum Task {
    /// Drain a node of a small cluster that has each kind of blocker
    Demo(demo::Options),
    /// Time the plugin beside kubectl
    Bench(bench::Options),
    /// Drain random clusters while faults strike, and check every promise
    Soak(soak::Options),
    /// Build the release archive and the krew manifest
    Dist(dist::Options),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Soak(options) => soak::run(&options),
        Task::Dist(options) => dist::run(&options),
    }
}

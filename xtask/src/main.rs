//! Project chores, run as `cargo xtask`.

mod demo;
mod dist;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Project chores")]
enum Task {
    /// Drain a node of a small cluster that has each kind of blocker
    Demo(demo::Options),
    /// Build the release archive and the krew manifest
    Dist(dist::Options),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Dist(options) => dist::run(&options),
    }
}

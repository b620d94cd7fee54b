//! Project chores, run as `cargo xtask`.

mod demo;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Project chores")]
enum Task {
    /// Drain a node of a small cluster that has each kind of blocker
    Demo(demo::Options),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo(options) => demo::run(&options),
    }
}

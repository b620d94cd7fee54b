//! Seeded random clusters, drained and rolled while faults strike. An observer outside the plugin
//! checks its promises.

mod night;
mod promises;
mod scene;

use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use anyhow::{Result, ensure};

use scene::Scene;

#[derive(clap::Args)]
pub struct Options {
    /// How many clusters to drain
    #[arg(long, default_value_t = 100)]
    count: u64,
    /// The first cluster's seed. A seed fixes the cluster and the fault, but not every race
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many control planes to run at once
    #[arg(long, default_value = "2")]
    jobs: NonZeroUsize,
}

pub fn run(options: &Options) -> Result<()> {
    lab::programs()?;
    lab::plugin();
    let next = AtomicU64::new(0);
    let broken = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..options.jobs.get() {
            scope.spawn(|| {
                let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for seed in
                    indices.take_while(|index| *index < options.count).map(|index| options.seed.wrapping_add(index))
                {
                    if !holds(seed) {
                        broken.lock().expect("a healthy lock").push(seed);
                    }
                }
            });
        }
    });
    let broken = broken.into_inner()?;
    ensure!(broken.is_empty(), "these seeds failed: {broken:?}; repeat one with --count 1 --seed SEED");
    println!("{} clusters, no broken promise", options.count);
    Ok(())
}

fn holds(seed: u64) -> bool {
    let scene = Scene::random(seed);
    // The lab panics when it waits in vain, which must not end the other seeds.
    let outcome = std::panic::catch_unwind(|| night::rehearse(&scene));
    match &outcome {
        Ok(Ok(exits)) => println!("seed {seed}: {scene}: kept its promises ({exits})"),
        Ok(Err(error)) => println!("seed {seed}: {scene}: BROKEN: {error:?}"),
        Err(_) => println!("seed {seed}: {scene}: FAILED, as the panic above says"),
    }
    matches!(outcome, Ok(Ok(_)))
}

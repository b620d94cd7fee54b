//! Seeded random clusters, drained and rolled while faults strike. An observer that shares no code with the
//! plugin judges what its clients would see.

mod apps;
mod mishap;
mod night;
mod observer;
mod real;
mod scene;
mod world;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroUsize;
use std::panic::{RefUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use night::Ending;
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
    /// Use real nodes under HTTP load, one cluster at a time
    #[arg(long, conflicts_with = "jobs")]
    real: bool,
    /// Try this binary, and not a fresh debug build
    #[arg(long)]
    plugin: Option<PathBuf>,
    /// Where to keep the output of the runs that broke a promise [default: target/soak]
    #[arg(long)]
    logs: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    lab::programs()?;
    let plugin = match &options.plugin {
        Some(path) => path.canonicalize().with_context(|| format!("cannot find {}", path.display()))?,
        None => lab::plugin().to_owned(),
    };
    let logs = options.logs.clone().unwrap_or_else(|| lab::workspace().join("target/soak"));
    fs::create_dir_all(&logs)?;
    let (next, endings) = (AtomicU64::new(0), Mutex::new(BTreeMap::new()));
    thread::scope(|scope| {
        for _ in 0..if options.real { 1 } else { options.jobs.get() } {
            scope.spawn(|| {
                let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for index in indices.take_while(|index| *index < options.count) {
                    let seed = options.seed.wrapping_add(index);
                    let ending = match options.real {
                        true => try_scene(seed, &real::Scene::random(seed), real::play, &plugin, &logs),
                        false => try_scene(seed, &Scene::random(seed), night::play, &plugin, &logs),
                    };
                    endings.lock().expect("a healthy lock").insert(seed, ending);
                }
            });
        }
    });
    summarise(&endings.into_inner()?, &logs)
}

fn try_scene<S: Display + RefUnwindSafe>(
    seed: u64,
    scene: &S,
    play: fn(&S, &Path) -> (Ending, String),
    plugin: &Path,
    logs: &Path,
) -> Ending {
    // The lab panics when it waits in vain, which must not end the other seeds.
    let (ending, log) = catch_unwind(|| play(scene, plugin)).unwrap_or((Ending::LabFailed, String::new()));
    let mut text = format!("seed {seed}: {scene}: {ending}");
    if let Ending::Broken(breaches) = &ending {
        text.extend(breaches.iter().map(|(promise, evidence)| format!("\n    {promise}: {evidence}")));
        if let Err(error) = fs::write(logs.join(format!("{seed}.log")), format!("{text}\n{log}")) {
            eprintln!("cannot keep the log of seed {seed}: {error}");
        }
    }
    println!("{text}");
    ending
}

fn summarise(endings: &BTreeMap<u64, Ending>, logs: &Path) -> Result<()> {
    let (mut by_ending, mut by_promise) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, Vec<_>>::new());
    for (seed, ending) in endings {
        *by_ending.entry(ending.to_string()).or_default() += 1;
        if let Ending::Broken(breaches) = ending {
            breaches.keys().for_each(|promise| by_promise.entry(promise).or_default().push(seed));
        }
    }
    println!("\n{} clusters:", endings.len());
    by_ending.iter().for_each(|(ending, clusters)| println!("{clusters:>5} {ending}"));
    by_promise.iter().for_each(|(breach, seeds)| println!("{:>9} {breach}: seeds {seeds:?}", seeds.len()));
    let has_failed = endings.values().any(|ending| matches!(ending, Ending::Broken(_) | Ending::LabFailed));
    ensure!(!has_failed, "see {}, and repeat one with --count 1 --seed SEED", logs.display());
    Ok(())
}

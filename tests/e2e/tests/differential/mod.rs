//! Random clusters, with our prediction beside what the real control plane does.
//!
//! `DIFFERENTIAL_SEEDS` is a count of seeds, or a range such as `40..41`.

mod budgets;
mod placement;
mod random_objects;

use std::ops::Range;

use fastrand::Rng;
use lab::Lab;

/// What was compared, and where the two sides differed.
#[derive(Default)]
struct Score {
    outcomes: std::collections::BTreeMap<&'static str, usize>,
    disagreements: Vec<String>,
}

impl Score {
    fn count(&mut self, outcome: &'static str) {
        *self.outcomes.entry(outcome).or_default() += 1;
    }
}

fn seeds() -> Range<u64> {
    let wanted = std::env::var("DIFFERENTIAL_SEEDS").unwrap_or("2".into());
    let (first, end) = wanted.split_once("..").unwrap_or(("0", &wanted));
    let number = |text: &str| text.parse().expect("DIFFERENTIAL_SEEDS is a count or a range");
    number(first)..number(end)
}

fn compare(what: &str, scene: fn(&Lab, &mut Rng, &mut Score)) {
    let (mut score, mut failed) = (Score::default(), Vec::new());
    for seed in seeds() {
        scene(&Lab::new(), &mut Rng::with_seed(seed), &mut score);
        for disagreement in score.disagreements.drain(..) {
            eprintln!("seed {seed}: {disagreement}");
            failed.push(seed);
        }
    }
    let total: usize = score.outcomes.values().sum();
    println!("{total} {what} {:?}, {} disagreements", score.outcomes, failed.len());
    assert!(total > 0 && failed.is_empty(), "seeds that disagree: {failed:?}");
}

fn pick<T: Clone>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())].clone()
}

fn one_in(random: &mut Rng, chances: u8) -> bool {
    random.u8(..chances) == 0
}

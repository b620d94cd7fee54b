//! Random worlds.

use fastrand::Rng;

use super::world::{App, Limit, Node, Owner, Pdb, World};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Capacity {
    Ample,
    /// The other nodes have about as much free as the targets' pods need.
    Tight,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Apps {
    Plain,
    /// Some belong to an operator, and some can come back to a cordoned node.
    Awkward,
}

fn app(rng: &mut Rng, name: char, apps: Apps) -> App {
    let plain = plain_app(rng, name);
    match (apps == Apps::Awkward).then(|| rng.u8(..4)) {
        Some(0) => App { tolerates_cordon: true, ..plain },
        Some(1) => App { owner: Owner::Operator, pdb: None, min_ready_seconds: 0, ..plain },
        _ => plain,
    }
}

fn plain_app(rng: &mut Rng, name: char) -> App {
    let owners = [
        Owner::Rolling { max_surge: 1, max_unavailable: 0 },
        Owner::Rolling { max_surge: 1, max_unavailable: 1 },
        Owner::Rolling { max_surge: 2, max_unavailable: 2 },
        Owner::Recreate,
        Owner::StatefulSet { is_ordered: false },
        Owner::StatefulSet { is_ordered: true },
    ];
    let most = Limit::MaxUnavailable;
    let limits = [most(0), most(1), most(1), most(2), most(3), Limit::MinAvailable(1), Limit::MinPercent(50)];
    let pdb = Pdb { limit: pick(rng, &limits), always_allows: rng.bool(), status: Default::default(), version: 0 };
    App {
        name,
        owner: pick(rng, &owners),
        replicas: rng.u32(1..=5),
        cpu: rng.u32(1..=4),
        min_ready_seconds: pick(rng, &[0, 0, 3]),
        is_critical: rng.u8(..6) == 0,
        has_service: rng.bool(),
        tolerates_cordon: false,
        pdb: rng.bool().then_some(pdb),
        reaction: pick(rng, &[0, 0, 300, 8000]),
        start: pick(rng, &[0, 500, 2000]),
        stop: pick(rng, &[0, 1000, 4000]),
        acts_at: None,
    }
}

/// Returns it with the nodes to drain.
pub fn random(rng: &mut Rng, capacity: Capacity, kind: Apps) -> (World, Vec<char>) {
    let targets = ['a', 'b'][..rng.usize(1..=2)].to_vec();
    let apps: Vec<_> = ['p', 'q', 'r'].into_iter().take(rng.usize(1..=3)).map(|name| app(rng, name, kind)).collect();
    let homes: Vec<Vec<_>> =
        apps.iter().map(|app| (0..app.replicas).map(|_| pick(rng, &['a', 'a', 'b', 'c'])).collect()).collect();
    let load = |node: char| -> u32 {
        apps.iter()
            .zip(&homes)
            .map(|(app, homes)| app.cpu * homes.iter().filter(|home| **home == node).count() as u32)
            .sum()
    };
    let share = targets.iter().map(|&node| load(node)).sum::<u32>().div_ceil(4 - targets.len() as u32);
    let nodes = ['a', 'b', 'c', 'd'].map(|name| {
        let free = if capacity == Capacity::Ample { 500 } else { share + rng.u32(0..=2) };
        Node { name, cpu: (load(name) + free).max(1), is_cordoned: false }
    });
    let mut world = World::new(nodes.into(), apps, &homes);
    world.is_capricious = rng.u8(..4) == 0;
    (world, targets)
}

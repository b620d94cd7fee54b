//! A random cluster, what is asked of the plugin, and what goes wrong.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use lab::*;
use strum::VariantArray;

use super::apps::{App, DISK};
use super::mishap::{self, Mishap};

pub const POOL: (&str, &str) = ("pool", "old");

pub struct Scene {
    pub seed: u64,
    pub targets: Vec<String>,
    pub spares: Vec<String>,
    pub apps: Vec<App>,
    pub task: Task,
    pub surges: bool,
    pub is_tight: bool,
    /// What somebody else has done to the last target beforehand.
    pub prior: Option<Prior>,
    pub mishap: Mishap,
    /// How long into the run the mishap strikes.
    pub delay: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    Drain,
    /// With this `--max-unavailable`.
    Reboot(usize),
    RebootAuto,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prior {
    Cordoned,
    Drained,
}

impl Scene {
    pub fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let task = [Task::Reboot(1), Task::Reboot(2), Task::RebootAuto, Task::Replace].get(rng.usize(..8)).copied();
        let task = task.unwrap_or(Task::Drain);
        let targets = match task {
            Task::Drain => rng.usize(1..=2),
            Task::Reboot(1) | Task::Replace => 2,
            Task::Reboot(_) | Task::RebootAuto => rng.usize(3..=4),
        };
        let targets: Vec<_> = (0..targets).map(|index| format!("node-{index}")).collect();
        let spares: Vec<_> = (0..rng.usize(2..=3)).map(|index| format!("spare-{index}")).collect();
        let (surges, is_tight) = (rng.u8(..3) == 0, rng.u8(..4) == 0);
        let mishap =
            if rng.u8(..5) == 0 { Mishap::Nothing } else { Mishap::VARIANTS[rng.usize(..Mishap::VARIANTS.len())] };
        let keeps_nodes = task != Task::Replace;
        let prior = [Prior::Cordoned, Prior::Drained].get(rng.usize(..8)).copied();
        let prior = prior.filter(|_| keeps_nodes && targets.len() > 1);

        // A replacement has to be seen before it is ready, for it to be made to crash.
        let slower_by = if mishap == Mishap::CrashingReplacements { 2.0 } else { 0.0 };
        let mut apps = vec![App::deployment("first", rng, surges, slower_by)];
        apps.extend((0..rng.usize(3..=5)).map(|index| App::random(&format!("app{index}"), rng, surges)));
        apps.extend(App::constrained(rng));
        apps.extend(App::resident(rng, &targets[0]).into_iter().filter(|_| keeps_nodes));
        apps.extend(App::filling(rng, &spares).into_iter().filter(|_| is_tight));
        apps.extend(rng.bool().then(App::with_a_disk));
        apps.iter_mut().for_each(|app| app.is_awkward |= is_tight);
        let delay = Duration::from_millis(rng.u64(..if task == Task::Drain { 2500 } else { 12_000 }));
        Self { seed, targets, spares, apps, task, surges, is_tight, prior, mishap, delay }
    }

    /// The pods start on the targets, and the spare nodes join afterwards.
    pub fn build(&self) -> Lab {
        let lab = Lab::with(self.targets.iter().map(|name| self.node(name).labelled(POOL.0, POOL.1)));
        lab.add(self.apps.iter().flat_map(|app| app.objects.clone()));
        lab.add(self.spares.iter().map(|name| self.node(name)));
        self.targets.iter().chain(&self.spares).for_each(|node| lab.kubelets().start_heartbeat(node));
        if let Some(host) = lab.pods_of(DISK).first().and_then(Object::node_name) {
            lab.create(attachment(DISK, host));
            lab.patch_status(Kind::VolumeAttachment, DISK, json!({"attached": true}));
        }
        mishap::admit_colleague(&lab);
        lab
    }

    /// `node-2` and its successors are with `node-0` and `node-1`, so that some nodes can go together.
    pub fn node(&self, name: &str) -> Object {
        let zone = if name.ends_with('3') || name == "spare-1" { "west" } else { "east" };
        node(name).labelled(ZONE, zone).capacity("cpu", if self.is_tight { "4" } else { "64" })
    }

    pub fn app(&self, name: &str) -> Option<&App> {
        self.apps.iter().find(|app| app.name == name)
    }
}

impl fmt::Display for Scene {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { task, mishap, delay, .. } = self;
        let surge = if self.surges { ", --surge" } else { "" };
        let tight = if self.is_tight { ", tight" } else { "" };
        let prior = self.prior.map_or_default(|prior| format!(", one {prior:?} before"));
        write!(formatter, "{task:?} of {}{surge}{tight}{prior}, {mishap:?} after {delay:.1?}", self.targets.len())
    }
}

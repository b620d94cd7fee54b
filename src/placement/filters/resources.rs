//! NodeResourcesFit: what a pod requests, and whether a node has that much left.

use crate::placement::reason::{Reason, Verdict};
use crate::snapshot::{Container, Pod, PodSpec, Resources, Str};

pub fn is_sidecar(init: &Container) -> bool {
    init.restart_policy == "Always"
}

pub fn requests(pod: &Pod) -> Resources {
    let containers = peak(&pod.spec, |container| container_requests(pod, container));
    let own = &pod.spec.resources;
    let status = &pod.status;
    let whole = pod_level(&own.requests);
    // The status of a pod that sets none only sums up its containers.
    let whole = if whole.is_empty() {
        whole
    } else {
        pod_level(&held(pod, whole, [&status.allocated_resources, &status.resources.requests]))
    };
    whole.or(&containers).or(&pod_level(&own.limits)).plus(&pod.spec.overhead)
}

/// Overhead raises a limit, but does not set one.
pub fn limits(spec: &PodSpec) -> Resources {
    let limits = pod_level(&spec.resources.limits).or(&peak(spec, |container| container.resources.limits.clone()));
    limits.iter().map(|(name, limit)| (name.clone(), limit + spec.overhead.get(name).unwrap_or_default())).collect()
}

/// Only these can be set for the pod as a whole.
fn pod_level(stated: &Resources) -> Resources {
    if stated.is_empty() {
        return Resources::default();
    }
    let allowed =
        stated.iter().filter(|(name, _)| *name == "cpu" || *name == "memory" || name.starts_with("hugepages-"));
    allowed.map(|(name, amount)| (name.clone(), amount)).collect()
}

/// A limit alone requests that much.
fn container_requests(pod: &Pod, container: &Container) -> Resources {
    let wanted = container.resources.requests.or(&container.resources.limits);
    let Some(status) = pod.status.all_containers().find(|status| status.name == container.name) else { return wanted };
    held(pod, wanted, [&status.allocated_resources, &status.resources.requests])
}

/// During a resize the largest of what is wanted, allocated and in force is held, unless what is wanted is infeasible.
fn held(pod: &Pod, wanted: Resources, sizes: [&Resources; 2]) -> Resources {
    if sizes.iter().all(|size| size.is_empty() || **size == wanted) {
        return wanted;
    }
    let held = sizes[0].at_least(sizes[1]);
    let resize = pod.status.conditions.find("PodResizePending");
    if resize.is_some_and(|resize| resize.reason.as_deref() == Some("Infeasible")) {
        held.or(&wanted)
    } else {
        held.at_least(&wanted)
    }
}

/// The most that runs at once: each init container beside the sidecars before it, then all the rest.
fn peak(spec: &PodSpec, amount: impl Fn(&Container) -> Resources) -> Resources {
    let (mut running, mut startup) = (Resources::default(), Resources::default());
    for init in spec.init_containers.iter() {
        let during = running.plus(&amount(init));
        if is_sidecar(init) {
            running = during;
        } else {
            startup = startup.at_least(&during);
        }
    }
    spec.containers.iter().fold(running, |sum, container| sum.plus(&amount(container))).at_least(&startup)
}

/// Resources as the scheduler counts them: thousandths of a CPU, and whole units of all else.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Amounts {
    pods: i64,
    cpu: i64,
    memory: i64,
    others: Vec<(Str, i64)>,
}

impl From<&Resources> for Amounts {
    fn from(resources: &Resources) -> Self {
        let mut amounts = Self::default();
        for (name, quantity) in resources.iter() {
            match name.as_str() {
                "pods" => amounts.pods = quantity.units(),
                "cpu" => amounts.cpu = quantity.thousandths(),
                "memory" => amounts.memory = quantity.units(),
                _ => amounts.others.push((name.clone(), quantity.units())),
            }
        }
        amounts
    }
}

impl Amounts {
    pub fn requested_by(pod: &Resources) -> Self {
        Self { pods: 1, ..pod.into() }
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    pub fn leave_out(&mut self, names: &[Str]) {
        self.others.retain(|(name, _)| !names.contains(name));
    }

    fn combine(&mut self, other: &Self, both: impl Fn(i64, i64) -> i64) {
        self.pods = both(self.pods, other.pods);
        self.cpu = both(self.cpu, other.cpu);
        self.memory = both(self.memory, other.memory);
        for (name, amount) in &other.others {
            match self.others.iter_mut().find(|(own, _)| own == name) {
                Some((_, own)) => *own = both(*own, *amount),
                None => self.others.push((name.clone(), *amount)),
            }
        }
    }

    fn other(&self, name: &str) -> i64 {
        self.others.iter().find(|(own, _)| own == name).map_or(0, |(_, amount)| *amount)
    }

    /// Its own amount of each resource that `demand` asks for, in an order that depends only on `demand`.
    pub fn along<'s>(&'s self, demand: &'s Self) -> impl Iterator<Item = i64> + 's {
        let usual = [(demand.pods, self.pods), (demand.cpu, self.cpu), (demand.memory, self.memory)];
        let others = demand.others.iter().map(|(name, wanted)| (*wanted, self.other(name)));
        usual.into_iter().chain(others).filter(|(wanted, _)| *wanted > 0).map(|(_, own)| own)
    }

    /// Raises each amount to at least the other's.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    /// Of the CPU or the memory, whichever is higher.
    pub fn share_of(&self, whole: &Self) -> Option<f64> {
        let shares = [(self.cpu, whole.cpu), (self.memory, whole.memory)].into_iter().filter(|(_, whole)| *whole > 0);
        shares.map(|(part, whole)| part as f64 / whole as f64).reduce(f64::max)
    }

    /// In pods, CPU or memory.
    pub fn exceeds(&self, whole: &Self) -> bool {
        self.pods > whole.pods || self.share_of(whole).is_some_and(|share| share > 1.0)
    }

    /// For ordering: a CPU weighs about as much as 4 GiB.
    pub fn size(&self) -> i64 {
        self.cpu.saturating_add(self.memory >> 22)
    }

    /// For ordering: how much of this CPU and memory the loads leave free.
    pub fn share_left(&self, loads: &[&Self]) -> i128 {
        let share = |part: fn(&Self) -> i64| {
            let taken: i128 = loads.iter().map(|load| i128::from(part(load))).sum();
            (i128::from(part(self)) - taken) * 1000 / i128::from(part(self).max(1))
        };
        share(|amounts| amounts.cpu) + share(|amounts| amounts.memory)
    }
}

/// One bit for each resource of a demand that a node lacks: pods, CPU, memory, then the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shortage(u64);

impl Shortage {
    fn bit(position: usize) -> u64 {
        1 << position.min(63)
    }

    pub fn phrases(self, demand: &Amounts) -> Vec<String> {
        let names = ["pods", "cpu", "memory"].into_iter().chain(demand.others.iter().map(|(name, _)| name.as_str()));
        let lacking = names.enumerate().filter(|(position, _)| self.0 & Self::bit(*position) != 0);
        let phrase = |name| if name == "pods" { "Too many pods".to_owned() } else { format!("Insufficient {name}") };
        lacking.map(|(_, name)| phrase(name)).collect()
    }
}

/// A pod that asks for none of a resource fits even where that is overcommitted.
pub fn check(demand: &Amounts, allocatable: &Amounts, taken: &Amounts) -> Verdict<'static> {
    let lack = |position, wanted: i64, total: i64, taken: i64| {
        if wanted > 0 && wanted > total.saturating_sub(taken) { Shortage::bit(position) } else { 0 }
    };
    let mut lacking = lack(0, demand.pods, allocatable.pods, taken.pods)
        | lack(1, demand.cpu, allocatable.cpu, taken.cpu)
        | lack(2, demand.memory, allocatable.memory, taken.memory);
    for (position, (name, wanted)) in demand.others.iter().enumerate() {
        lacking |= lack(3 + position, *wanted, allocatable.other(name), taken.other(name));
    }
    Reason::Resources(Shortage(lacking)).unless(lacking == 0)
}

//! What a drain may do to a world, judged by the world's own counts. It uses no code of the product.

use std::collections::HashSet;

use super::world::{Owner, Pod, State, Time, World};

/// A watch and a request together take no longer than this.
const TIME_TO_LEARN: Time = 3000;

pub type Verdict = Result<(), String>;

#[derive(Default)]
pub struct Oracle {
    pub targets: Vec<char>,
    pub traffic_delay: Time,
    /// The apps of which the user has been told that they go down.
    pub announced_outages: HashSet<char>,
    /// The apps that have had a reason to stop a pod which is still in its Service.
    pub unmarkable: HashSet<usize>,
    /// A node that dies regardless leaves only the PDBs in force.
    pub is_dying: bool,
    /// The user has agreed to leave pods behind or Pending, which then do not count against the pace.
    pub has_consent: bool,
    /// Each app's replicas at the start. A later scale-up is no loss.
    pub replicas: Vec<u32>,
}

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(complaint()) }
}

impl Oracle {
    /// The other pods of its app that are Ready, and those of them that have been for `minReadySeconds`.
    fn others(world: &World, pod: &Pod) -> (u32, u32) {
        let proof = Time::from(world.apps[pod.app].min_ready_seconds) * 1000;
        let ready = || world.pods_of(pod.app).filter(|other| other.uid != pod.uid && other.is_ready());
        let is_proven = |other: &&Pod| matches!(other.state, State::Ready { since } if world.now - since >= proof);
        (ready().count() as u32, ready().filter(is_proven).count() as u32)
    }

    fn may_lose(&self, world: &World, pod: &Pod) -> Verdict {
        let (app, replicas) = (&world.apps[pod.app], self.replicas[pod.app]);
        let (ready, available) = Self::others(world, pod);
        let by_pdb = app.pdb.as_ref().map(|pdb| pdb.desired(replicas));
        require(ready >= by_pdb.unwrap_or(0), || format!("losing {} breaks its PDB", pod.name))?;
        let pace = match app.owner {
            Owner::Rolling { max_unavailable, .. } => max_unavailable.max(1),
            _ => 1,
        };
        let may_go_down = self.announced_outages.contains(&app.name);
        let floors = [
            ("its pace or PDB", by_pdb.unwrap_or(if self.has_consent { 0 } else { replicas.saturating_sub(pace) })),
            ("its majority", if app.is_stateful() && replicas >= 3 && !may_go_down { replicas / 2 + 1 } else { 0 }),
            ("staying up", u32::from(!may_go_down)),
        ];
        floors.into_iter().filter(|_| !self.is_dying).try_for_each(|(rule, floor)| {
            require(available >= floor, || {
                format!("losing {} leaves {available} available, and {rule} needs {floor}", pod.name)
            })
        })
    }

    pub fn may_mark(&self, world: &World, pod: &Pod) -> Verdict {
        require(world.apps[pod.app].has_service, || format!("{} is marked, but is in no Service", pod.name))?;
        require(Self::others(world, pod).0 > 0, || format!("{} is marked, but is the last ready pod", pod.name))?;
        self.may_lose(world, pod)
    }

    pub fn may_evict(&self, world: &World, pod: &Pod) -> Verdict {
        let is_on_target = pod.node.is_some_and(|node| self.targets.contains(&node));
        require(is_on_target, || format!("{} is evicted from another node", pod.name))?;
        require(pod.born < 0, || format!("{} is evicted although it came back", pod.name))?;
        let has_just_recovered = matches!(pod.state, State::Ready { since } if world.now - since < TIME_TO_LEARN);
        if !pod.is_well() || has_just_recovered {
            return Ok(());
        }
        self.may_lose(world, pod)?;
        let is_routed = world.apps[pod.app].has_service && Self::others(world, pod).1 > 0;
        let is_excused = self.is_dying || self.unmarkable.contains(&pod.app);
        let out_for = pod.marked.map_or(0, |since| world.now - since);
        require(!is_routed || is_excused || out_for >= self.traffic_delay, || {
            format!("{} stops {out_for} ms after it left its Service", pod.name)
        })
    }

    /// However a run ends, unless it is killed. A pod stays released only while handing it back could get it
    /// deleted in favour of one that has not proved itself.
    pub fn is_tidy(&self, world: &World) -> Verdict {
        let has_unproven = |app| world.pods_of(app).any(|pod| pod.is_well() && world.is_warming(pod));
        let is_untidy = |pod: &&Pod| pod.marked.is_some() || (pod.release.is_some() && !has_unproven(pod.app));
        let untidy = world.pods.iter().filter(|pod| pod.is_well()).find(is_untidy);
        require(untidy.is_none(), || format!("left out of its Service or its ReplicaSet: {untidy:?}"))
    }

    pub fn is_drained(&self, world: &World) -> Verdict {
        let remaining = world.pods.iter().find(|pod| pod.node.is_some_and(|node| self.targets.contains(&node)));
        require(remaining.is_none(), || format!("it reported success, but there is still {remaining:?}"))
    }

    /// Whatever is still on the targets stops with them.
    pub fn may_switch_off(&self, world: &World, were_up: &[bool]) -> Verdict {
        world.apps.iter().enumerate().try_for_each(|(index, app)| {
            let is_elsewhere = |pod: &&Pod| pod.node.is_some_and(|node| !self.targets.contains(&node));
            let ready = world.pods_of(index).filter(|pod| pod.is_ready()).filter(is_elsewhere).count() as u32;
            let by_pdb = app.pdb.as_ref().map_or(0, |pdb| pdb.desired(app.replicas));
            let is_affected = were_up[index] && world.pods_of(index).any(|pod| pod.born >= 0 || !is_elsewhere(&pod));
            let floor = by_pdb.max(u32::from(!self.announced_outages.contains(&app.name)));
            require(!is_affected || ready >= floor, || {
                format!("with the targets off, {} has {ready} ready pods", app.name)
            })
        })
    }

    pub fn is_whole(&self, world: &World) -> Verdict {
        world.apps.iter().enumerate().try_for_each(|(index, app)| {
            let ready = world.pods_of(index).filter(|pod| pod.is_ready()).count() as u32;
            require(ready >= self.replicas[index], || format!("it ended with {ready} ready pods of {}", app.name))
        })
    }
}

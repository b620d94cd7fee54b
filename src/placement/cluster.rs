//! The cluster as the scheduler sees it, prepared once for any number of questions.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;

use super::census::Censuses;
use super::filters::attach_limits::AttachLimits;
use super::filters::pod_affinity::Repellers;
use super::filters::resources::Amounts;
use super::filters::volume_restrictions::ExclusiveClaims;
use super::load::Load;
use super::shortlist::Shortlists;
use crate::memo::Memo;
use crate::snapshot::{Node, Pod, Snapshot};

/// A position in `Cluster::hosts`.
pub type HostId = usize;

pub struct Host<'a> {
    pub node: &'a Node,
    /// Whether the snapshot holds all of its pods.
    pub is_covered: bool,
    pub allocatable: Amounts,
    pub attach_limits: AttachLimits,
    /// Terminating pods hold their room; finished ones do not.
    pub residents: Vec<&'a Pod>,
    /// Pending pods for which the scheduler is making room here.
    pub nominees: Vec<&'a Pod>,
    pub load: Load,
}

pub struct Cluster<'a> {
    pub snapshot: &'a Snapshot,
    /// The covered ones first, and the emptiest first among them, so that a search ends early.
    pub hosts: Vec<Host<'a>>,
    pub lowest_priority: i32,
    pub shortlists: Shortlists<'a>,
    pub censuses: Censuses,
    ids: HashMap<&'a str, HostId>,
    loads_from: Memo<i32, Vec<Load>>,
    repellers: OnceLock<Repellers>,
    exclusive_claims: OnceLock<ExclusiveClaims<'a>>,
}

impl<'a> Host<'a> {
    fn new(snapshot: &'a Snapshot, node: &'a Node) -> Self {
        let pods = snapshot.pods.on_node(node.name()).map(AsRef::as_ref);
        let residents: Vec<&Pod> = pods.filter(|pod| !pod.is_finished()).collect();
        let status = &node.status;
        Self {
            node,
            is_covered: snapshot.coverage.includes(node.name()),
            allocatable: Amounts::from(if status.allocatable.is_empty() {
                &status.capacity
            } else {
                &status.allocatable
            }),
            attach_limits: AttachLimits::of(snapshot, node),
            load: Load::total(snapshot, residents.iter().copied()),
            residents,
            nominees: Vec::new(),
        }
    }
}

impl<'a> Cluster<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut hosts: Vec<_> = snapshot.nodes.iter().map(|node| Host::new(snapshot, node)).collect();
        hosts.sort_by_cached_key(|host| {
            let room = host.allocatable.share_left(&[&host.load.requested]);
            // Of nodes whose pods are unknown, the newest tend to be the emptiest.
            let created = host.node.metadata.creation_timestamp.filter(|_| !host.is_covered);
            Reverse((host.is_covered, room, host.allocatable.size(), created))
        });
        // Taking the zones in turn keeps a search short for a pod that needs one of them.
        let mut seen = HashMap::<_, usize>::new();
        let turn = |host: Host<'a>| {
            let turn = seen.entry((host.is_covered, host.node.zone())).and_modify(|turn| *turn += 1).or_default();
            ((!host.is_covered, *turn), host)
        };
        let mut hosts: Vec<_> =
            hosts.into_iter().map(turn).sorted_by_key(|(turn, _)| *turn).map(|(_, host)| host).collect();
        let ids: HashMap<_, _> = hosts.iter().enumerate().map(|(id, host)| (host.node.name().as_str(), id)).collect();
        for pod in snapshot.pods.on_node("").filter(|pod| pod.is_live()) {
            if let Some(&id) = ids.get(pod.status.nominated_node_name.as_str()) {
                hosts[id].nominees.push(pod);
            }
        }
        let priorities = hosts.iter().flat_map(|host| &host.residents).map(|pod| pod.spec.priority);
        Self {
            snapshot,
            lowest_priority: priorities.min().unwrap_or(i32::MAX),
            hosts,
            ids,
            shortlists: Shortlists::default(),
            censuses: Censuses::default(),
            loads_from: Memo::default(),
            repellers: OnceLock::new(),
            exclusive_claims: OnceLock::new(),
        }
    }

    pub fn id(&self, node: &str) -> Option<HostId> {
        self.ids.get(node).copied()
    }

    /// Where the pod takes up room, if anywhere.
    pub fn host_of(&self, pod: &Pod) -> Option<HostId> {
        self.id(pod.node()).filter(|_| !pod.is_finished())
    }

    pub fn residents(&self) -> impl Iterator<Item = (HostId, &'a Pod)> {
        self.hosts.iter().enumerate().flat_map(|(id, host)| host.residents.iter().map(move |pod| (id, *pod)))
    }

    /// Each host's load without the pods below this priority.
    pub fn loads_from(&self, priority: i32) -> Arc<Vec<Load>> {
        self.loads_from.get(priority, |_| {
            let load = |host: &Host<'a>| {
                Load::total(self.snapshot, host.residents.iter().copied().filter(|pod| pod.spec.priority >= priority))
            };
            self.hosts.iter().map(load).collect()
        })
    }

    pub fn repellers(&self) -> &Repellers {
        self.repellers.get_or_init(|| Repellers::new(self))
    }

    pub fn exclusive_claims(&self) -> &ExclusiveClaims<'a> {
        self.exclusive_claims.get_or_init(|| ExclusiveClaims::new(self))
    }
}

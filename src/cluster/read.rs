//! Reads what a plan needs. A small cluster is read whole; of a large one's pods, only those of the
//! nodes to drain, those that the rules select by label, and those of a few likely destinations.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Context;
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, TryFutureExt};
use itertools::Itertools;

use super::{Api, ApiError, Path, Query};
use crate::plan::needs::{self, PodQuery};
use crate::projects::AUTOSCALER_STATUS;

use crate::plan::targets::{Resolved, Targets};
use crate::plan::{Inputs, Planner, PodPlan, Settings};
use crate::snapshot::{
    Coverage, Gap, Kind, KindVisitor, Object, Pod, RELEASED_LABEL, Slot, Snapshot, Store, Str, WorkloadId,
};
use crate::stored::Record;

/// Up to this many pods, reading them all takes about as long as choosing.
const READ_WHOLE_UP_TO: usize = 3000;
const FIRST_PAGE: u32 = 500;
/// How many more nodes to read in each round, before settling it by reading all.
const DESTINATION_ROUNDS: [usize; 3] = [12, 32, 64];
const VALUES_PER_SELECTOR: usize = 120;
const ALWAYS: [Kind; 4] = [Kind::PodDisruptionBudget, Kind::ReplicaSet, Kind::Deployment, Kind::VolumeAttachment];
/// Their templates show existing pods' anti-affinity, without reading those pods.
const OTHER_OWNERS: [Kind; 4] = [Kind::StatefulSet, Kind::DaemonSet, Kind::Job, Kind::ReplicationController];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// For a plan that is only shown.
    Preview,
    /// For a plan that will be carried out. Watches then correct whatever a cache was behind on.
    Drain,
    /// Nothing comes from a cache.
    Exact,
}

#[derive(Clone)]
pub struct Scope {
    pub targets: Targets,
    pub settings: Arc<Settings>,
    pub depth: Depth,
    pub every_pod: bool,
    /// Workloads to read besides those on the nodes.
    pub also: Vec<WorkloadId>,
}

#[derive(Default)]
pub struct Reading {
    pub snapshot: Snapshot,
    pub resolved: Resolved,
    /// For each kind that was read, where a watch must start so as to miss nothing.
    pub resource_versions: BTreeMap<Kind, u64>,
}

/// A finished list, ready to be put into a snapshot.
struct Listed {
    kind: Kind,
    resource_version: Option<u64>,
    put: Box<dyn FnOnce(&mut Snapshot) + Send>,
}

impl Listed {
    fn new<T: Object>(kind: Kind, slot: Slot<T>, page: super::list::Page<T>) -> Self {
        let resource_version = Some(page.metadata.resource_version.parse().unwrap_or(0));
        let put = move |snapshot: &mut Snapshot| {
            slot(snapshot).mark_known();
            page.into_items().into_iter().for_each(|object| slot(snapshot).insert(object));
        };
        Self { kind, resource_version, put: Box::new(put) }
    }
}

struct Fetch<'a>(&'a Api, Query);

impl<'a> KindVisitor for Fetch<'a> {
    type Output = BoxFuture<'a, Result<Listed, ApiError>>;

    fn visit<T: Object>(self, slot: Slot<T>) -> Self::Output {
        let Self(api, query) = self;
        async move { Ok(Listed::new(query.kind, slot, api.list(&query).await?)) }.boxed()
    }
}

struct Unreadable(Kind, String);

impl KindVisitor for Unreadable {
    type Output = Listed;

    fn visit<T: Object>(self, slot: Slot<T>) -> Listed {
        Listed {
            kind: self.0,
            resource_version: None,
            put: Box::new(move |snapshot| *slot(snapshot) = Store::unreadable(self.1)),
        }
    }
}

struct Reader<'a> {
    api: &'a Api,
    scope: &'a Scope,
    earlier: Option<&'a Snapshot>,
}

/// With an `earlier` snapshot, a kind that it holds must be readable again, and one that it lacks is not tried.
pub async fn read(api: &Api, scope: &Scope, earlier: Option<&Snapshot>) -> anyhow::Result<Reading> {
    Reader { api, scope, earlier }.read().await
}

impl Reading {
    fn add(&mut self, lists: impl IntoIterator<Item = Listed>) {
        for Listed { kind, resource_version, put } in lists {
            if let Some(resource_version) = resource_version {
                self.resource_versions
                    .entry(kind)
                    .and_modify(|oldest| *oldest = resource_version.min(*oldest))
                    .or_insert(resource_version);
            }
            put(&mut self.snapshot);
        }
    }

    fn records(&self) -> Vec<Record> {
        self.resolved.nodes.iter().filter_map(|name| Record::in_force(self.snapshot.nodes.named(name)?)).collect()
    }
}

impl Reader<'_> {
    async fn read(&self) -> anyhow::Result<Reading> {
        let mut reading = Reading::default();
        let every_pod = Query::all(Kind::Pod);
        let page_size = if self.api.chunk_size == 0 { FIRST_PAGE } else { self.api.chunk_size.min(FIRST_PAGE) };
        let first_page = self.api.page::<Pod>(&every_pod, page_size, "");
        let nodes = self
            .fetch(Query::all(Kind::Node))
            .map_err(|error| anyhow::Error::new(error).context("cannot read the nodes"));
        let (nodes, pods, early) = tokio::try_join!(nodes, first_page.map(Ok), self.kinds(ALWAYS.into_iter()).map(Ok))?;
        reading.add([nodes]);
        reading.resolved = self.scope.targets.resolve(&reading.snapshot.nodes)?;
        let pods = pods.context("cannot read the pods")?;
        reading.add(early?);
        let is_large = pods.metadata.remaining_item_count.is_some_and(|rest| rest > READ_WHOLE_UP_TO);
        let is_partial =
            is_large && !self.scope.every_pod && reading.resolved.nodes.len() * 4 < reading.snapshot.nodes.len();
        if is_partial {
            reading.snapshot.coverage = Coverage::Nodes(BTreeSet::new());
            reading.snapshot.pods.mark_known();
            let targets = reading.resolved.nodes.clone();
            self.cover(&mut reading, targets, self.is_cached()).await?;
        } else {
            let pods = self.api.rest_of(&every_pod, pods).await.context("cannot read the pods")?;
            reading.add([Listed::new(Kind::Pod, |snapshot| &mut snapshot.pods, pods)]);
        }
        self.read_needed_kinds(&mut reading, is_partial).await?;
        self.confirm_missing_owners(&mut reading).await?;
        if is_partial {
            self.read_related_pods(&mut reading).await?;
            self.read_destinations(&mut reading).await?;
        }
        Ok(reading)
    }

    fn is_cached(&self) -> bool {
        self.scope.depth != Depth::Exact
    }

    fn inputs<'a>(&'a self, snapshot: &'a Snapshot) -> Inputs<'a> {
        Inputs { snapshot, settings: &self.scope.settings, access: None, now: self.api.now() }
    }

    fn entries(&self, reading: &Reading) -> Vec<PodPlan> {
        let pods = reading.resolved.nodes.iter().flat_map(|node| reading.snapshot.pods.on_node(node));
        pods.map(|pod| PodPlan::new(self.inputs(&reading.snapshot), pod, None)).collect()
    }

    fn fetch(&self, query: Query) -> BoxFuture<'_, Result<Listed, ApiError>> {
        query.kind.dispatch(Fetch(self.api, query))
    }

    async fn pods(&self, queries: impl Iterator<Item = Query>) -> anyhow::Result<Vec<Listed>> {
        try_join_all(queries.map(|query| self.fetch(query))).await.context("cannot read the pods")
    }

    async fn kinds(&self, kinds: impl Iterator<Item = Kind>) -> anyhow::Result<Vec<Listed>> {
        try_join_all(kinds.map(|kind| self.kind(kind))).await
    }

    async fn kind(&self, kind: Kind) -> anyhow::Result<Listed> {
        let earlier = self.earlier.map(|snapshot| snapshot.gap(kind));
        if let Some(Some(Gap::Unreadable(cause))) = earlier {
            return Ok(kind.dispatch(Unreadable(kind, cause.clone())));
        }
        // A cache that is behind could hide a PDB, and there are few.
        let mut query = Query::all(kind).cached(self.is_cached() && kind != Kind::PodDisruptionBudget);
        if kind == Kind::ConfigMap {
            let (namespace, name) = AUTOSCALER_STATUS;
            (query.namespace, query.fields) = (namespace.into(), Some(format!("metadata.name={name}")));
        }
        // Going on without PDBs because of a hiccup would make the plan untrue, so only a firm no is a gap.
        match self.fetch(query).await {
            Err(error) if earlier != Some(None) && (error.is(403) || error.is(404)) => {
                Ok(kind.dispatch(Unreadable(kind, if error.is(403) { "forbidden" } else { "not served" }.into())))
            }
            other => other.with_context(|| format!("cannot read the {}", kind.plural())),
        }
    }

    /// What one kind shows can call for another, as a claim does for its volume.
    async fn read_needed_kinds(&self, reading: &mut Reading, is_partial: bool) -> anyhow::Result<()> {
        loop {
            let (entries, records) = (self.entries(reading), reading.records());
            let nodes = reading.snapshot.nodes.all_named(&reading.resolved.nodes);
            let needed = needs::kinds(self.inputs(&reading.snapshot), &entries)
                .into_iter()
                .chain(needs::for_nodes(nodes.map(AsRef::as_ref)));
            let needed =
                needed.chain(needs::for_records(records.iter().map(|record| &record.pods))).map(|(kind, _)| kind);
            let has_claims = entries.iter().any(|entry| entry.pod.claim_names().next().is_some());
            let missing: BTreeSet<_> = needed
                .chain(has_claims.then_some(Kind::PersistentVolumeClaim))
                .chain(self.scope.also.iter().filter_map(WorkloadId::built_in_kind))
                .chain(OTHER_OWNERS.into_iter().filter(|_| is_partial && entries.iter().any(PodPlan::moves)))
                .filter(|&kind| reading.snapshot.gap(kind) == Some(&Gap::NotRead))
                .collect();
            if missing.is_empty() {
                return Ok(());
            }
            reading.add(self.kinds(missing.into_iter()).await?);
        }
    }

    /// The owners were listed before the pods, or from a cache, so a new one can be missing.
    async fn confirm_missing_owners(&self, reading: &mut Reading) -> anyhow::Result<()> {
        let missing =
            self.entries(reading).into_iter().map(|entry| entry.workload).filter(|id| reading.snapshot.is_gone(id));
        let missing: Vec<_> = missing.unique().filter_map(|id| Some((id.built_in_kind()?, id))).collect();
        let exists = missing.iter().map(|(kind, id)| async move {
            let answer = self.api.get::<serde::de::IgnoredAny>(&Path::of(*kind, &id.key())).await;
            let is_found = is_found(answer).with_context(|| format!("cannot tell whether {id} exists"))?;
            anyhow::Ok(is_found.then_some(*kind))
        });
        let mut kinds: BTreeSet<_> = try_join_all(exists).await?.into_iter().flatten().collect();
        if kinds.contains(&Kind::ReplicaSet) && reading.snapshot.deployments.is_known() {
            kinds.insert(Kind::Deployment);
        }
        reading.add(try_join_all(kinds.into_iter().map(|kind| self.fetch(Query::all(kind)))).await?);
        Ok(())
    }

    async fn cover(&self, reading: &mut Reading, nodes: Vec<Str>, from_cache: bool) -> anyhow::Result<()> {
        reading.add(self.pods(nodes.iter().map(|node| Query::pods_on(node).cached(from_cache))).await?);
        if let Coverage::Nodes(covered) = &mut reading.snapshot.coverage {
            covered.extend(nodes);
        }
        Ok(())
    }

    async fn read_related_pods(&self, reading: &mut Reading) -> anyhow::Result<()> {
        let (snapshot, records) = (&reading.snapshot, reading.records());
        let awaited = records.iter().flat_map(|record| &record.pods.replacements).map(|awaited| &awaited.workload);
        let awaited = awaited.chain(&self.scope.also).filter(|id| !snapshot.is_gone(id));
        let mut wanted = needs::pods(snapshot, &self.entries(reading));
        wanted.extend(awaited.map(|id| (Some(id.namespace.clone()), needs::siblings(snapshot, id, None))));
        let leftovers = Query::labelled(Kind::Pod, "", RELEASED_LABEL).cached(true);
        let queries = merged(&wanted)
            .into_iter()
            .map(|query| query.cached(self.is_cached()))
            .chain([leftovers, Query::pods_on("").cached(true)]);
        reading.add(self.pods(queries).await?);
        Ok(())
    }

    async fn read_destinations(&self, reading: &mut Reading) -> anyhow::Result<()> {
        let unread = |reading: &Reading| {
            Planner::new(self.inputs(&reading.snapshot)).plan(&reading.resolved.nodes).needs_pods_of
        };
        for most in DESTINATION_ROUNDS {
            let nodes: Vec<_> = unread(reading).into_iter().take(most).collect();
            if nodes.is_empty() {
                return Ok(());
            }
            self.cover(reading, nodes, true).await?;
        }
        if !unread(reading).is_empty() {
            reading.add(self.pods([Query::all(Kind::Pod)].into_iter()).await?);
            reading.snapshot.coverage = Coverage::Everything;
        }
        Ok(())
    }
}

/// For a user who may list a kind but not get it, the list stands.
fn is_found<T>(answer: Result<Option<T>, ApiError>) -> Result<bool, ApiError> {
    answer.map(|object| object.is_some()).or_else(|error| if error.is(403) { Ok(false) } else { Err(error) })
}

/// Few requests that together return at least the pods asked for: `app=a` and `app=b` become `app in (a,b)`.
pub(super) fn merged(wanted: &[PodQuery]) -> Vec<Query> {
    let mut by_key = BTreeMap::<&str, (BTreeSet<&str>, BTreeSet<&str>)>::new();
    let mut queries = Vec::new();
    let anchors = || wanted.iter().flat_map(|(_, selector)| selector.anchors());
    let variety = anchors().unique().map(|(key, _)| key).counts();
    for (namespace, selector) in wanted.iter().unique() {
        let namespace = namespace.as_deref().unwrap_or_default();
        // The key that tells most workloads apart is the least likely to bring others along.
        match selector.anchors().max_by_key(|(key, _)| variety.get(key)) {
            Some((key, values)) => {
                let (namespaces, all_values) = by_key.entry(key).or_default();
                namespaces.insert(namespace);
                all_values.extend(values);
            }
            None => queries.push(Query::labelled(Kind::Pod, namespace, selector)),
        }
    }
    for (key, (namespaces, values)) in by_key {
        let namespace = namespaces.into_iter().exactly_one().unwrap_or_default();
        let sets = values.into_iter().chunks(VALUES_PER_SELECTOR);
        queries.extend(
            sets.into_iter()
                .map(|set| Query::labelled(Kind::Pod, namespace, format!("{key} in ({})", set.format(",")))),
        );
    }
    queries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_firm_no_counts_an_owner_as_gone() {
        let refused = |code| Err(ApiError::Status(Box::new(kube::core::Status { code, ..Default::default() })));
        let answers = [Ok(Some(())), Ok(None), refused(403), refused(500), Err(ApiError::Transport("reset".into()))];
        assert_eq!(answers.map(|answer| is_found(answer).ok()), [Some(true), Some(false), Some(false), None, None]);
    }
}

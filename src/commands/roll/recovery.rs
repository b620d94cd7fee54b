//! Waiting for the pods that could run nowhere else, so that the next node does not add to their outage.

use std::time::Duration;

use itertools::Itertools;

use super::service::RollContext;
use crate::cluster::cache::{Cache, Freshness};
use crate::cluster::read::{Reading, Scope};
use crate::commands::Stop;
use crate::drain::completion;
use crate::plan::{Census, Health, Inputs, Settings};
use crate::snapshot::{Kind, Pod, Snapshot, Str, WorkloadId};
use crate::text::count;

pub async fn wait(context: &RollContext, node: &Str, workloads: &[(WorkloadId, u32)]) -> Result<(), Stop> {
    if workloads.is_empty() {
        return Ok(());
    }
    let scope = Scope { also: workloads.iter().map(|(id, _)| id.clone()).collect(), ..context.scope.clone() };
    let owners = scope.also.iter().filter_map(WorkloadId::built_in_kind);
    let kinds = [Kind::Node, Kind::Pod, Kind::ReplicaSet].into_iter().chain(owners).collect();
    let mut cache = Cache::start(&context.api, scope, kinds, Reading::default());
    cache.distrust("reading the cluster".into());
    let watchdog = context.watchdog.apart(context.stopping.clone());
    let (mut reason, mut fewest) = (String::new(), u32::MAX);
    let recovery = watchdog.guard(async {
        loop {
            if !matches!(cache.refresh().await, Freshness::Unknown) {
                let missing;
                (missing, reason) = shortfall(context, cache.snapshot(), workloads);
                if missing == 0 {
                    return Ok(());
                } else if missing < fewest {
                    fewest = missing;
                    watchdog.progress(Duration::ZERO);
                }
            }
            context.show(node, cache.trouble().map_or_else(|| reason.clone(), |trouble| trouble.reason));
            cache.doubt_silence();
            cache.changed().await;
        }
    });
    match recovery.await {
        Ok(()) | Err(Stop::Interrupted) => Ok(()),
        Err(stop) => Err(Stop::Incomplete(format!("after {node}, {reason}; {}", stop.describe()))),
    }
}

/// How many pods are still missing, and the same in words.
fn shortfall(context: &RollContext, snapshot: &Snapshot, workloads: &[(WorkloadId, u32)]) -> (u32, String) {
    let inputs = Inputs { snapshot, settings: &Settings::default(), access: None, now: context.api.now() };
    let census = Census::new(inputs);
    // A pod on another node of the window is that node's to wait for.
    let counts = |pod: &Pod| census.counts_as(pod) == Health::Available || census.is_left(pod);
    let short = workloads.iter().map(|(id, had)| (id, completion::shortfall(snapshot, id, *had, counts)));
    let short = short.filter(|(_, missing)| *missing > 0).collect_vec();
    let describe = |&(id, missing): &(&WorkloadId, u32)| {
        format!("{id} has {} not back yet{}", count(missing as usize, "pod"), completion::trouble(inputs, id))
    };
    (short.iter().map(|(_, missing)| missing).sum(), short.iter().take(3).map(describe).join("; "))
}

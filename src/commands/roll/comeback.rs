//! Waiting for a node after its command, or for the one that takes its place. Both poll, since the command may
//! well restart the API server.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use tokio::time::sleep;

use super::service::RollContext;
use crate::cluster::{Api, ApiError, Path, Query, nodes};
use crate::commands::Watchdog;
use crate::drain::comeback::{self, Comeback, Heartbeat, Observation};
use crate::snapshot::{Key, Kind, Node, Pod, Str};
use crate::stored::Serviced;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Where it has taken this long, it is a reboot, and a look less often is enough.
const QUICK_LOOKS: u32 = 20;

async fn rest(looks: u32) {
    sleep(if looks < QUICK_LOOKS { LOOK_EVERY } else { LOOK_EVERY * 2 }).await;
}

/// `None` if the Node is deleted, and no reboot is awaited.
pub async fn await_return(
    context: &RollContext,
    before: &Node,
    pods: &[Pod],
    watchdog: &Watchdog,
) -> Option<Arc<Node>> {
    let (api, roll, name) = (&context.api, &context.roll, before.name());
    let mut comeback = Comeback::new(before, pods, roll.wait_for_reboot, roll.settle, api.now());
    let mut daemons = comeback::daemon_sets(pods.iter());
    let is_built_in = |pod: &&Pod| pod.metadata.controller().is_some_and(|owner| owner.built_in_kind().is_some());
    let built_in = comeback::daemon_sets(pods.iter().filter(is_built_in));
    for looks in 0.. {
        let look = async {
            let (node, heartbeat, pods) =
                tokio::try_join!(nodes::get(api, name), heartbeat(api, name), context.pods_on(name))?;
            forget_deleted(api, &mut daemons, &built_in, &pods).await?;
            Ok::<_, ApiError>((node, heartbeat, pods))
        };
        let reason = match look.await {
            Ok((None, ..)) if roll.wait_for_reboot => "the Node was deleted, and has not registered again".into(),
            Ok((None, ..)) => break,
            Ok((Some(node), heartbeat, pods)) => {
                match comeback.observe(&Observation {
                    node: &node,
                    heartbeat,
                    pods: &pods,
                    daemons: &daemons,
                    now: api.now(),
                }) {
                    Ok(()) => return Some(node),
                    Err(reason) => reason,
                }
            }
            Err(error) => error.to_string(),
        };
        if comeback.is_settling(api.now()) {
            watchdog.progress(Duration::ZERO);
        }
        context.show(name, reason);
        rest(looks).await;
    }
    None
}

/// A new node that matches the selector. `destroyed_at` is for a node that an earlier run destroyed.
pub async fn await_successor(context: &RollContext, name: &Str, destroyed_at: Option<Timestamp>) -> Arc<Node> {
    let query = Query::labelled(Kind::Node, "", &context.selector).cached(true);
    let came_meanwhile = |node: &Node| {
        let is_younger = destroyed_at.zip(node.metadata.creation_timestamp).is_some_and(|(at, created)| created > at);
        is_younger && node.name() != name && Serviced::in_force(node, context.api.now()).is_none()
    };
    let is_new = |node: &Node| !context.original_nodes.contains(&node.metadata.uid) || came_meanwhile(node);
    loop {
        let mut reason = "waits for a new node to take its place".to_owned();
        match context.api.list::<Node>(&query).await {
            Err(error) => reason = error.to_string(),
            Ok(page) => {
                for node in page.into_items().into_iter().filter(is_new) {
                    let pods = context.pods_on(node.name()).await.map_err(|error| format!("cannot be read: {error}"));
                    match pods.and_then(|pods| comeback::check_successor(&node, &pods)) {
                        Ok(()) if context.take_successor(&node) => return Arc::new(node),
                        Ok(()) => {}
                        Err(missing) => reason = format!("the new node {} {missing}", node.name()),
                    }
                }
            }
        }
        context.show(name, reason);
        rest(QUICK_LOOKS).await;
    }
}

async fn heartbeat(api: &Api, name: &str) -> Result<Heartbeat, ApiError> {
    match nodes::heartbeat(api, name).await {
        Ok(renewed) => Ok(renewed.map_or(Heartbeat::None, Heartbeat::At)),
        Err(error) if error.is(403) => Ok(Heartbeat::Unreadable),
        Err(error) => Err(error),
    }
}

/// A DaemonSet whose pod is missing may be about to recreate it, unless it is known to be gone itself.
async fn forget_deleted(
    api: &Api,
    daemons: &mut BTreeSet<Key>,
    built_in: &BTreeSet<Key>,
    pods: &[Pod],
) -> Result<(), ApiError> {
    let absent = &(&*daemons & built_in) - &comeback::daemon_sets(pods.iter().filter(|pod| !pod.is_terminating()));
    let is_gone = |key: Key| async move {
        match api.get::<IgnoredAny>(&Path::of(Kind::DaemonSet, &key)).await {
            Err(error) if error.is(403) => Ok(false),
            other => other.map(|found| found.is_none()),
        }
    };
    let gone = try_join_all(absent.iter().cloned().map(is_gone)).await?;
    for (key, _) in absent.iter().zip(gone).filter(|(_, is_gone)| *is_gone) {
        daemons.remove(key);
    }
    Ok(())
}

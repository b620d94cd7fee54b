//! What follows a node's drain in a roll: the command, the wait for the node, and its return to service.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join_all, try_join_all};
use serde::de::IgnoredAny;

use super::{Run, Stop, maintenance};
use crate::cli::Roll;
use crate::cluster::cache::{Cache, Freshness};
use crate::cluster::read::{Depth, Reading};
use crate::cluster::{Api, ApiError, Path, Query, nodes};
use crate::drain::comeback::{self, Comeback, Sighting};
use crate::drain::completion;
use crate::event::{Event, EventKind, Status, Waiting};
use crate::output::Verdict;
use crate::plan::targets::Targets;
use crate::snapshot::{Key, Kind, Node, Pod, Str, WorkloadId};
use crate::stored::{Record, Serviced};
use crate::text::count;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const ATTENDANCE: Duration = Duration::from_secs(12);

/// The nodes of one turn, side by side, with what each is waiting for.
struct Service<'a> {
    run: &'a Run<'a>,
    roll: &'a Roll,
    waiting: RefCell<BTreeMap<Str, (String, Instant)>>,
}

/// Services all the nodes, and returns the first failure once each has come to its own end.
pub async fn nodes(run: &mut Run<'_>, roll: &Roll, names: &[Str]) -> Result<(), Stop> {
    let (api, watchdog) = (run.api.clone(), run.watchdog);
    let handing_over = async {
        attend(&api, names, true).await;
        run.lock.release().await;
        Ok(())
    };
    watchdog.unless_interrupted(handing_over).await?;
    let service = Service { run, roll, waiting: RefCell::default() };
    let endings = tokio::select! {
        endings = join_all(names.iter().map(|name| service.node(name))) => endings,
        never = keep_attending(&api, names) => match never {},
    };
    let waiting = service.status().waiting;
    run.ui.clear_status();
    run.account.waiting.extend(waiting);
    if endings.iter().any(Result::is_err) {
        watchdog.clean_up(attend(&api, names, false)).await;
    }
    let mut result = Ok(());
    for (name, ending) in names.iter().zip(endings) {
        match ending {
            Ok(note) => run.account.set(name, Verdict::Done, note.map(str::to_owned)),
            Err(stop) => {
                run.account.set(
                    name,
                    if matches!(stop, Stop::Interrupted) { Verdict::Interrupted } else { Verdict::Incomplete },
                    None,
                );
                result = result.and(Err(stop));
            }
        }
    }
    result
}

/// Tells other rolls that these nodes are being worked on, and were not left by a failure. It is only a
/// courtesy, so a failure to write it is passed over.
async fn attend(api: &Api, names: &[Str], is_attending: bool) {
    let attended_until = is_attending.then(|| api.now().checked_add(ATTENDANCE).ok()).flatten();
    let attend_one = |name| async move {
        let node = nodes::get(api, name).await.ok()??;
        nodes::update_record(api, &node, |old| Record { attended_until, ..old }).await.ok()
    };
    join_all(names.iter().map(|name| attend_one(name.as_str()))).await;
}

async fn keep_attending(api: &Api, names: &[Str]) -> Infallible {
    loop {
        tokio::time::sleep(ATTENDANCE / 3).await;
        attend(api, names, true).await;
    }
}

impl Service<'_> {
    fn status(&self) -> Status {
        let item = |(node, (reason, since)): (&Str, &(String, Instant))| Waiting {
            node: Some(node.clone()),
            ..Waiting::of_run(reason, since.elapsed())
        };
        Status { waiting: self.waiting.borrow().iter().map(item).collect(), ..Status::default() }
    }

    fn show(&self, node: &Str, reason: Option<String>) {
        let before = self.waiting.borrow_mut().remove(node);
        let since =
            before.filter(|(known, _)| Some(known) == reason.as_ref()).map_or_else(Instant::now, |(_, since)| since);
        self.waiting.borrow_mut().extend(reason.map(|reason| (node.clone(), (reason, since))));
        self.run.ui.status(self.status());
    }

    /// Returns a note for the report, where there is something to say.
    async fn node(&self, name: &Str) -> Result<Option<&'static str>, Stop> {
        let Self { run, roll, .. } = self;
        let look = async { Ok(tokio::try_join!(nodes::get(&run.api, name), self.pods_on(name))?) };
        let (Some(before), pods) = run.watchdog.unless_interrupted(look).await? else {
            return Ok(Some("the Node was deleted, so the command was not run"));
        };
        if !Record::holds(&before) {
            return Err(Stop::Incomplete(format!("somebody put {name} back in service before its command")));
        }
        self.show(name, Some("the command is running".into()));
        let ended = maintenance::run(roll, &before, run.ui, run.watchdog).await;
        self.show(name, None);
        ended?;
        let watchdog = run.watchdog.restarted();
        let coming_back = async {
            let Some(node) = self.await_return(&before, comeback::daemon_sets(pods.iter()), &watchdog).await else {
                return Ok(None);
            };
            let mark = Serviced { at: run.api.now(), command: roll.hash.clone() };
            Ok(nodes::restore(&run.api, &node, Some(&mark)).await?)
        };
        let restored = watchdog.guard(coming_back).await?;
        self.show(name, None);
        let note = match restored {
            None => Some("the Node was deleted meanwhile, and is not waited for"),
            Some(node) => node.spec.unschedulable.then_some("it stays cordoned, since that was somebody else's doing"),
        };
        run.ui.event(&Event::on_node(EventKind::Restored, name, note.unwrap_or("back in service")));
        Ok(note)
    }

    async fn pods_on(&self, name: &str) -> Result<Vec<Pod>, ApiError> {
        Ok(self.run.api.list(&Query::pods_on(name).cached(true)).await?.into_items())
    }

    /// Polls, since the command may well restart the API server. `None` if the node is deleted.
    async fn await_return(
        &self,
        before: &Node,
        mut daemons: BTreeSet<Key>,
        watchdog: &super::Watchdog,
    ) -> Option<Arc<Node>> {
        let (api, name) = (&self.run.api, before.name());
        let mut comeback = Comeback::new(before, self.roll.wait_for_reboot, self.roll.settle, api.now());
        loop {
            let look = async {
                let (node, heartbeat, pods) =
                    tokio::try_join!(nodes::get(api, name), self.heartbeat(name), self.pods_on(name))?;
                self.forget_deleted(&mut daemons, &pods).await?;
                Ok::<_, ApiError>((node, heartbeat, pods))
            };
            let reason = match look.await {
                Ok((None, ..)) => return None,
                Ok((Some(node), heartbeat, pods)) => {
                    match comeback.observe(&Sighting {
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
            self.show(name, Some(reason));
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn heartbeat(&self, name: &str) -> Result<comeback::Heartbeat, ApiError> {
        match nodes::heartbeat(&self.run.api, name).await {
            Ok(renewed) => Ok(renewed.map_or(comeback::Heartbeat::None, comeback::Heartbeat::At)),
            Err(error) if error.is(403) => Ok(comeback::Heartbeat::Unreadable),
            Err(error) => Err(error),
        }
    }

    /// A DaemonSet whose pod is missing may be about to recreate it, unless it is gone itself.
    async fn forget_deleted(&self, daemons: &mut BTreeSet<Key>, pods: &[Pod]) -> Result<(), ApiError> {
        let absent = &*daemons - &comeback::daemon_sets(pods.iter().filter(|pod| !pod.is_terminating()));
        let is_gone = |key| async move {
            match self.run.api.get::<IgnoredAny>(&Path::of(Kind::DaemonSet, key)).await {
                Err(error) if error.is(403) => Ok(true),
                other => other.map(|found| found.is_none()),
            }
        };
        let gone = try_join_all(absent.iter().map(is_gone)).await?;
        for (key, _) in absent.iter().zip(gone).filter(|(_, is_gone)| *is_gone) {
            daemons.remove(key);
        }
        Ok(())
    }
}

/// Waits for the pods that could run nowhere else, so that the next node does not add to their outage.
pub async fn await_recovery(run: &mut Run<'_>, workloads: &[(WorkloadId, u32)]) -> Result<(), Stop> {
    let mut scope = run.scope(Targets::named(&[]), Depth::Exact);
    scope.also = workloads.iter().map(|(id, _)| id.clone()).collect();
    let kinds = [Kind::Pod, Kind::ReplicaSet]
        .into_iter()
        .chain(scope.also.iter().filter_map(WorkloadId::built_in_kind))
        .collect();
    let mut cache = Cache::start(&run.api, scope, kinds, Reading::default());
    cache.distrust("reading the cluster".into());
    let (started, watchdog) = (Instant::now(), run.watchdog.restarted());
    let (mut waiting, mut fewest) = (Vec::new(), u32::MAX);
    let recovery = watchdog.guard(async {
        loop {
            if !matches!(cache.refresh().await, Freshness::Unknown) {
                let inputs = run.inputs(cache.snapshot());
                let short = workloads.iter().map(|(id, had)| {
                    (id, completion::shortfall(inputs.snapshot, id, *had, |pod| inputs.is_serving(pod)))
                });
                let short: Vec<_> = short.filter(|(_, missing)| *missing > 0).collect();
                match short.iter().map(|(_, missing)| missing).sum() {
                    0 => return Ok(()),
                    missing if missing < fewest => {
                        fewest = missing;
                        watchdog.progress(Duration::ZERO);
                    }
                    _ => {}
                }
                let item = |(id, missing): (&WorkloadId, u32)| {
                    let reason =
                        format!("{} not back yet{}", count(missing as usize, "pod"), completion::trouble(inputs, id));
                    Waiting { subject: Some(id.to_string()), ..Waiting::of_run(reason, started.elapsed()) }
                };
                waiting = short.into_iter().map(item).collect();
            }
            run.ui.status(Status {
                waiting: cache.trouble().into_iter().chain(waiting.clone()).collect(),
                ..Status::default()
            });
            cache.doubt_silence();
            cache.changed().await;
        }
    });
    let result = recovery.await;
    run.ui.clear_status();
    run.account.waiting.extend(waiting.into_iter().filter(|_| result.is_err()));
    result
}

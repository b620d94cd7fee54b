//! What follows a node's drain in a roll: the command, the wait for the node, and its return to service.

use std::collections::{BTreeMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::{claim, comeback, recovery};
use crate::cli::Roll;
use crate::cluster::read::{Depth, Scope};
use crate::cluster::{Api, ApiError, Query, nodes};
use crate::commands::{Run, Stop, Watchdog, command, restore};
use crate::event::Waiting;
use crate::output::Ui;
use crate::plan::roll::Start;
use crate::plan::targets::{Choice, Targets};
use crate::snapshot::{Node, Pod, Selector, Store, Str, WorkloadId};
use crate::stored::{Record, RollId, Serviced};

/// What the tasks of a roll share.
pub struct RollContext {
    pub api: Api,
    pub ui: Ui,
    pub roll: Roll,
    /// Tells this run's claims from those of any other.
    pub process: String,
    /// No signal ends it: a first interrupt lets the commands finish and their nodes return.
    pub watchdog: Watchdog,
    /// No further node will start, so nothing need be awaited for its sake.
    pub stopping: CancellationToken,
    /// For reading workloads, and no node.
    pub scope: Scope,
    /// What a node must match to take the place of a target.
    pub selector: Selector,
    /// The UIDs of the nodes that were there when the roll began.
    pub original_nodes: HashSet<Str>,
    /// The UIDs of the new nodes that have each taken the place of one.
    successors: Mutex<HashSet<Str>>,
    mark: Serviced,
    waiting: Mutex<BTreeMap<Str, (String, Instant)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl RollContext {
    pub fn new(run: &Run<'_>, roll: &Roll, id: &RollId, nodes: &Store<Node>) -> Self {
        let (by, user, reason) = (Some(run.who.clone()), run.access.user.clone(), run.options.reason.clone());
        Self {
            api: run.api.clone(),
            ui: run.ui.clone(),
            roll: roll.clone(),
            process: format!("{} (pid {}, {})", run.who, std::process::id(), run.started().as_millisecond()),
            watchdog: run.watchdog.apart(CancellationToken::new()),
            stopping: CancellationToken::new(),
            scope: run.scope(Targets::named(&[]), Depth::Exact),
            selector: if let Choice::Selector(selector) = &run.options.targets.choice {
                selector.clone()
            } else {
                Selector::default()
            },
            original_nodes: nodes.iter().map(|node| node.metadata.uid.clone()).collect(),
            successors: Mutex::default(),
            mark: Serviced { roll: id.clone(), by, user, reason, ..Serviced::default() },
            waiting: Mutex::default(),
        }
    }

    pub fn show(&self, node: &Str, reason: impl Into<String>) {
        let (mut waiting, reason) = (lock(&self.waiting), reason.into());
        if waiting.get(node).is_none_or(|(known, _)| *known != reason) {
            waiting.insert(node.clone(), (reason, Instant::now()));
        }
    }

    pub fn waiting(&self) -> Vec<Waiting> {
        lock(&self.waiting).iter().map(|(node, entry)| item(node, entry)).collect()
    }

    pub fn take_waiting(&self, node: &Str) -> Option<Waiting> {
        lock(&self.waiting).remove(node).map(|entry| item(node, &entry))
    }

    /// False if it has taken the place of another node already.
    pub fn take_successor(&self, node: &Node) -> bool {
        lock(&self.successors).insert(node.metadata.uid.clone())
    }

    pub async fn pods_on(&self, name: &str) -> Result<Vec<Pod>, ApiError> {
        Ok(self.api.list(&Query::pods_on(name).cached(true)).await?.into_items())
    }

    pub fn mark(&self) -> Serviced {
        Serviced { at: self.api.now(), ..self.mark.clone() }
    }
}

fn item(node: &Str, (reason, since): &(String, Instant)) -> Waiting {
    Waiting { node: Some(node.clone()), ..Waiting::of_run(reason, since.elapsed()) }
}

/// How a node left the window.
pub enum Return {
    Back(Arc<Node>),
    StaysCordoned,
    ReplacedBy(Str),
    Deleted,
    /// It was deleted before its command.
    Skipped,
}

impl Return {
    pub fn note(&self) -> Option<String> {
        Some(match self {
            Self::Back(_) => return None,
            Self::StaysCordoned => restore::STAYS_CORDONED.into(),
            Self::ReplacedBy(name) => format!("{name} has taken its place"),
            Self::Deleted => "the Node was deleted meanwhile, and is not waited for".into(),
            Self::Skipped => "the Node was deleted, so the command was not run".into(),
        })
    }
}

/// A node can be back, and its pods still fail to recover.
pub struct Finished {
    pub name: Str,
    pub returned: Option<Return>,
    pub failure: Option<Stop>,
}

pub struct NodeTask {
    pub context: Arc<RollContext>,
    pub name: Str,
    /// The workloads that cannot be whole without the node, and the pods that each had.
    pub stranded: Vec<(WorkloadId, u32)>,
    pub stays_cordoned: bool,
}

impl NodeTask {
    pub async fn run(self) -> Finished {
        let (context, name, lost) = (&*self.context, self.name.clone(), CancellationToken::new());
        let mut work = pin!(self.work(&lost));
        let ending = tokio::select! {
            ending = &mut work => ending,
            () = claim::keep(context, &name) => {
                lost.cancel();
                let _ = work.await;
                Err(Stop::Incomplete(format!("this run's claim on {name} ran out, and another has taken the node")))
            }
        };
        let (returned, failure) = match ending {
            // Its pods wait for whoever lifts that cordon.
            Ok(Return::StaysCordoned) => (Some(Return::StaysCordoned), None),
            Ok(returned) => (Some(returned), recovery::wait(context, &name, &self.stranded).await.err()),
            Err(stop) => {
                context.stopping.cancel();
                claim::release(context, &name).await;
                // The roll stopped before the command began, for a cause that is reported elsewhere.
                (None, Some(stop).filter(|stop| !matches!(stop, Stop::Interrupted)))
            }
        };
        if failure.is_none() {
            context.take_waiting(&name);
        }
        Finished { name, returned, failure }
    }

    async fn work(&self, lost: &CancellationToken) -> Result<Return, Stop> {
        let (context, name) = (&*self.context, &self.name);
        let (api, roll) = (&context.api, &context.roll);
        let (before, pods) = tokio::try_join!(nodes::get(api, name), context.pods_on(name))?;
        let Some(before) = before else { return Ok(Return::Skipped) };
        if !context.has_claim_on(&before) {
            return Err(Stop::Incomplete(format!("somebody put {name} back in service before its command")));
        }
        if context.stopping.is_cancelled() {
            return Err(Stop::Interrupted);
        }
        let destroyed_at = Record::in_force(&before)
            .and_then(|record| record.destroyed_at)
            .filter(|_| roll.replace && roll.start != Start::Restart);
        let began = destroyed_at.unwrap_or(api.now());
        if destroyed_at.is_none() {
            context.show(name, "the command is running");
            let ended = command::run(roll, &before, &context.ui, lost).await;
            context.take_waiting(name);
            ended.map_err(|failure| Stop::Incomplete(format!("the command for {name} {failure}")))?;
        }
        let watchdog = context.watchdog.apart(lost.clone());
        let coming_back = async {
            if roll.replace {
                // The old Node may linger, and must not get the command again.
                nodes::update_record(api, &before, |record| Record { destroyed_at: Some(began), ..record }).await?;
                let successor = comeback::await_successor(context, name, destroyed_at).await;
                nodes::mark(api, &successor, &context.mark()).await?;
                nodes::mark(api, &before, &context.mark()).await?;
                return Ok(Return::ReplacedBy(successor.name().clone()));
            }
            match comeback::await_return(context, &before, &pods, &watchdog).await {
                Some(node) => self.put_back(&node).await,
                None => Ok(Return::Deleted),
            }
        };
        watchdog.guard(coming_back).await
    }

    async fn put_back(&self, node: &Arc<Node>) -> Result<Return, Stop> {
        let (api, mark) = (&self.context.api, self.context.mark());
        let is_ours = !self.stays_cordoned && (self.context.has_claim_on(node) || !Record::holds(node));
        let after =
            if is_ours { nodes::restore(api, node, Some(&mark)).await? } else { nodes::mark(api, node, &mark).await? };
        Ok(match after {
            None => Return::Deleted,
            Some(node) if node.spec.unschedulable => Return::StaysCordoned,
            Some(node) => Return::Back(node),
        })
    }
}

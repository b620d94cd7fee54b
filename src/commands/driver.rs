//! Carries out a drain: shows the state machine the cluster, and sends what it asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::turn::{self, Pause};
use super::undo::{self, UndoError};
use super::{Run, Stop};
use crate::cluster::cache::{Cache, Freshness};
use crate::cluster::pods::{self, Removal};
use crate::cluster::{Api, ApiError, manifests, nodes};
use crate::drain::{Answer, Command, Consistency, Drain, Ending, Request};
use crate::snapshot::{Node, Pod, Snapshot};
use crate::stored::Record;
use crate::text::elapsed;

const STATUS_EVERY: Duration = Duration::from_millis(200);
/// A step looks at every pod. Resting this many times as long after it lets a burst of events share the next.
const REST_PER_STEP: u32 = 12;
const LONGEST_REST: Duration = Duration::from_millis(25);

pub struct Driver {
    pub drain: Drain,
    pub cache: Cache,
    requests: JoinSet<Reply>,
}

struct Reply {
    command: Command,
    answer: Answer,
    changed: Changed,
}

/// The object as the server returned it, which the watch may not show for a while.
enum Changed {
    Nothing,
    Node(Arc<Node>),
    Pod(Arc<Pod>),
}

impl Driver {
    pub fn new(drain: Drain, cache: Cache) -> Self {
        Self { drain, cache, requests: JoinSet::new() }
    }

    pub async fn drive(&mut self, run: &mut Run<'_>) -> Result<Ending, Stop> {
        let mut after_reading = Consistency::Fresh;
        let mut shown: Option<Instant> = None;
        loop {
            if !run.is_without_lock && !run.lock.is_held() {
                self.cache.distrust("the lock could not be renewed in time".into());
                turn::take_lock(run, &mut Pause::default()).await?;
                after_reading = Consistency::AfterPause;
            }
            let consistency = match self.cache.refresh().await {
                _ if !run.is_without_lock && !run.lock.is_held() => continue,
                Freshness::JustRead => Some(std::mem::replace(&mut after_reading, Consistency::Fresh)),
                Freshness::Current => Some(Consistency::Watched),
                Freshness::Unknown => None,
            };
            let started = Instant::now();
            if let Some(consistency) = consistency
                && let Some(ending) = self.step(run, consistency)?
            {
                return Ok(ending);
            }
            if shown.is_none_or(|at| at.elapsed() >= STATUS_EVERY) {
                let mut status = self.drain.status(run.inputs(self.cache.snapshot()));
                status.waiting.splice(..0, self.cache.trouble());
                run.ui.status(status);
                shown = Some(Instant::now());
            }
            tokio::time::sleep((started.elapsed() * REST_PER_STEP).min(LONGEST_REST)).await;
            tokio::select! {
                // What the watches brought during the rest must be in the next step, as must the replies.
                biased;
                () = self.cache.changed() => {}
                Some(Ok(reply)) = self.requests.join_next() => self.take(run, reply),
            }
            while let Some(Ok(reply)) = self.requests.try_join_next() {
                self.take(run, reply);
            }
        }
    }

    fn step(&mut self, run: &Run<'_>, consistency: Consistency) -> Result<Option<Ending>, Stop> {
        let inputs = run.inputs(self.cache.snapshot());
        let step = self.drain.step(inputs, consistency);
        if !run.has_consent && step.commands.iter().any(|command| !matches!(command, Command::Record(..))) {
            return Err(Stop::Unasked);
        }
        for command in step.commands {
            self.requests.spawn(send(
                run.api.clone(),
                run.options.removal,
                node_of(inputs.snapshot, &command),
                command,
            ));
        }
        self.drain.take_events().iter().for_each(|event| run.ui.event(event));
        run.watchdog.progress(elapsed(self.drain.last_progress(), inputs.now));
        if step.wants_fresh_look {
            self.cache.ask_for_read();
        }
        if self.drain.expects_change() {
            self.cache.doubt_silence();
        }
        Ok(step.ending)
    }

    fn take(&mut self, run: &Run<'_>, Reply { command, answer, changed }: Reply) {
        match changed {
            Changed::Nothing => {}
            Changed::Node(node) => self.cache.snapshot_mut().nodes.refresh(node),
            Changed::Pod(pod) => self.cache.snapshot_mut().pods.refresh(pod),
        }
        self.drain.answer(run.inputs(self.cache.snapshot()), command, answer);
    }

    /// Hears out the requests that are still under way, so that the report and the undoing know of them.
    pub async fn collect_replies(&mut self, run: &Run<'_>) {
        while let Some(Ok(reply)) = self.requests.join_next().await {
            self.take(run, reply);
            self.drain.take_events().iter().for_each(|event| run.ui.event(event));
        }
    }
}

fn node_of(snapshot: &Snapshot, command: &Command) -> Option<Arc<Node>> {
    if let Command::Record(name, _) = command { snapshot.nodes.named(name).cloned() } else { None }
}

async fn send(api: Api, removal: Removal, node: Option<Arc<Node>>, command: Command) -> Reply {
    let outcome = match (&command, node) {
        (Command::Pod(pod, request), _) => send_for_pod(&api, removal, pod, request).await,
        (Command::Requeue(.., pod), _) => {
            send_for_pod(&api, removal, pod, &Request::Evict { witnesses: Vec::new() }).await
        }
        (Command::Record(_, record), Some(node)) => {
            let updated = nodes::update_record(&api, &node, |old| Record { pods: record.clone(), ..old }).await;
            updated.map(|node| (Answer::Done, node.map_or(Changed::Nothing, Changed::Node))).map_err(refused)
        }
        (Command::Record(..), None) => Ok((Answer::Done, Changed::Nothing)),
    };
    let (answer, changed) = outcome.unwrap_or_else(|answer| (answer, Changed::Nothing));
    Reply { command, answer, changed }
}

fn refused(error: ApiError) -> Answer {
    Answer::Refused(pods::refusal(&error))
}

async fn send_for_pod(api: &Api, removal: Removal, pod: &Pod, request: &Request) -> Result<(Answer, Changed), Answer> {
    let mut changed = None;
    match request {
        Request::SaveManifest => {
            let manifest = manifests::fetch(api, pod).await.map_err(refused)?;
            let manifest = manifest.ok_or_else(|| Answer::Failed("it is gone".into()))?;
            let path = manifests::save(pod, manifest).map_err(|error| Answer::Failed(format!("{error:#}")))?;
            return Ok((Answer::Saved(path), Changed::Nothing));
        }
        Request::Probe => pods::remove(api, pod, removal, true).await.map_err(Answer::Refused)?,
        Request::Release(deployment, release) => {
            changed = Some(pods::release(api, pod, deployment, release).await.map_err(refused)?)
        }
        Request::Evict { witnesses } => {
            pods::confirm_ready(api, witnesses).await.map_err(Answer::Refused)?;
            pods::remove(api, pod, removal, false).await.map_err(Answer::Refused)?;
        }
        Request::Undo => {
            changed = undo::surge_of(api, pod).await.map_err(|error| match error {
                UndoError::Api(error) => refused(error),
                UndoError::Unsafe(_) => Answer::Failed(format!("its surge was given up, and {error}")),
            })?;
        }
    }
    Ok((Answer::Done, changed.map_or(Changed::Nothing, Changed::Pod)))
}

//! Keeps a snapshot current with watches. Whatever goes wrong, the cure is the same: read again.

use std::io;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use http::Method;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::api::JSON;
use super::read::Reading;
use super::{Api, ApiError, Query};
use crate::snapshot::{Kind, KindVisitor, Meta, Object, Slot, Snapshot};

const WATCH_LIFE: Duration = Duration::from_secs(600);
/// The server sends a bookmark every minute, so a longer silence is a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
const SHORTEST_WATCH: Duration = Duration::from_millis(200);

pub enum Change {
    Apply(Box<dyn FnOnce(&mut Snapshot) + Send>),
    Broken(ApiError),
}

pub struct Watches {
    changes: mpsc::UnboundedReceiver<Change>,
    /// Dropping it ends the watches.
    _tasks: JoinSet<()>,
}

impl Watches {
    /// Follows those of the kinds that the reading holds, from where it left off.
    pub fn start(api: &Api, reading: &Reading, kinds: &[Kind]) -> Self {
        let (sender, changes) = mpsc::unbounded_channel();
        let mut tasks = JoinSet::new();
        for (&kind, &resource_version) in reading.resource_versions.iter().filter(|(kind, _)| kinds.contains(kind)) {
            tasks.spawn(kind.dispatch(Watch { api: api.clone(), kind, resource_version, sender: sender.clone() }));
        }
        Self { changes, _tasks: tasks }
    }

    /// Waits for a change, and returns it with all that are queued behind it.
    pub async fn next(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        if self.changes.recv_many(&mut changes, usize::MAX).await == 0 {
            std::future::pending::<()>().await;
        }
        changes
    }
}

struct Watch {
    api: Api,
    kind: Kind,
    resource_version: u64,
    sender: mpsc::UnboundedSender<Change>,
}

#[derive(Deserialize)]
struct Notification<'a> {
    #[serde(rename = "type")]
    kind: NotificationKind,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum NotificationKind {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

#[derive(Deserialize)]
struct Bookmark {
    metadata: Meta,
}

impl KindVisitor for Watch {
    type Output = BoxFuture<'static, ()>;

    fn visit<T: Object>(mut self, slot: Slot<T>) -> Self::Output {
        async move {
            let error = loop {
                let earliest_next = Instant::now() + SHORTEST_WATCH;
                match self.follow(slot).await {
                    Ok(()) => sleep_until(earliest_next).await,
                    Err(error) => break error,
                }
            };
            let _ = self.sender.send(Change::Broken(error));
        }
        .boxed()
    }
}

impl Watch {
    /// Returns `Ok` when the stream ends, however it does: the next one resumes where it stopped.
    async fn follow<T: Object>(&mut self, slot: Slot<T>) -> Result<(), ApiError> {
        let api = self.api.clone();
        let path = Query::all(self.kind).path().with("watch", true).with("allowWatchBookmarks", true);
        let path = path.with("resourceVersion", self.resource_version).with("timeoutSeconds", WATCH_LIFE.as_secs());
        let body = api.within(api.read_timeout(), api.open(Method::GET, &path, JSON, Vec::new())).await?.into_body();
        let mut lines =
            FramedRead::new(StreamReader::new(body.into_data_stream().map_err(io::Error::other)), LinesCodec::new());
        while let Ok(Some(Ok(line))) = timeout(LONGEST_SILENCE, lines.next()).await {
            self.take(slot, &line).map_err(|error| api.undecodable(&error))??;
        }
        Ok(())
    }

    fn take<T: Object>(&mut self, slot: Slot<T>, line: &str) -> serde_json::Result<Result<(), ApiError>> {
        let Notification { kind, object } = serde_json::from_str(line)?;
        match kind {
            NotificationKind::Error => return Ok(Err(ApiError::Status(serde_json::from_str(object.get())?))),
            NotificationKind::Bookmark => {
                self.resource_version = serde_json::from_str::<Bookmark>(object.get())?.metadata.version()
            }
            NotificationKind::Added | NotificationKind::Modified | NotificationKind::Deleted => {
                let object: T = serde_json::from_str(object.get())?;
                self.resource_version = object.meta().version();
                let _ = self.sender.send(Change::Apply(Box::new(move |snapshot| match kind {
                    NotificationKind::Deleted => slot(snapshot).remove(object.meta()),
                    _ => slot(snapshot).insert(object),
                })));
            }
        }
        Ok(Ok(()))
    }
}

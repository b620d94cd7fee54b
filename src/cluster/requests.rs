//! Carries out one of a drain's commands.

use std::sync::Arc;

use super::undo::{self, UndoError, Undone};
use super::{Api, ApiError, manifests, nodes, pods};
use crate::drain::{Answer, Command, Eviction, Refuser, Request};
use crate::snapshot::{Node, Pod};
use crate::stored::Record;

pub struct Reply {
    pub command: Command,
    pub answer: Answer,
    pub changed: Changed,
}

/// The object as the server returned it, which the watch may not show for a while.
pub enum Changed {
    Nothing,
    Node(Arc<Node>),
    Pod(Arc<Pod>),
}

/// `node` is the one whose record the command writes.
pub async fn send(api: Api, node: Option<Arc<Node>>, command: Command) -> Reply {
    let outcome = match (&command, node) {
        (Command::Pod(pod, request), _) => send_for_pod(&api, pod, request).await,
        (Command::Requeue(.., pod, eviction), _) => send_for_pod(&api, pod, &Request::Evict(eviction.clone())).await,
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

/// The error is any answer that changes nothing on the pod's object.
async fn send_for_pod(api: &Api, pod: &Arc<Pod>, request: &Request) -> Result<(Answer, Changed), Answer> {
    let changed = match request {
        Request::SaveManifest => {
            let manifest = manifests::fetch(api, pod).await.map_err(refused)?;
            let manifest = manifest.ok_or_else(|| Answer::Failed("it is gone".into()))?;
            let path = manifests::save(pod, manifest).map_err(|error| Answer::Failed(format!("{error:#}")))?;
            return Ok((Answer::Saved(path), Changed::Nothing));
        }
        Request::Release(eviction, deployment, note) => {
            // A PDB's refusal is what the surge is there to end.
            let dry_run = pods::remove(api, pod, eviction, true).await;
            dry_run
                .or_else(|refusal| if refusal.by == Refuser::Pdb { Ok(()) } else { Err(Answer::Refused(refusal)) })?;
            Some(pods::release(api, pod, deployment, note).await.map_err(
                |error| match error.is_admission_denial() {
                    true => Answer::Failed(error.to_string()),
                    false => refused(error),
                },
            )?)
        }
        Request::LeaveServices(eviction) => {
            if let Some(eviction) = eviction {
                try_eviction(api, pod, eviction).await?;
            }
            Some(pods::set_in_service(api, pod, false).await.map_err(|error| match pods::refusal(&error).by {
                Refuser::Admission | Refuser::Authorizer => Answer::Unmarkable(error.to_string()),
                _ => refused(error),
            })?)
        }
        Request::ReturnToServices => pods::return_to_services(api, pod).await.map_err(refused)?,
        Request::Evict(eviction) => {
            pods::confirm(api, eviction).await.map_err(Answer::Refused)?;
            pods::remove(api, pod, eviction, false).await.map_err(Answer::Refused)?;
            None
        }
        Request::HandBack => match undo::surges(api, std::slice::from_ref(pod)).await.map_err(refused)?.pop() {
            Some(Ok(Undone::HandedBack(now))) => undo::await_adoption(api, now.into_iter().collect()).await.pop(),
            Some(Ok(Undone::Evicted)) => return Ok((Answer::Evicted, Changed::Nothing)),
            Some(Err(UndoError::Api(error))) => return Err(refused(error)),
            Some(Err(error)) => return Err(Answer::Failed(format!("its surge was given up, and {error}"))),
            None => None,
        },
    };
    Ok((Answer::Done, changed.map_or(Changed::Nothing, Changed::Pod)))
}

/// A dry run, so that only a pod that may go leaves its Services.
async fn try_eviction(api: &Api, pod: &Pod, eviction: &Eviction) -> Result<(), Answer> {
    pods::confirm(api, eviction).await.map_err(Answer::Refused)?;
    match pods::remove(api, pod, eviction, true).await {
        // An operator's webhook acts only on the real request.
        Err(refusal) if refusal.by == Refuser::Admission => {
            Err(pods::remove(api, pod, eviction, false).await.map_or_else(Answer::Refused, |()| Answer::Evicted))
        }
        other => other.map_err(Answer::Refused),
    }
}

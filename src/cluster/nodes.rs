//! Every change to a node. Each is one patch, guarded by the version that it was worked out from.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use serde_json::{Value, json};

use super::lock::lease_path;
use super::{Api, ApiError, Path, Query};
use crate::projects::keep_node_annotations;
use crate::snapshot::{Key, Kind, Node, Store, Taint};
use crate::stored::{LOAD_BALANCER_LABEL, PENDING_TAINT, PodRecord, Record, RollId, Serviced, Stored};

const MOST_ATTEMPTS: u32 = 8;
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// What differs from the node as it is.
struct Edit<'a> {
    node: &'a Node,
    patch: Value,
}

impl<'a> Edit<'a> {
    fn annotate(&mut self, key: &str, value: Option<String>) {
        if self.node.metadata.annotations.get(key) != value.as_deref() {
            self.patch["metadata"]["annotations"][key] = json!(value);
        }
    }

    fn label(&mut self, key: &str, value: Option<&str>) {
        if self.node.metadata.labels.has(key) != value.is_some() {
            self.patch["metadata"]["labels"][key] = json!(value);
        }
    }

    fn cordon(&mut self, is_cordoned: bool) {
        if self.node.spec.unschedulable != is_cordoned {
            self.patch["spec"]["unschedulable"] = json!(is_cordoned.then_some(true));
        }
    }

    fn taints(&mut self, without: &[&str], with: Option<Taint>) {
        let kept = self.node.spec.taints.iter().filter(|taint| !without.contains(&taint.key.as_str())).cloned();
        let taints: Vec<_> = kept.chain(with).collect();
        if taints != *self.node.spec.taints {
            self.patch["spec"]["taints"] = json!(taints);
        }
    }
}

pub async fn all(api: &Api, from_cache: bool) -> anyhow::Result<Store<Node>> {
    let list = api.list(&Query::all(Kind::Node).cached(from_cache)).await.context("cannot read the nodes")?;
    Ok(list.into_items().into_iter().collect())
}

pub async fn get(api: &Api, name: &str) -> Result<Option<Arc<Node>>, ApiError> {
    api.get(&Path::of(Kind::Node, &Key::new("", name))).await
}

/// When the node's kubelet last renewed its Lease, where it has one.
pub async fn heartbeat(api: &Api, name: &str) -> Result<Option<Timestamp>, ApiError> {
    let lease: Option<Lease> = api.get(&lease_path("kube-node-lease").join(name)).await?;
    Ok(lease.map(|lease| lease.spec.and_then(|spec| spec.renew_time).map_or_default(|time| time.0)))
}

/// Returns the node as changed, or `None` if it has been deleted.
async fn edit(api: &Api, node: &Arc<Node>, change: impl Fn(&mut Edit<'_>)) -> Result<Option<Arc<Node>>, ApiError> {
    let mut node = node.clone();
    let mut attempts = 0;
    loop {
        let mut edit = Edit { node: &node, patch: Value::Null };
        change(&mut edit);
        let mut patch = edit.patch;
        if patch.is_null() {
            return Ok(Some(node));
        }
        patch["metadata"]["resourceVersion"] = json!(node.metadata.resource_version);
        attempts += 1;
        match api.patch(Path::of(Kind::Node, &node.metadata.key()), &patch).await {
            Ok(changed) => return Ok(Some(changed)),
            Err(error) if error.is(404) => return Ok(None),
            Err(error) if error.is(409) && attempts < MOST_ATTEMPTS => {}
            // The patch may have gone through; the next look at the node tells.
            Err(error)
                if (error.is_passing() || matches!(error, ApiError::Timeout(..))) && attempts < MOST_ATTEMPTS / 2 =>
            {
                tokio::time::sleep(error.retry_after().unwrap_or(Duration::from_millis(200) * attempts)).await;
            }
            Err(error) => return Err(error),
        }
        let Some(current) = get(api, node.name()).await? else { return Ok(None) };
        node = current;
    }
}

pub struct Cordon<'a> {
    pub by: &'a str,
    pub user: Option<&'a str>,
    pub reason: Option<&'a str>,
    /// The roll that is to put it back.
    pub roll: Option<&'a RollId>,
    /// Another user has drained it, and its record stays theirs.
    pub is_anothers: bool,
    /// It will be empty and must not be removed for that.
    pub keeps_autoscalers_off: bool,
    pub leaves_load_balancers: bool,
    pub pods: PodRecord,
}

/// The record goes on with the cordon, so no cordon of ours is ever without one.
pub async fn cordon(api: &Api, node: &Arc<Node>, cordon: Cordon<'_>) -> Result<Option<Arc<Node>>, ApiError> {
    // Never rounded up: a mark that follows the record must not seem older.
    let now = Timestamp::from_second(api.now().as_second()).unwrap_or_default();
    edit(api, node, |edit| {
        let node = edit.node;
        let has_label = node.metadata.labels.has(LOAD_BALANCER_LABEL);
        // An uncordon voids the record, but leaves our label ours.
        let labelled =
            Record::read(&node.metadata).ok().flatten().and_then(|old| old.left_load_balancers).filter(|_| has_label);
        let earlier = Record::in_force(node);
        // A roll takes a record over. So does a drain of a node that a roll has given up on.
        let is_abandoned = |old: &Record| old.roll.is_some() && old.attended_until.is_none_or(|until| until < now);
        let is_ours = cordon.roll.is_some()
            || earlier
                .as_ref()
                .is_none_or(|old| is_abandoned(old) && !cordon.is_anothers && !old.is_by(cordon.by, cordon.user));
        let new = || Record { at: now, was_cordoned: node.spec.unschedulable, ..Record::default() };
        let mut record = Record {
            pods: cordon.pods.clone(),
            left_load_balancers: labelled,
            failure: None,
            ..earlier.unwrap_or_else(new)
        };
        if is_ours {
            (record.by, record.user, record.roll) =
                (cordon.by.into(), cordon.user.map(Into::into), cordon.roll.cloned());
        }
        record.reason = cordon.reason.map(Into::into).or(record.reason);
        record.keep_annotations =
            Record::read(&node.metadata).ok().flatten().map_or_default(|old| old.keep_annotations);
        for key in
            keep_node_annotations().filter(|key| cordon.keeps_autoscalers_off && !node.metadata.annotations.has(key))
        {
            record.keep_annotations.push(key.into());
            edit.annotate(key, Some("true".into()));
        }
        if cordon.leaves_load_balancers && !has_label {
            record.left_load_balancers = Some(now);
            edit.label(LOAD_BALANCER_LABEL, Some("true"));
        }
        edit.annotate(Record::ANNOTATION, Some(record.encode()));
        edit.cordon(true);
    })
    .await
}

/// Changes the record, if it is still in force.
pub async fn update_record(
    api: &Api,
    node: &Arc<Node>,
    change: impl Fn(Record) -> Record,
) -> Result<Option<Arc<Node>>, ApiError> {
    edit(api, node, |edit| {
        if let Some(record) = Record::in_force(edit.node) {
            edit.annotate(Record::ANNOTATION, Some(change(record).encode()));
        }
    })
    .await
}

fn undo_everything(edit: &mut Edit<'_>, mark: Option<&Serviced>) {
    let lifts_cordon = Record::in_force(edit.node).is_some_and(|record| !record.was_cordoned);
    if let Ok(Some(record)) = Record::read(&edit.node.metadata) {
        edit.annotate(Record::ANNOTATION, None);
        record
            .keep_annotations
            .iter()
            .filter(|key| keep_node_annotations().any(|known| known == key.as_str()))
            .for_each(|key| edit.annotate(key, None));
        if record.left_load_balancers.is_some() {
            edit.label(LOAD_BALANCER_LABEL, None);
        }
    }
    if lifts_cordon {
        edit.cordon(false);
    }
    // The cordon's taint would follow in a moment; without it the very next plan sees its capacity.
    edit.taints(if lifts_cordon { &[PENDING_TAINT, CORDON_TAINT] } else { &[PENDING_TAINT] }, None);
    edit.annotate(Serviced::ANNOTATION, mark.map(Serviced::encode));
}

/// Undoes what this tool did to the node, and leaves a roll's mark if one is given. If another roll has claimed
/// the node since `node` was read, it is left as it is, with its record.
pub async fn restore(api: &Api, node: &Arc<Node>, mark: Option<&Serviced>) -> Result<Option<Arc<Node>>, ApiError> {
    let claimant = |node: &Node| Record::in_force(node).and_then(|record| record.attended_by);
    edit(api, node, |edit| {
        if claimant(edit.node).is_none_or(|now| Some(now) == claimant(node)) {
            undo_everything(edit, mark);
        }
    })
    .await
}

/// Marks a node as finished, and leaves its cordon as it is. Its record, if any, is no longer a roll's.
pub async fn mark(api: &Api, node: &Arc<Node>, mark: &Serviced) -> Result<Option<Arc<Node>>, ApiError> {
    edit(api, node, |edit| {
        if let Some(old) = Record::in_force(edit.node) {
            let record = Record { roll: None, destroyed_at: None, attended_until: None, attended_by: None, ..old };
            edit.annotate(Record::ANNOTATION, Some(record.encode()));
        }
        edit.taints(&[PENDING_TAINT], None);
        edit.annotate(Serviced::ANNOTATION, Some(mark.encode()));
    })
    .await
}

pub fn has_anything_to_restore(node: &Node) -> bool {
    let mut edit = Edit { node, patch: Value::Null };
    undo_everything(&mut edit, None);
    !edit.patch.is_null()
}

/// Sets or lifts the soft taint of a node that a roll has still to come to.
pub async fn set_pending(api: &Api, node: &Arc<Node>, is_pending: bool) -> Result<Option<Arc<Node>>, ApiError> {
    let taint = || Taint { key: PENDING_TAINT.into(), effect: "PreferNoSchedule".into(), ..Taint::default() };
    edit(api, node, |edit| {
        if edit.node.spec.taints.iter().any(|taint| taint.key == PENDING_TAINT) != is_pending {
            edit.taints(&[PENDING_TAINT], is_pending.then(taint));
        }
    })
    .await
}

pub async fn unmark(api: &Api, node: &Arc<Node>) -> Result<Option<Arc<Node>>, ApiError> {
    edit(api, node, |edit| edit.annotate(Serviced::ANNOTATION, None)).await
}

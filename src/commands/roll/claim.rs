//! A roll's claim on a node whose command runs. No lock is held then, so this is what keeps others off the node.

use std::sync::Arc;

use anyhow::Context;
use tokio::time::{sleep, timeout};

use super::service::RollContext;
use crate::cluster::{ApiError, nodes};
use crate::plan::turns::ATTENDANCE;
use crate::snapshot::Node;
use crate::stored::Record;
use crate::text::elapsed;

impl RollContext {
    fn claimed(&self, record: Record) -> Record {
        Record {
            attended_until: self.api.now().checked_add(ATTENDANCE).ok(),
            attended_by: Some(self.process.clone()),
            ..record
        }
    }

    pub(super) fn has_claim_on(&self, node: &Node) -> bool {
        Record::in_force(node).is_some_and(|record| record.attended_by.as_ref() == Some(&self.process))
    }

    async fn change_own_claim(
        &self,
        name: &str,
        change: impl Fn(Record) -> Record,
    ) -> Result<Option<Arc<Node>>, ApiError> {
        let Some(node) = nodes::get(&self.api, name).await? else { return Ok(None) };
        let if_ours =
            |record: Record| if record.attended_by.as_ref() == Some(&self.process) { change(record) } else { record };
        nodes::update_record(&self.api, &node, if_ours).await
    }
}

pub async fn take(context: &RollContext, node: &Arc<Node>) -> anyhow::Result<()> {
    let claiming = nodes::update_record(&context.api, node, |record| context.claimed(record));
    claiming.await.map(drop).with_context(|| format!("cannot claim {} for its command", node.name()))
}

/// Renews the claim. Returns only if it ran out, as in a laptop's sleep, and another run has used that.
pub async fn keep(context: &RollContext, name: &str) {
    let mut confirmed = context.api.now();
    loop {
        sleep(ATTENDANCE / 4).await;
        let renewing = timeout(ATTENDANCE / 4, context.change_own_claim(name, |record| context.claimed(record)));
        let Ok(Ok(node)) = renewing.await else { continue };
        // Without a lapse, a record that is gone is the command's own doing.
        let has_lapsed = elapsed(confirmed, context.api.now()) >= ATTENDANCE;
        let is_claimed = |node: &Node| Record::in_force(node).is_some_and(|record| record.attended_by.is_some());
        if node.is_some_and(|node| !context.has_claim_on(&node) && (has_lapsed || is_claimed(&node))) {
            return;
        }
        confirmed = context.api.now();
    }
}

/// If this fails, the claim runs out by itself.
pub async fn release(context: &RollContext, name: &str) {
    let releasing =
        context.change_own_claim(name, |record| Record { attended_until: None, attended_by: None, ..record });
    let _ = timeout(ATTENDANCE / 4, releasing).await;
}

//! The Lease that lets one run at a time change a cluster.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::clock::Moment;
use super::{Api, ApiError, Path};
use crate::snapshot::Key;
use crate::text::elapsed;

const LIFE_SECONDS: i32 = 12;
/// We stop acting well before anyone else may start.
const TRUSTED_FOR: Duration = Duration::from_secs(9);
/// What our idea of the server's time, and its rounding, can add to the age of a Lease.
const CLOCK_MARGIN: Duration = Duration::from_secs(2);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY_EVERY: Duration = Duration::from_millis(500);

pub(super) fn lease_path(namespace: &str) -> Path {
    Path::collection("coordination.k8s.io/v1", "leases", namespace)
}

#[derive(Clone)]
struct Keeper {
    api: Api,
    key: Key,
    identity: String,
    /// The Lease as we last wrote it, and when that write began.
    held: Arc<Mutex<Option<(Lease, Moment)>>>,
}

pub struct Lock {
    keeper: Keeper,
    renewal: Option<AbortOnDropHandle<()>>,
    /// The Lease as last read, and since when it has looked like that.
    seen: Option<(Option<Lease>, Instant)>,
}

pub enum Attempt {
    /// `is_undisturbed`: nobody has held it since it was last looked at.
    Taken {
        is_undisturbed: bool,
    },
    HeldBy(String),
}

impl Lock {
    pub fn new(api: &Api, key: Key, who: &str) -> Self {
        let identity = format!("{who} (pid {}, {:04x})", std::process::id(), api.now().subsec_nanosecond() & 0xffff);
        Self { keeper: Keeper { api: api.clone(), key, identity, held: Arc::default() }, renewal: None, seen: None }
    }

    pub fn key(&self) -> &Key {
        &self.keeper.key
    }

    pub fn is_held(&self) -> bool {
        self.keeper.trusted().is_some()
    }

    /// Reads the Lease, and says which other run holds it.
    pub async fn look(&mut self) -> Result<Option<String>, ApiError> {
        let lease = self.keeper.read().await?;
        let since =
            self.seen.take().filter(|(before, _)| *before == lease).map_or_else(Instant::now, |(_, since)| since);
        self.seen = Some((lease, since));
        Ok(self.other_holder())
    }

    fn other_holder(&self) -> Option<String> {
        let (lease, since) = self.seen.as_ref()?;
        holder(lease.as_ref()?, since.elapsed(), self.keeper.api.now()).filter(|holder| *holder != self.keeper.identity)
    }

    pub async fn try_take(&mut self) -> Result<Attempt, ApiError> {
        self.renewal = None;
        let mut is_undisturbed = self.seen.is_some() && self.other_holder().is_none();
        loop {
            if !is_undisturbed && let Some(holder) = self.look().await? {
                return Ok(Attempt::HeldBy(holder));
            }
            match self.keeper.write(self.seen.take().and_then(|(lease, _)| lease), true).await {
                Err(error) if error.is(409) || (error.is(404) && is_undisturbed) => is_undisturbed = false,
                Err(error) => return Err(error),
                Ok(()) => break,
            }
        }
        self.renewal = Some(AbortOnDropHandle::new(tokio::spawn(self.keeper.clone().keep())));
        Ok(Attempt::Taken { is_undisturbed })
    }

    /// If this fails, the Lease runs out by itself.
    pub async fn release(&mut self) {
        self.renewal = None;
        if let Some((lease, _)) = self.keeper.held() {
            let _ = self.keeper.rewrite(lease, false).await;
            self.keeper.set_held(None);
        }
    }
}

/// As in client-go, a Lease runs out by being seen unchanged, since its holder's clock may be wrong. Where the
/// server's own stamp of the last write shows that it has run out, there is no need to watch it.
fn holder(lease: &Lease, seen_unchanged: Duration, now: Timestamp) -> Option<String> {
    let spec = lease.spec.as_ref()?;
    let life = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(LIFE_SECONDS).max(0).unsigned_abs().into());
    let written = lease.metadata.managed_fields.iter().flatten().filter_map(|entry| Some(entry.time.as_ref()?.0)).max();
    let renewed = spec.renew_time.as_ref().map(|time| time.0);
    let age = written.and(written.max(renewed)).map_or(Duration::ZERO, |last| elapsed(last, now));
    let is_alive = seen_unchanged < life && age < life + CLOCK_MARGIN;
    spec.holder_identity.clone().filter(|holder| is_alive && !holder.is_empty())
}

impl Keeper {
    fn trusted(&self) -> Option<Lease> {
        self.held().filter(|(_, written)| written.elapsed() < TRUSTED_FOR).map(|(lease, _)| lease)
    }
    fn held(&self) -> Option<(Lease, Moment)> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set_held(&self, held: Option<(Lease, Moment)>) {
        *self.held.lock().unwrap_or_else(PoisonError::into_inner) = held;
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        self.api.get(&lease_path(&self.key.namespace).join(&self.key.name)).await
    }

    /// The version in `current` makes this fail if anyone else has written since.
    async fn write(&self, current: Option<Lease>, holds: bool) -> Result<(), ApiError> {
        let (started, now) = (Moment::now(), MicroTime(self.api.now()));
        let path = lease_path(&self.key.namespace);
        let (method, path) =
            if current.is_some() { (Method::PUT, path.join(&self.key.name)) } else { (Method::POST, path) };
        let new = || Lease {
            metadata: ObjectMeta { name: Some(self.key.name.to_string()), ..Default::default() },
            spec: None,
        };
        let mut lease = current.unwrap_or_else(new);
        let acquired = lease
            .spec
            .filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
            .and_then(|spec| spec.acquire_time);
        lease.spec = Some(LeaseSpec {
            holder_identity: holds.then(|| self.identity.clone()),
            lease_duration_seconds: Some(LIFE_SECONDS),
            acquire_time: acquired.or(Some(now.clone())),
            renew_time: Some(now),
            ..Default::default()
        });
        self.set_held(Some((self.api.write(method, &path, &lease).await?, started)));
        Ok(())
    }

    /// A conflict can be with our own write, whose answer was lost.
    async fn rewrite(&self, lease: Lease, holds: bool) -> Result<(), ApiError> {
        match self.write(Some(lease), holds).await {
            Err(error) if error.is(409) || error.is(404) => {}
            other => return other,
        }
        let is_ours = |lease: &Lease| {
            lease.spec.as_ref().is_some_and(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
        };
        match self.read().await?.filter(is_ours) {
            Some(lease) => self.write(Some(lease), holds).await,
            None => {
                self.set_held(None);
                Ok(())
            }
        }
    }

    async fn keep(self) {
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause).await;
            let Some(lease) = self.trusted() else { return };
            let is_renewed = matches!(timeout(RENEW_EVERY, self.rewrite(lease, true)).await, Ok(Ok(())));
            pause = if is_renewed { RENEW_EVERY } else { RETRY_EVERY };
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;
    use serde_json::json;

    use super::*;
    use crate::fixtures::noon;

    /// The times are in seconds before now.
    fn is_held(by_its_holder: i64, by_the_server: Option<i64>, seen_unchanged: u64) -> bool {
        let ago = |seconds: i64| noon() - seconds.seconds();
        let lease = json!({
            "metadata": {"managedFields": by_the_server.map(|seconds| json!([{"time": ago(seconds)}]))},
            "spec": {"holderIdentity": "ops", "leaseDurationSeconds": 12, "renewTime": MicroTime(ago(by_its_holder))},
        });
        holder(&serde_json::from_value(lease).unwrap(), Duration::from_secs(seen_unchanged), noon()).is_some()
    }

    #[test]
    fn a_holder_whose_clock_is_behind_keeps_it() {
        assert!(is_held(3600, Some(1), 0) && is_held(3600, None, 11));
    }

    #[test]
    fn a_dead_holder_loses_it_whatever_its_clock() {
        assert!(!is_held(-3600, Some(12), 12) && !is_held(3600, None, 12));
    }

    #[test]
    fn one_that_the_server_knows_to_be_old_needs_no_watching() {
        assert!(is_held(13, Some(13), 0) && !is_held(14, Some(14), 0));
    }
}

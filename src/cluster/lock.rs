//! The Lease that lets one run at a time change a cluster.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http::Method;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Api, ApiError, Path};
use crate::snapshot::Key;
use crate::text::elapsed;

const LIFE_SECONDS: i32 = 12;
/// We stop acting well before anyone else may start.
const TRUSTED_FOR: Duration = Duration::from_secs(9);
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
    /// The Lease as we last wrote it, and until when that can be relied on.
    held: Arc<Mutex<Option<(Lease, Instant)>>>,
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
        self.keeper.held().is_some_and(|(_, until)| Instant::now() < until)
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
        let spec = lease.as_ref()?.spec.as_ref()?;
        let holder =
            spec.holder_identity.clone().filter(|holder| !holder.is_empty() && *holder != self.keeper.identity)?;
        let life =
            Duration::from_secs(spec.lease_duration_seconds.unwrap_or(LIFE_SECONDS).max(0).unsigned_abs().into());
        let age = spec.renew_time.as_ref().map_or(Duration::ZERO, |renewed| elapsed(renewed.0, self.keeper.api.now()));
        (age.max(since.elapsed()) < life).then_some(holder)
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

impl Keeper {
    fn held(&self) -> Option<(Lease, Instant)> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set_held(&self, held: Option<(Lease, Instant)>) {
        *self.held.lock().unwrap_or_else(PoisonError::into_inner) = held;
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        self.api.get(&lease_path(&self.key.namespace).join(&self.key.name)).await
    }

    /// The version in `current` makes this fail if anyone else has written since.
    async fn write(&self, current: Option<Lease>, holds: bool) -> Result<(), ApiError> {
        let (started, now) = (Instant::now(), MicroTime(self.api.now()));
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
        self.set_held(Some((self.api.write(method, &path, &lease).await?, started + TRUSTED_FOR)));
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
            let Some((lease, _)) = self.held().filter(|(_, until)| Instant::now() < *until) else { return };
            let is_renewed = matches!(timeout(RENEW_EVERY, self.rewrite(lease, true)).await, Ok(Ok(())));
            pause = if is_renewed { RENEW_EVERY } else { RETRY_EVERY };
        }
    }
}

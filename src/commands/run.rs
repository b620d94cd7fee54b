//! What every mode that talks to a cluster works with.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::{Instant, timeout};

use super::{Stop, Watchdog};
use crate::cli::{Options, Roll};
use crate::cluster::Api;
use crate::cluster::access::Survey;
use crate::cluster::events::{self, Reason};
use crate::cluster::lock::Lock;
use crate::cluster::read::{self, Depth, Reading, Scope};
use crate::connect::{self, Notice};
use crate::output::{Account, Source, Ui};
use crate::plan::roll::Identity;
use crate::plan::targets::Targets;
use crate::plan::turns::{CommandClaims, Limit};
use crate::plan::{Access, Finding, Inputs, Settings};
use crate::snapshot::{Node, Snapshot, Str};
use crate::stored;

const TIME_FOR_EVENTS: Duration = Duration::from_secs(1);

pub struct Run<'a> {
    pub options: &'a Options,
    pub ui: &'a Ui,
    pub watchdog: &'a Watchdog,
    pub account: &'a mut Account,
    pub api: Api,
    pub lock: Lock,
    pub began: Instant,
    pub command_claims: CommandClaims,
    /// The Lease is forbidden, or the node dies regardless.
    pub is_without_lock: bool,
    /// `--yes`, or a yes at the prompt. A run without either may only wait and confirm.
    pub has_consent: bool,
    /// The options' settings, with the answers given at the prompt.
    pub settings: Arc<Settings>,
    pub access: Arc<Access>,
    survey: Option<Survey>,
    /// The person and the machine, for the Lease and the record.
    pub who: String,
    pub server_warnings: Arc<connect::Warnings>,
}

impl<'a> Run<'a> {
    pub async fn connect(
        options: &'a Options,
        ui: &'a Ui,
        watchdog: &'a Watchdog,
        account: &'a mut Account,
    ) -> Result<Self, Stop> {
        let (began, notices) = (Instant::now(), ui.clone());
        let notify = move |notice| match notice {
            Notice::ServerWarning(text) => notices.say(&format!("Warning: {text}")),
            Notice::Log(text) => notices.say(&text),
        };
        let connection = watchdog.while_reading(connect::connect(&options.connection, Arc::new(notify))).await?;
        account.source =
            Some(Source::Cluster { context: connection.context.clone(), server: connection.server.clone() });
        account.user.clone_from(&connection.user);
        let api = Api::new(&connection, options.chunk_size);
        let person = ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok()).or(connection.user);
        let who =
            format!("{}@{}", person.as_deref().unwrap_or("unknown"), gethostname::gethostname().to_string_lossy());
        let (lock, settings) = (Lock::new(&api, options.lock.clone(), &who), Arc::new(options.settings.clone()));
        Ok(Self {
            options,
            ui,
            watchdog,
            account,
            api,
            lock,
            began,
            command_claims: CommandClaims::default(),
            is_without_lock: options.dies_in.is_some(),
            has_consent: options.yes,
            settings,
            access: Arc::default(),
            survey: None,
            who,
            server_warnings: connection.warnings,
        })
    }

    pub fn inputs<'s>(&'s self, snapshot: &'s Snapshot) -> Inputs<'s> {
        Inputs { snapshot, settings: &self.settings, access: Some(&self.access), now: self.api.now() }
    }

    pub fn scope(&self, targets: Targets, depth: Depth) -> Scope {
        Scope { targets, settings: self.settings.clone(), depth, every_pod: self.options.full_read, also: Vec::new() }
    }

    /// Reads the cluster, and which rights we have on what was found.
    pub async fn read(&mut self, targets: Targets, depth: Depth) -> anyhow::Result<Reading> {
        let (mut scope, known) = (self.scope(targets, depth), self.survey.take());
        // How wide a roll may go depends on how full every node is.
        scope.every_pod |= self.options.roll.is_some() && self.options.limit != Some(Limit::default());
        let survey = async {
            Ok(match known {
                Some(survey) => survey,
                None => Survey::take(&self.api, &self.settings).await,
            })
        };
        let (reading, survey) = tokio::try_join!(read::read(&self.api, &scope, None), survey)?;
        let access = survey.narrow(&self.api, &reading).await;
        self.account.user = access.user.clone().or(self.account.user.take());
        (self.access, self.survey) = (Arc::new(access), Some(survey));
        let started = self.started();
        Arc::make_mut(&mut self.settings).started.get_or_insert(started);
        Ok(reading)
    }

    /// When the run began, by the cluster's clock.
    pub fn started(&self) -> Timestamp {
        let now = self.api.now();
        now.checked_sub(self.began.elapsed()).unwrap_or(now)
    }

    /// Adds a finding about the run itself. The error is that the policy makes it a blocker.
    pub fn add_finding(&mut self, mut finding: Finding) -> Result<(), Stop> {
        self.settings.policy.apply([&mut finding]);
        let is_open = finding.is_open();
        self.account.run_findings.push(finding);
        if is_open { Err(Stop::Blocked) } else { Ok(()) }
    }

    pub fn identity<'s>(&'s self, roll: &'s Roll) -> Identity<'s> {
        Identity { hash: &roll.hash, start: roll.start, by: Some(&self.who) }
    }

    /// Leaves an Event on each node, which says what happened, by whom and why.
    pub async fn announce(&self, nodes: &[Arc<Node>], reason: Reason, what: &str) {
        let why = self.options.reason.as_ref().map_or_default(|reason| format!("; reason: {reason}"));
        let message = format!("{what} (by {}{why})", stored::author(&self.who, self.access.user.as_deref()));
        let _ = timeout(
            TIME_FOR_EVENTS,
            join_all(nodes.iter().map(|node| events::create(&self.api, node, reason, message.clone()))),
        )
        .await;
    }

    /// The command that undoes what this run did to these nodes.
    pub fn restore_command(&self, nodes: &[Str]) -> String {
        self.settings.kubectl(["safe-drain"].into_iter().chain(nodes.iter().map(Str::as_str)).chain(["--restore"]))
    }
}

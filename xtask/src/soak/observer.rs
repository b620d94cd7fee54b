//! The plugin's promises, checked against what the cluster shows. Nothing that the plugin stores is believed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use lab::*;

use super::apps::App;
use super::scene::{Scene, Task};
use super::world::{Sight, World};

pub const LATE_APP: &str = "late";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Breach {
    #[strum(to_string = "a plan or a blocked run changed something")]
    Wrote,
    #[strum(to_string = "a pod was lost without consent")]
    LostWithoutConsent,
    #[strum(to_string = "a workload had too few available pods")]
    Unavailable,
    #[strum(to_string = "a request failed")]
    FailedRequest,
    #[strum(to_string = "a pod was left Pending")]
    LeftPending,
    #[strum(to_string = "a command ran on a node in service")]
    CommandInService,
    #[strum(to_string = "more nodes were out than allowed")]
    TooWide,
    #[strum(to_string = "somebody else's cordon was lifted")]
    ForeignUncordon,
    #[strum(to_string = "exit 0 was untrue")]
    FalseSuccess,
    #[strum(to_string = "it did not finish what it could have")]
    Unfinished,
    #[strum(to_string = "marks were left behind")]
    Leftovers,
}

pub struct Observer<'a> {
    lab: &'a Lab,
    scene: &'a Scene,
    /// The first evidence of each.
    pub breaches: BTreeMap<Breach, String>,
    /// By app, the fewest available pods, and its pods at that moment.
    lowest: HashMap<&'a str, (usize, String)>,
    /// The pods that have been ready for their `minReadySeconds`.
    proven: HashSet<String>,
    /// By app, the codes that the plugin has reported before or while it acted.
    warned: HashSet<(String, String)>,
    /// Apps that the mishap itself may have cost pods, or that were not whole to begin with.
    pub disturbed: BTreeSet<String>,
    /// Nodes that somebody else has cordoned.
    pub foreign: BTreeSet<String>,
    /// A node that the mishap has uncordoned or killed.
    pub struck_node: Option<String>,
}

impl<'a> Observer<'a> {
    pub fn new(lab: &'a Lab, scene: &'a Scene) -> Self {
        let (breaches, lowest, proven, warned, disturbed, foreign) = Default::default();
        Self { lab, scene, breaches, lowest, proven, warned, disturbed, foreign, struck_node: None }
    }

    pub fn require(&mut self, holds: bool, breach: Breach, evidence: impl FnOnce() -> String) {
        if !holds {
            self.breaches.entry(breach).or_insert_with(evidence);
        }
    }

    /// What has happened so far was not the plugin's doing.
    pub fn start_afresh(&mut self, sight: &Sight, world: &World<'_>) {
        self.lowest.clear();
        let short: Vec<_> = self.short_apps(sight, world).map(|app| app.name.clone()).collect();
        self.disturbed.extend(short);
    }

    pub fn short_apps<'s>(&'s self, sight: &'s Sight, world: &'s World<'_>) -> impl Iterator<Item = &'a App> + 's {
        let is_meant_to_run = |app: &&App| app.is_awaited || app.floor > 0;
        self.undisturbed().filter(is_meant_to_run).filter(|app| self.available(app, sight, world).count() < app.size)
    }

    pub fn watch(&mut self, sight: &Sight, world: &World<'_>) {
        for pod in sight.pods.iter().filter(|pod| pod.is_ready()) {
            let since =
                pod.condition("Ready")["lastTransitionTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
            let needed = self.scene.app(pod.app()).map_or_default(|app| app.min_ready);
            if since.is_some_and(|since| since + needed <= Timestamp::now()) {
                self.proven.insert(pod.uid().to_owned());
            }
        }
        for app in &self.scene.apps {
            let available = self.available(app, sight, world).count();
            if self.lowest.get(app.name.as_str()).is_none_or(|(lowest, _)| available < *lowest) {
                self.lowest.insert(&app.name, (available, describe(app, sight, world)));
            }
        }
        let is_schedulable = |name: &String| sight.nodes.iter().any(|node| node.name() == name && !node.is_cordoned());
        if let Some(node) = self.foreign.iter().find(|node| is_schedulable(node)).cloned() {
            self.require(false, Breach::ForeignUncordon, || node);
        }
        for node in
            sight.under_command.iter().filter(|node| self.struck_node.as_ref() != Some(node)).collect::<Vec<_>>()
        {
            self.require(!is_schedulable(node), Breach::CommandInService, || format!("{node} was schedulable"));
            let may_stay =
                |pod: &Object| pod.app() == LATE_APP || self.scene.app(pod.app()).is_some_and(|app| app.may_stay);
            if let Some(pod) =
                sight.pods.iter().find(|pod| pod.node_name() == Some(node) && !pod.is_finished() && !may_stay(pod))
            {
                self.require(false, Breach::CommandInService, || format!("{node} held {}", pod.name()));
            }
        }
        let limit = match self.scene.task {
            Task::Reboot(limit) => limit,
            Task::Replace => 1,
            Task::Drain | Task::RebootAuto => usize::MAX,
        };
        let is_ours = |node: &&Object| node.name().contains("node-") && !self.foreign.contains(node.name());
        let out: Vec<_> =
            sight.nodes.iter().filter(is_ours).filter(|node| node.is_cordoned()).map(Object::name).collect();
        self.require(out.len() <= limit || self.struck_node.is_some(), Breach::TooWide, || out.join(", "));
    }

    fn available<'s>(
        &'s self,
        app: &'s App,
        sight: &'s Sight,
        world: &'s World<'_>,
    ) -> impl Iterator<Item = &'s Object> {
        let own = sight.pods.iter().filter(|pod| pod.app() == app.name);
        own.filter(|pod| pod.is_ready() && self.proven.contains(pod.uid()) && !world.has_killed(pod))
    }

    fn undisturbed(&self) -> impl Iterator<Item = &'a App> {
        self.scene.apps.iter().filter(|app| !self.disturbed.contains(&app.name))
    }

    pub fn heed(&mut self, report: &Report) {
        let about_apps = report.findings.iter().filter_map(|finding| Some((app_of(finding.pod.as_ref()?), finding)));
        self.warned.extend(about_apps.map(|(app, finding)| (app.to_owned(), finding.code.clone())));
    }

    /// Whether each blocker is one that this cluster can rightly have.
    pub fn is_rightly_blocked(&self, report: &Report) -> bool {
        report.open_blockers().all(|finding| match finding.pod.as_ref().and_then(|pod| self.scene.app(app_of(pod))) {
            Some(app) => app.is_awkward,
            None => finding.node.as_ref().is_some_and(|node| self.foreign.contains(node)),
        })
    }

    /// A warning excuses an app only where it may indeed have had nowhere to go, and never from its PDB.
    fn floor(&self, app: &App) -> usize {
        let was_warned = |code: &str| app.is_awkward && self.warned.contains(&(app.name.clone(), code.to_owned()));
        match () {
            () if was_warned("outage") => app.pdb_floor,
            () if was_warned("no-capacity") => app.pdb_floor.max(app.floor.min(1)),
            () => app.floor,
        }
    }

    /// Exit 0 means that the node may be switched off, or that the roll is over.
    pub fn check_success(&mut self, report: &Report, sight: &Sight, world: &World<'_>) {
        let (is_drain, targets) = (self.scene.task == Task::Drain, &self.scene.targets);
        let mut untruths = Vec::new();
        for app in self.undisturbed() {
            let is_off = |pod: &&Object| is_drain && targets.iter().any(|target| pod.node_name() == Some(target));
            let (available, off) =
                (self.available(app, sight, world).count(), self.available(app, sight, world).filter(is_off).count());
            // A pod that has just come back to the node is not awaited, since it stops with it.
            let is_short = app.is_awaited && available < app.size && !(is_drain && app.may_stay);
            if is_short || available - off < self.floor(app) {
                untruths.push(format!(
                    "{} of {} available off the nodes: {}",
                    available - off,
                    app.size,
                    describe(app, sight, world)
                ));
            }
        }
        for target in targets {
            let is_cordoned = sight.nodes.iter().any(|node| node.name() == target && node.is_cordoned());
            if is_cordoned != is_drain && !self.foreign.contains(target) {
                untruths.push(format!("{target} is {}", if is_drain { "schedulable" } else { "cordoned" }));
            }
            untruths
                .extend((!is_drain && !world.serviced.contains(target)).then(|| format!("{target} was not serviced")));
            let is_unconfirmed = |listed: &PodReport| listed.outcome.as_deref() == Some("unconfirmed");
            let stays = |listed: &PodReport| listed.action == Action::Leave || is_unconfirmed(listed);
            let here = sight.pods.iter().filter(|pod| is_drain && pod.node_name() == Some(target));
            let unlisted = here.filter(|pod| !report.pods().any(|listed| listed.pod == pod.id() && stays(listed)));
            untruths.extend(unlisted.map(|pod| format!("{} is on {target}", pod.name())));
            let is_attached =
                || self.lab.list(Kind::VolumeAttachment).iter().any(|volume| volume.node_name() == Some(target));
            if is_drain && !report.pods().any(is_unconfirmed) && is_attached() {
                untruths.push(format!("a volume is attached to {target}"));
            }
        }
        self.require(untruths.is_empty(), Breach::FalseSuccess, || untruths.join("; "));
    }

    /// After a drain that nothing has disturbed. Nobody has allowed `no-capacity`.
    pub fn check_nothing_is_pending(&mut self, sight: &Sight) {
        let is_ours = |pod: &&Object| self.undisturbed().any(|app| app.name == pod.app() && app.is_awaited);
        let pending: Vec<_> =
            sight.pods.iter().filter(|pod| pod.is_unschedulable()).filter(is_ours).map(Object::name).collect();
        self.require(pending.is_empty(), Breach::LeftPending, || pending.join(", "));
    }

    /// Nothing is lost without consent, and nothing goes dark that could have stayed up.
    pub fn check_history(&mut self) {
        let history = self.lab.history();
        for pod in history.terminations.iter().map(|termination| &termination.pod) {
            let must_stay = pod.app() == LATE_APP || self.scene.app(pod.app()).is_some_and(|app| app.must_stay);
            self.require(!must_stay, Breach::LostWithoutConsent, || pod.id());
        }
        for write in self.lab.writes().iter().filter(|write| write.verb == "delete" && write.uri.contains("/pods/")) {
            self.require(false, Breach::LostWithoutConsent, || format!("deleted, not evicted: {}", write.uri));
        }
        for app in self.undisturbed().filter(|app| app.floor > 0).collect::<Vec<_>>() {
            // The lab counts Ready at every event, which catches a gap between two looks.
            let (seen, pods) = self.lowest.get(app.name.as_str()).cloned().unwrap_or_default();
            let (lowest, floor) = (seen.min(history.fewest_ready(&app.name)), self.floor(app));
            self.require(lowest >= floor, Breach::Unavailable, || {
                format!("{} fell to {lowest}, below {floor}: {pods}", app.name)
            });
        }
    }

    /// After a finished run and a restore, no trace of the plugin remains.
    pub fn check_nothing_is_left(&mut self, sight: &Sight) {
        let ours = sight.nodes.iter().chain(&sight.pods).filter(|object| !self.foreign.contains(object.name()));
        self.breaches.extend(ours.filter_map(marks_on).take(1).map(|marks| (Breach::Leftovers, marks)));
    }
}

/// A cordon, or anything that the plugin wrote.
pub fn marks_on(object: &Object) -> Option<String> {
    let marks =
        json!([object["metadata"]["labels"], object["metadata"]["annotations"], object["spec"]["taints"]]).to_string();
    (object.is_cordoned() || marks.contains("safe-drain")).then(|| format!("{} has {marks}", object.id()))
}

/// Apps have no dash in their names.
fn app_of(pod: &str) -> &str {
    pod.split(['/', '-']).nth(1).unwrap_or_default()
}

fn describe(app: &App, sight: &Sight, world: &World<'_>) -> String {
    let state = |pod: &Object| match () {
        () if pod.is_terminating() => "terminating",
        () if world.has_killed(pod) => "switched off",
        () if pod.is_ready() => "ready",
        () => "not ready",
    };
    let own = sight.pods.iter().filter(|pod| pod.app() == app.name);
    let pods: Vec<_> =
        own.map(|pod| format!("{} on {} {}", pod.name(), pod.node_name().unwrap_or("no node"), state(pod))).collect();
    format!("at {:.1}, {}", Timestamp::now(), pods.join(", "))
}

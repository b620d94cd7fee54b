//! The plugin's promises, checked against what the cluster shows.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lab::*;

use super::scene::{App, Mishap, Scene};

pub const LATE_POD: &str = "shop/late";
/// A roll's command: it notes the app of each pod that is still on its node.
pub const COMMAND: &str = "kubectl --request-timeout 5s get pods --field-selector spec.nodeName=$NODE_NAME \
    -o 'jsonpath={.items[*].metadata.labels.app} ' >> found-by-command || true";
/// A change this soon before a run's end may have come after its last look.
const LAST_LOOK: Duration = Duration::from_secs(1);

pub struct Observer<'a> {
    lab: &'a Lab,
    scene: &'a Scene,
    struck_at: Option<Instant>,
    /// Apps that the mishap itself may have cost ready pods.
    disturbed: BTreeSet<String>,
}

impl<'a> Observer<'a> {
    pub fn new(lab: &'a Lab, scene: &'a Scene) -> Self {
        Self { lab, scene, struck_at: None, disturbed: BTreeSet::new() }
    }

    pub fn expect_mishap(&mut self) {
        self.struck_at = Some(Instant::now());
        match self.scene.mishap {
            Mishap::Rollout | Mishap::ScaleDown => self.disturbed.extend([self.scene.apps[0].name.clone()]),
            Mishap::DeadNode => self.disturbed.extend(self.lab.apps_on(&self.scene.targets[0])),
            _ => {}
        }
    }

    pub fn nothing_was_written(&self) -> Result<()> {
        let writes = self.lab.writes();
        ensure!(writes.is_empty(), "a plan wrote: {writes:?}");
        Ok(())
    }

    pub fn judge(&self, outcome: &Outcome) -> Result<()> {
        let is_a_close_call = self.struck_at.is_some_and(|at| at.elapsed() < LAST_LOOK);
        // Only a signal may end it without a report.
        if outcome.status.code().is_some() {
            let report: Report = serde_json::from_str(&outcome.stdout)?;
            ensure!(outcome.is(Exit::Done) == (report.verdict == Verdict::Done), "the verdict belies the exit code");
            if outcome.is(Exit::Done) && !is_a_close_call {
                self.success_is_true(&report)?;
            }
        }
        self.nothing_was_harmed()
    }

    /// Nothing is lost without consent, and nothing goes dark that could have stayed up.
    pub fn nothing_was_harmed(&self) -> Result<()> {
        let history = self.lab.history();
        for termination in &history.terminations {
            let pod = &termination.pod;
            ensure!(!self.must_stay(pod.app()), "{} was moved without consent", pod.id());
        }
        let deletions: Vec<_> = self
            .lab
            .writes()
            .into_iter()
            .filter(|write| write.verb == "delete" && write.uri.contains("/pods/"))
            .collect();
        ensure!(deletions.is_empty(), "pods were deleted, not evicted: {deletions:?}");
        for app in self.undisturbed().filter(|app| app.floor > 0) {
            let fewest = history.fewest_ready(&app.name);
            ensure!(fewest >= app.floor, "{} fell to {fewest} ready pods, below {}", app.name, app.floor);
        }
        let found = fs::read_to_string(self.lab.home().join("found-by-command")).unwrap_or_default();
        let is_excused =
            |app: &str| self.must_stay(app) || self.scene.mishap == Mishap::DeadNode && self.disturbed.contains(app);
        ensure!(found.split_whitespace().all(is_excused), "a command ran on a node that held: {found}");
        Ok(())
    }

    /// Exit 0 means that the node may be switched off.
    fn success_is_true(&self, report: &Report) -> Result<()> {
        let history = self.lab.history();
        for app in self.undisturbed() {
            let ready = history.ready_now(&app.name);
            ensure!(ready >= app.awaited, "it succeeded with {ready} of {} pods of {} ready", app.awaited, app.name);
        }
        for target in self.scene.targets.iter().filter(|_| !self.scene.is_roll) {
            ensure!(self.lab.is_cordoned(target), "it succeeded with {target} schedulable");
            let is_unconfirmed = |listed: &PodReport| listed.outcome.as_deref() == Some("unconfirmed");
            for pod in self.lab.pods_on(target) {
                let is_listed = report
                    .pods()
                    .any(|listed| listed.pod == pod.id() && (listed.action == Action::Leave || is_unconfirmed(listed)));
                ensure!(is_listed, "it succeeded with {} on {target}", pod.id());
            }
            let is_attached =
                self.lab.list(Kind::VolumeAttachment).iter().any(|volume| volume.node_name() == Some(target));
            ensure!(
                !is_attached || report.pods().any(is_unconfirmed),
                "it succeeded with a volume attached to {target}"
            );
        }
        Ok(())
    }

    /// After a finished run and a restore, no trace of the plugin remains.
    pub fn nothing_is_left_behind(&self) -> Result<()> {
        for object in [Kind::Node, Kind::Pod].into_iter().flat_map(|kind| self.lab.list(kind)) {
            let marks =
                json!([object["metadata"]["labels"], object["metadata"]["annotations"], object["spec"]["taints"]])
                    .to_string();
            ensure!(!object.is_cordoned() && !marks.contains("safe-drain"), "{} is left with {marks}", object.id());
        }
        Ok(())
    }

    fn undisturbed(&self) -> impl Iterator<Item = &App> {
        self.scene.apps.iter().filter(|app| !self.disturbed.contains(&app.name))
    }

    fn must_stay(&self, name: &str) -> bool {
        LATE_POD.ends_with(name) || self.scene.apps.iter().any(|app| app.must_stay && app.name == name)
    }
}

//! What the lab lacks: the machines that a roll's command acts on, an attach controller and custom controllers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::time::{Duration, Instant};

use lab::*;

use super::apps::{App, DISK};
use super::scene::{POOL, Scene, Task};

/// A roll's command. It shows signs of life in a file until it is let go.
pub const COMMAND: &str =
    r#"own=commands/$NODE_NAME.$$; until test -e "$own.done"; do echo >> "$own" || exit; sleep 0.1; done"#;
const PATCHING: Duration = Duration::from_secs(1);
const BOOTING: Duration = Duration::from_millis(1500);
const SIGN_OF_LIFE: Duration = Duration::from_millis(700);

/// One consistent list of the pods, and the nodes just after.
pub struct Sight {
    pub pods: Vec<Object>,
    pub nodes: Vec<Object>,
    /// The nodes whose command was running both before and after those were read.
    pub under_command: Vec<String>,
}

pub struct World<'a> {
    lab: &'a Lab,
    scene: &'a Scene,
    /// By file, when each command that has not been let go is due to end.
    commands: BTreeMap<String, Instant>,
    /// The machines that are off, and when each is due to boot.
    off: BTreeMap<String, Instant>,
    /// The pods that died with their machine, by UID, with the restart count that they had.
    killed: HashMap<String, u64>,
    short_since: HashMap<&'a str, Instant>,
    serial: usize,
    /// The UIDs of the first app's pods that do not crash, while its new ones do.
    sound_pods: Option<BTreeSet<String>>,
    crashed: Vec<Object>,
    pub serviced: BTreeSet<String>,
}

impl<'a> World<'a> {
    pub fn new(lab: &'a Lab, scene: &'a Scene) -> Self {
        fs::create_dir(lab.home().join("commands")).expect("create a folder");
        let (commands, off, killed, short_since, sound_pods, crashed, serviced) = Default::default();
        Self { lab, scene, commands, off, killed, short_since, serial: 100, sound_pods, crashed, serviced }
    }

    pub fn look(&self) -> Option<Sight> {
        let before = self.live_commands();
        let (pods, nodes) = (self.lab.try_list(Kind::Pod, "").ok()?, self.lab.try_list(Kind::Node, "").ok()?);
        let under_command = self.live_commands().intersection(&before).map(|file| node_of(file).to_owned()).collect();
        Some(Sight { pods, nodes, under_command })
    }

    /// Whatever its status says, it serves nobody.
    pub fn has_killed(&self, pod: &Object) -> bool {
        pod.node_name().is_some_and(|node| self.off.contains_key(node))
            || self.killed.get(pod.uid()) == Some(&pod.restart_count())
    }

    pub fn is_at_rest(&self) -> bool {
        self.off.is_empty() && self.short_since.is_empty() && self.live_commands().is_empty()
    }

    /// The commands that are running go on for this long.
    pub fn prolong_commands(&mut self, time: Duration) {
        for file in self.live_commands() {
            self.commands.insert(file, Instant::now() + time);
        }
    }

    pub fn crash_replacements(&mut self) {
        self.sound_pods =
            Some(self.lab.pods_of(&self.scene.apps[0].name).iter().map(|pod| pod.uid().to_owned()).collect());
    }

    pub fn fix_replacements(&mut self) {
        self.sound_pods = None;
        for pod in self
            .crashed
            .drain(..)
            .filter(|pod| self.lab.find(Kind::Pod, &pod.id()).is_some_and(|it| !it.is_terminating()))
        {
            self.lab.kubelets().set_ready(&pod, true);
        }
    }

    /// The machine stays off until [`World::repair`].
    pub fn lose(&mut self, node: &str) {
        if !self.off.contains_key(node) && self.lab.find(Kind::Node, node).is_some() {
            self.lab.kubelets().lose(node);
            self.switch_off(node, Duration::from_secs(3600));
        }
    }

    pub fn repair(&mut self) {
        self.off.values_mut().for_each(|due| *due = Instant::now().min(*due));
    }

    pub fn act(&mut self, sight: &Sight) {
        self.run_machines();
        self.run_custom_controllers(sight);
        let is_new = |pod: &&Object| {
            let is_starting = pod.node_name().is_some() && pod["status"]["phase"] == "Pending" && !pod.is_terminating();
            is_starting
                && pod.app() == self.scene.apps[0].name
                && self.sound_pods.as_ref().is_some_and(|sound| !sound.contains(pod.uid()))
        };
        for pod in sight.pods.iter().filter(is_new).cloned().collect::<Vec<_>>() {
            self.lab.kubelets().set_ready(&pod, false);
            self.crashed.push(pod);
        }
        let attachment = self.scene.app(DISK).and_then(|_| self.lab.find(Kind::VolumeAttachment, DISK));
        if attachment
            .is_some_and(|it| sight.pods.iter().all(|pod| pod.app() != DISK || pod.node_name() != it.node_name()))
        {
            self.lab.delete(Kind::VolumeAttachment, DISK);
        }
    }

    fn live_commands(&self) -> BTreeSet<String> {
        let folder = self.lab.home().join("commands");
        let is_fresh = |file: &fs::DirEntry| {
            file.metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| time.elapsed().unwrap_or_default() < SIGN_OF_LIFE)
        };
        let names = fs::read_dir(&folder).into_iter().flatten().flatten().filter(is_fresh);
        let names = names.map(|file| file.file_name().to_string_lossy().into_owned());
        names.filter(|name| !name.ends_with(".done") && !folder.join(format!("{name}.done")).exists()).collect()
    }

    fn run_machines(&mut self) {
        for file in self.live_commands() {
            let node = node_of(&file);
            if *self.commands.entry(file.clone()).or_insert_with(|| Instant::now() + PATCHING) <= Instant::now() {
                self.serviced.insert(node.to_owned());
                self.switch_off(node, BOOTING);
                if self.scene.task == Task::Replace && self.lab.find(Kind::Node, node).is_some() {
                    self.lab.delete(Kind::Node, node);
                }
                self.lab.write(&format!("commands/{file}.done"), "");
            }
        }
        for (node, _) in self.off.extract_if(.., |_, due| *due <= Instant::now()).collect::<Vec<_>>() {
            match self.lab.find(Kind::Node, &node) {
                Some(_) => self.lab.kubelets().boot(&node),
                None => drop(self.lab.create(self.scene.node(&format!("new-{node}")).labelled(POOL.0, POOL.1))),
            }
        }
    }

    fn switch_off(&mut self, node: &str, time: Duration) {
        self.lab.kubelets().power_off(node);
        let running = self.lab.pods_on(node).into_iter().filter(|pod| pod["status"]["phase"] == "Running");
        self.killed.extend(running.map(|pod| (pod.uid().to_owned(), pod.restart_count())));
        self.off.insert(node.to_owned(), Instant::now() + time);
    }

    fn run_custom_controllers(&mut self, sight: &Sight) {
        for (app, delay) in self.scene.apps.iter().filter_map(|app| Some((app, app.custom_controller?))) {
            let is_its_own = |pod: &&Object| pod.app() == app.name && !pod.is_terminating() && !pod.is_finished();
            if sight.pods.iter().filter(is_its_own).count() >= app.size {
                self.short_since.remove(app.name.as_str());
            } else if self.short_since.entry(&app.name).or_insert_with(Instant::now).elapsed() >= delay {
                self.serial += 1;
                self.lab.create(App::custom_pod(&app.name, self.serial));
                self.short_since.insert(&app.name, Instant::now());
            }
        }
    }
}

fn node_of(file: &str) -> &str {
    file.split('.').next().unwrap_or(file)
}

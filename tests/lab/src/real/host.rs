//! A host: a set of namespaces, and the guest as their process 1.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow};

use super::guest::Job;
use super::guest::init::{Answer, Order, Program};
use super::tools::{self, Tools};

const UNSHARE: [&str; 9] =
    ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"];
const AS_ROOT: [&str; 2] = ["--user", "--map-root-user"];

/// Dropping it ends every process on it.
pub(super) struct Host {
    /// `unshare`, which is in all of the host's namespaces but that of PIDs.
    holder: Child,
}

/// Fails where the machine does not let this user make a host.
pub(super) fn check_namespaces() -> Result<()> {
    tools::run(Command::new(UNSHARE[0]).args(&UNSHARE[1..]).args(AS_ROOT).arg("true")).map(drop)
}

impl Host {
    /// The first host makes a user namespace, and the others join it so that they can be wired to it.
    pub(super) fn start(first: Option<&Host>, tools: &Tools, guest: &Path, folder: &Path) -> Result<Self> {
        let mut line = first.map_or_default(Host::entrance);
        line.extend(UNSHARE.into_iter().chain(AS_ROOT.into_iter().filter(|_| first.is_none())).map(str::to_owned));
        let holder = Command::new(&line[0])
            .args(&line[1..])
            .arg(guest)
            .arg(Job::Init.argument())
            .current_dir(folder)
            .env_clear()
            .envs(tools.environment.clone())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let mut host = Self { holder };
        host.run("ip link set lo up")?;
        Ok(host)
    }

    /// A command line that runs whatever follows it in this host's network.
    pub(super) fn entrance(&self) -> Vec<String> {
        let target = format!("--target={}", self.pid());
        ["nsenter", &target, "--user", "--net", "--preserve-credentials"].map(str::to_owned).into()
    }

    pub(super) fn pid(&self) -> u32 {
        self.holder.id()
    }

    pub(super) fn run(&mut self, line: &str) -> Result<()> {
        self.order(&Order::Run(Program::new(line)))
    }

    pub(super) fn start_daemon(&mut self, line: &str) -> Result<()> {
        self.order(&Order::Start(Program::new(line)))
    }

    pub(super) fn order(&mut self, order: &Order) -> Result<()> {
        let (orders, answers) = self.holder.stdin.as_mut().zip(self.holder.stdout.as_mut()).context("no pipes")?;
        writeln!(orders, "{}", serde_json::to_string(order)?)?;
        let line = BufReader::new(answers).lines().next().context("the host's process 1 has ended")??;
        serde_json::from_str::<Answer>(&line)?.map_err(|message| anyhow!(message))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // Waiting closes stdin first. It lasts until the kernel has emptied the PID namespace.
        let _ = self.holder.wait();
    }
}

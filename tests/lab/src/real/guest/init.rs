//! Process 1 of a host. It takes orders on stdin, and answers each with a line on stdout.
//!
//! It exits when stdin closes, as it does however the lab ends. The kernel then kills all else in
//! its PID namespace.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use serde::{Deserialize, Serialize};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use super::seal::seal;
use crate::real::tools;
use crate::wait::{RUNTIME, lock};

#[derive(Deserialize, Serialize)]
pub(crate) enum Order {
    Seal {
        disk: PathBuf,
    },
    /// Passes connections to this port on loopback to a socket, behind which is the API server.
    Relay {
        port: u16,
        socket: PathBuf,
    },
    /// Runs a program to its end.
    Run(Program),
    /// Starts a daemon, which logs to a file of its name.
    Start(Program),
    Kill {
        daemon: String,
    },
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Program {
    name: String,
    arguments: Vec<String>,
}

impl Program {
    /// From a command line whose arguments have no spaces.
    pub(crate) fn new(line: &str) -> Self {
        let mut words = line.split_whitespace().map(str::to_owned);
        Self { name: words.next().unwrap_or_default(), arguments: words.collect() }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.name);
        command.args(&self.arguments).stdin(Stdio::null());
        command
    }
}

/// The error is a message.
pub(crate) type Answer = Result<(), String>;

#[derive(Default)]
struct Init {
    is_sealed: bool,
    daemons: HashMap<String, Pid>,
}

/// Held while we wait for a child of our own, whose status the reaper would otherwise take.
static WAITING: Mutex<()> = Mutex::new(());

pub(super) fn run() -> Result<()> {
    ensure!(process::id() == 1, "a host needs namespaces of its own");
    RUNTIME.spawn(reap_orphans());
    let mut init = Init::default();
    for line in io::stdin().lines() {
        let answer: Answer = init.obey(serde_json::from_str(&line?)?).map_err(|error| format!("{error:#}"));
        println!("{}", serde_json::to_string(&answer)?);
    }
    Ok(())
}

impl Init {
    fn obey(&mut self, order: Order) -> Result<()> {
        let _waiting = lock(&WAITING);
        match order {
            Order::Seal { disk } => {
                seal(&disk)?;
                self.is_sealed = true;
            }
            Order::Relay { port, socket } => {
                let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
                listener.set_nonblocking(true)?;
                RUNTIME.spawn(relay(listener, socket));
            }
            Order::Run(program) => drop(tools::run(&mut program.command())?),
            Order::Start(program) => {
                ensure!(self.is_sealed, "{} may only start on a sealed host", program.name);
                let log = File::options().create(true).append(true).open(format!("{}.log", program.name))?;
                let daemon = program.command().stdout(log.try_clone()?).stderr(log).spawn();
                let daemon = daemon.with_context(|| format!("start {}", program.name))?;
                self.daemons.insert(program.name, Pid::from_child(&daemon));
            }
            Order::Kill { daemon } => {
                let pid = self.daemons.remove(&daemon).with_context(|| format!("{daemon} is not running"))?;
                kill_process(pid, Signal::KILL)?;
            }
        }
        Ok(())
    }
}

async fn reap_orphans() -> Result<()> {
    let mut deaths = signal(SignalKind::child())?;
    while deaths.recv().await.is_some() {
        tokio::task::spawn_blocking(|| {
            let _waiting = lock(&WAITING);
            while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        })
        .await?;
    }
    Ok(())
}

async fn relay(listener: std::net::TcpListener, socket: PathBuf) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (mut client, _) = listener.accept().await?;
        client.set_nodelay(true)?;
        let mut lab = UnixStream::connect(&socket).await?;
        tokio::spawn(async move { copy_bidirectional(&mut client, &mut lab).await });
    }
}

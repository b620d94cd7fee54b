//! A command line and its surroundings.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Exit, Outcome, Run, plugin};
use crate::cluster::Lab;
use crate::users::User;

/// A program that is yet to run. Of our environment it inherits only `PATH`.
#[derive(Clone)]
#[must_use]
pub struct Invocation {
    pub(super) program: PathBuf,
    pub(super) arguments: Vec<OsString>,
    pub(super) environment: BTreeMap<OsString, OsString>,
    pub(super) home: PathBuf,
    pub(super) input: Vec<u8>,
}

impl Invocation {
    /// Runs in `home`, which is also its home folder.
    pub fn new(program: impl Into<PathBuf>, home: &Path) -> Self {
        Self {
            program: program.into(),
            arguments: Vec::new(),
            environment: BTreeMap::new(),
            home: home.to_owned(),
            input: Vec::new(),
        }
        .env("HOME", home)
        .env("PATH", env::var_os("PATH").unwrap_or_default())
    }

    /// Adds arguments, split as a shell would split them.
    pub fn args(mut self, line: &str) -> Self {
        self.arguments.extend(shlex::split(line).expect("balanced quotes").into_iter().map(OsString::from));
        self
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.insert(name.into(), value.as_ref().to_owned());
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.environment.remove(OsStr::new(name));
        self
    }

    pub fn kubeconfig(self, path: impl AsRef<OsStr>) -> Self {
        self.env("KUBECONFIG", path)
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// For a caller that connects the streams itself.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env_clear().envs(&self.environment).current_dir(&self.home);
        command
    }

    /// Starts it with no terminal.
    pub fn start(&self) -> Run {
        Run::without_terminal(self).expect("start a program")
    }

    /// Starts it on a terminal of that width.
    pub fn start_on_terminal(&self, columns: u16) -> Run {
        Run::on_terminal(self, columns).expect("start a program on a terminal")
    }

    /// Runs it to its end, and asserts how it exits.
    #[track_caller]
    pub fn exits(&self, exit: Exit) -> Outcome {
        self.start().exits(exit)
    }
}

impl Lab {
    /// Any program, pointed at this lab as the operator, with the lab's kubectl first on `PATH`.
    pub fn program(&self, program: impl Into<PathBuf>) -> Invocation {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let folders = [self.programs().to_owned()].into_iter().chain(env::split_paths(&inherited));
        Invocation::new(program, self.home())
            .env("PATH", env::join_paths(folders).expect("a valid PATH"))
            .kubeconfig(self.kubeconfig(User::Operator))
    }

    pub fn kubectl(&self, arguments: &str) -> Invocation {
        self.program(self.programs().join("kubectl")).args(arguments)
    }

    /// The plugin, with exactly these arguments.
    pub fn safe_drain(&self, arguments: &str) -> Invocation {
        self.program(plugin()).args(arguments)
    }

    /// The plugin, with `--plan -o json`.
    pub fn plan(&self, arguments: &str) -> Invocation {
        self.safe_drain("--plan -o json").args(arguments)
    }

    /// The plugin, with `--yes -o json`.
    pub fn drain(&self, arguments: &str) -> Invocation {
        self.safe_drain("--yes -o json").args(arguments)
    }
}

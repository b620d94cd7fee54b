//! Cleaning up that happens even when this process is killed.
//!
//! A shell waits on a pipe that only this process holds. However we end, the pipe closes.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

struct Janitor(Child);

impl Janitor {
    fn hire(chore: &str, argument: &Path) -> io::Result<Self> {
        // The kernel sends SIGHUP to an orphaned group that has a stopped member.
        let script = format!("trap '' HUP INT; read -r _; {chore}");
        Command::new("sh")
            .args(["-c", &script, "lab-janitor"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(Self)
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

/// Processes that are killed when this is dropped, or when we die.
pub(crate) struct ProcessGroup(Janitor);

impl ProcessGroup {
    pub(crate) fn new() -> io::Result<Self> {
        Janitor::hire("kill -s KILL 0", Path::new("")).map(Self)
    }

    pub(crate) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command.process_group(self.0.0.id().cast_signed()).spawn()
    }
}

/// A temporary folder that is removed when this is dropped, or when we die.
pub struct Scratch {
    path: PathBuf,
    _janitor: Janitor,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let path = tempfile::Builder::new().prefix("safe-drain-lab-").tempdir()?.keep();
        // A dying process may write one last file.
        let _janitor = Janitor::hire(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, &path)?;
        Ok(Self { path, _janitor })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

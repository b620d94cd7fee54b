//! Builds the plugin and the guest from the sources as they are now, so that nothing tests a stale binary.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Clone, Copy, Debug)]
pub enum Profile {
    Debug,
    Release,
}

/// The root of the repository.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the lab is in tests/lab")
}

/// Cargo, at the root of the repository.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // Cargo describes the running package in these. Build scripts that watch them would run again.
    let describes_us = |name: &str| ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.starts_with(prefix));
    for (name, _) in env::vars_os().filter(|(name, _)| describes_us(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    cargo.current_dir(workspace());
    cargo
}

/// The debug build, brought up to date once in each process.
pub fn plugin() -> &'static Path {
    static BUILT: LazyLock<Result<PathBuf>> = LazyLock::new(|| build_plugin(Profile::Debug));
    BUILT.as_ref().unwrap_or_else(|error| panic!("{error:#}"))
}

pub fn build_plugin(profile: Profile) -> Result<PathBuf> {
    let profile = match profile {
        Profile::Debug => "dev",
        Profile::Release => "release",
    };
    build(&["--bin", "kubectl-safe_drain", "--profile", profile]).context("build the plugin")
}

/// With the whole workspace's features, it shares its dependencies with the tests' build.
pub(crate) fn build_guest() -> Result<PathBuf> {
    build(&["--workspace", "--example", "guest"]).context("build the guest")
}

fn build(target: &[&str]) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        executable: PathBuf,
    }

    let output = cargo()
        .args(["build", "--message-format=json-render-diagnostics"])
        .args(target)
        .stderr(Stdio::inherit())
        .output()
        .context("run cargo")?;
    ensure!(output.status.success(), "it does not compile");
    let messages = String::from_utf8_lossy(&output.stdout);
    let artifact = messages.lines().find_map(|line| serde_json::from_str::<Artifact>(line).ok());
    Ok(artifact.context("cargo named no executable")?.executable)
}

//! Stands between containerd and runc, because a user namespace made without root maps one group only.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

/// The guest does this job when it is called by this name.
pub(crate) const WRAPPER: &str = "rootless-runc";

pub(super) fn run(arguments: &[String]) -> Result<()> {
    if let Some(bundle) = arguments.iter().skip_while(|argument| *argument != "--bundle").nth(1) {
        drop_unmapped_groups(&Path::new(bundle).join("config.json"))?;
    }
    Err(Command::new("runc").arg("--rootless=true").args(arguments).exec()).context("run runc")
}

fn drop_unmapped_groups(path: &Path) -> Result<()> {
    let mut spec: Value = serde_json::from_slice(&fs::read(path)?)?;
    spec["process"]["user"]["additionalGids"] = json!([]);
    let mounts = spec["mounts"].as_array_mut().into_iter().flatten();
    for options in mounts.filter_map(|mount| mount.get_mut("options")?.as_array_mut()) {
        options.retain(|option| !option.as_str().is_some_and(|option| option.starts_with("gid=")));
    }
    Ok(fs::write(path, spec.to_string())?)
}

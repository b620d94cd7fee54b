//! `host-path`: files that a pod wrote to the node stay behind.

use itertools::Itertools;

use crate::plan::{Code, Finding, Remedy, Severity};
use crate::snapshot::{HostPath, Pod, Volume};

/// The files and folders of the host that it may write to.
pub fn written(pod: &Pod) -> impl Iterator<Item = &HostPath> {
    let is_written = |volume: &&Volume| {
        let mut mounts = pod.spec.all_containers().flat_map(|container| container.volume_mounts.iter());
        mounts.any(|mount| mount.name == volume.name && !mount.read_only)
    };
    let sources = pod.spec.volumes.iter().filter(is_written).filter_map(|volume| volume.host_path.as_deref());
    sources.filter(|source| may_hold_data(source))
}

pub fn check(pod: &Pod) -> Option<Finding> {
    let folders = written(pod).filter(|source| !source.kind.starts_with("File")).map(|source| &source.path).join(", ");
    let message = || format!("What it wrote to {folders} stays on this node; its replacement will not see it.");
    (!folders.is_empty()).then(|| Finding::new(Code::HostPath, Severity::Warning, message()).or(Remedy::Leave))
}

fn may_hold_data(source: &HostPath) -> bool {
    let top = source.path.trim_start_matches('/').split('/').next().unwrap_or_default();
    matches!(source.kind.as_str(), "" | "Directory" | "DirectoryOrCreate" | "File" | "FileOrCreate")
        && !source.path.ends_with(".sock")
        && source.path != "/etc/localtime"
        && !matches!(top, "proc" | "sys" | "dev")
}

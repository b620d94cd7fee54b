//! `local-storage` and `local-scratch`: volumes that are deleted with their pod.

use itertools::Itertools;
use serde::Deserialize;

use crate::plan::role::SAFE_TO_EVICT;
use crate::plan::{Code, Finding, Remedy, Severity};
use crate::snapshot::{Container, Mount, Pod, Str, Volume};

const SCRATCH_FOLDERS: [&[&str]; 4] = [&["tmp"], &["var", "tmp"], &["run"], &["var", "run"]];
const MESH_CONTAINERS: [&str; 9] = [
    "istio-proxy",
    "istio-init",
    "istio-validation",
    "linkerd-proxy",
    "linkerd-init",
    "consul-dataplane",
    "consul-connect-inject-init",
    "kuma-sidecar",
    "kuma-init",
];
/// Injected volumes that the application's own containers may mount too.
const MESH_VOLUMES: [&str; 8] = [
    "istio-envoy",
    "istio-data",
    "workload-socket",
    "workload-certs",
    "credential-socket",
    "linkerd-identity-end-entity",
    "linkerd-proxy-init-xtables-lock",
    "consul-connect-inject-data",
];
const ISTIO_STATUS: &str = "sidecar.istio.io/status";
const MESH_ANNOTATIONS: [&str; 3] =
    [ISTIO_STATUS, "linkerd.io/proxy-version", "consul.hashicorp.com/connect-inject-status"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Data,
    Scratch,
    Disposable,
}

pub fn data(pod: &Pod) -> Option<Finding> {
    let message = format!("Data is deleted with the pod: {}.", describe(pod, Content::Data)?);
    Some(
        Finding::new(Code::LocalStorage, Severity::Blocker, message)
            .or(Remedy::Allow("lose the data"))
            .or(Remedy::Leave),
    )
}

pub fn scratch(pod: &Pod) -> Option<Finding> {
    if let Some(volumes) = describe(pod, Content::Scratch) {
        let finding =
            Finding::new(Code::LocalScratch, Severity::Blocker, format!("Scratch files are lost: {volumes}."));
        return Some(finding.or(Remedy::Allow("lose the scratch files")).or(Remedy::Leave));
    }
    let message = format!("Known to be disposable: {}.", describe(pod, Content::Disposable)?);
    Some(Finding::new(Code::LocalScratch, Severity::Info, message))
}

fn describe(pod: &Pod, wanted: Content) -> Option<String> {
    let describe_one = |volume: &Volume| {
        let kind = match &volume.empty_dir {
            Some(empty_dir) if !empty_dir.medium.is_empty() => "in-memory emptyDir",
            Some(_) => "emptyDir",
            None => "ephemeral volume",
        };
        match mounts(pod, volume).map(|(_, mount)| &mount.mount_path).unique().join(" and ").as_str() {
            "" => format!("{kind} {}, not mounted", volume.name),
            paths => format!("{kind} {} at {paths}", volume.name),
        }
    };
    let volumes = pod.spec.volumes.iter().filter(|volume| content(pod, volume) == Some(wanted));
    Some(volumes.map(describe_one).join("; ")).filter(|text| !text.is_empty())
}

fn content(pod: &Pod, volume: &Volume) -> Option<Content> {
    if volume.empty_dir.is_none() && volume.ephemeral.is_none() {
        return None;
    }
    let only_scratch_paths = || mounts(pod, volume).all(|(_, mount)| is_scratch_path(&mount.mount_path));
    Some(match &volume.empty_dir {
        _ if is_declared_disposable(pod, volume) || is_from_mesh(pod, volume) => Content::Disposable,
        Some(empty_dir) if !empty_dir.medium.is_empty() || only_scratch_paths() => Content::Scratch,
        _ => Content::Data,
    })
}

fn mounts<'a>(pod: &'a Pod, volume: &'a Volume) -> impl Iterator<Item = (&'a Container, &'a Mount)> {
    let all = pod.spec.all_containers().flat_map(|owner| owner.volume_mounts.iter().map(move |mount| (owner, mount)));
    all.filter(|(_, mount)| mount.name == volume.name)
}

fn is_scratch_path(path: &str) -> bool {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    !parts.contains(&"..") && SCRATCH_FOLDERS.iter().any(|folder| parts.starts_with(folder))
}

fn is_declared_disposable(pod: &Pod, volume: &Volume) -> bool {
    let notes = &pod.metadata.annotations;
    let listed = notes.get("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes").unwrap_or_default();
    notes.get(SAFE_TO_EVICT) == Some("true") || listed.split(',').any(|name| name.trim() == volume.name)
}

fn is_from_mesh(pod: &Pod, volume: &Volume) -> bool {
    #[derive(Deserialize)]
    struct IstioStatus {
        volumes: Vec<Str>,
    }

    let notes = &pod.metadata.annotations;
    let is_mesh = |container: &Container| MESH_CONTAINERS.contains(&container.name.as_str());
    if !pod.spec.all_containers().any(is_mesh) && !MESH_ANNOTATIONS.iter().any(|key| notes.has(key)) {
        return false;
    }
    let status = notes.get(ISTIO_STATUS).and_then(|text| serde_json::from_str::<IstioStatus>(text).ok());
    MESH_VOLUMES.contains(&volume.name.as_str())
        || status.is_some_and(|status| status.volumes.contains(&volume.name))
        || mounts(pod, volume).map(|(owner, _)| is_mesh(owner)).all_equal_value() == Ok(true)
}

#[cfg(test)]
mod tests {
    use super::is_scratch_path;

    #[test]
    fn only_whole_folder_names_count_as_scratch() {
        assert!(["/tmp", "/tmp/", "/var/run/app", "//run/./x"].into_iter().all(is_scratch_path));
        assert!(!["/tmpdata", "/tmp/../data", "/var", "/", "/data/tmp", "/runner"].into_iter().any(is_scratch_path));
    }
}

//! `local-storage` and `local-scratch`: volumes that are deleted with their pod.

use itertools::Itertools;
use serde::Deserialize;

use crate::plan::{Code, Finding, Remedy, Severity, Volumes};
use crate::projects::{self, DISPOSABLE_VOLUMES, ISTIO_STATUS, SAFE_TO_EVICT};
use crate::snapshot::{Container, Mount, Pod, Str, Volume};

/// `/csi` is where the sidecars of a CSI driver find its socket.
const SCRATCH_ROOTS: [&[&str]; 3] = [&["run"], &["var", "run"], &["csi"]];
/// A folder of one of these names is scratch wherever it is.
const SCRATCH_FOLDERS: [&str; 6] = ["tmp", "temp", "cache", ".cache", "socket", "sockets"];
/// Words in a volume's name or path. They order what is shown, and decide nothing.
const SIGNS_OF_DATA: [&str; 10] =
    ["data", "db", "database", "storage", "store", "lib", "wal", "uploads", "backup", "queue"];
const SIGNS_OF_SETUP: [&str; 9] = ["etc", "config", "conf", "plugin", "plugins", "bin", "static", "certs", "logs"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Data,
    Scratch,
    Disposable,
}

pub fn data(pod: &Pod) -> Option<Finding> {
    let finding = finding(pod, Content::Data, Code::LocalStorage, "Data is deleted with the pod")?;
    let names = volumes(pod, Content::Data).map(|volume| &volume.name).join(",");
    Some(finding.or(Remedy::Allow("lose the data")).or(Remedy::Leave).or(Remedy::MarkDisposable(names)))
}

pub fn scratch(pod: &Pod) -> Option<Finding> {
    if let Some(finding) = finding(pod, Content::Scratch, Code::LocalScratch, "Scratch files are lost") {
        return Some(finding.or(Remedy::Allow("lose the files")).or(Remedy::Leave));
    }
    let finding = finding(pod, Content::Disposable, Code::LocalScratch, "Known to be disposable")?;
    Some(Finding { severity: Severity::Info, ..finding })
}

fn volumes(pod: &Pod, wanted: Content) -> impl Iterator<Item = &Volume> {
    pod.spec.volumes.iter().filter(move |volume| content(pod, volume) == Some(wanted))
}

fn finding(pod: &Pod, content: Content, code: Code, lead: &str) -> Option<Finding> {
    let volumes = volumes(pod, content).sorted_by_key(|volume| -weight(pod, volume)).collect_vec();
    let weight = weight(pod, volumes.first()?);
    let paths = |volume| mounts(pod, volume).map(|(_, mount)| &mount.mount_path);

    let message = format!("{lead}: {}.", volumes.iter().map(|volume| describe(pod, volume)).join("; "));
    let paths = volumes.iter().map(|volume| paths(volume).next().unwrap_or(&volume.name).to_string()).collect();
    let volumes = Some(Box::new(Volumes { paths, weight }));
    Some(Finding { volumes, ..Finding::new(code, Severity::Blocker, message) })
}

fn describe(pod: &Pod, volume: &Volume) -> String {
    let kind = match &volume.empty_dir {
        Some(empty_dir) if !empty_dir.medium.is_empty() => "in-memory emptyDir",
        Some(_) => "emptyDir",
        None => "ephemeral volume",
    };
    match mounts(pod, volume).map(|(_, mount)| &mount.mount_path).unique().join(" and ").as_str() {
        "" => format!("{kind} {}, not mounted", volume.name),
        paths => format!("{kind} {} at {paths}", volume.name),
    }
}

fn weight(pod: &Pod, volume: &Volume) -> i8 {
    let texts = || mounts(pod, volume).map(|(_, mount)| &mount.mount_path).chain([&volume.name]);
    let has =
        |signs: &[&str]| texts().flat_map(|text| text.split(['/', '-', '_', '.'])).any(|word| signs.contains(&word));
    let is_stateful = pod.metadata.controller().is_none_or(|owner| owner.kind == "StatefulSet");
    let signs =
        [(volume.ephemeral.is_some(), 4), (has(&SIGNS_OF_DATA), 2), (is_stateful, 1), (has(&SIGNS_OF_SETUP), -2)];
    signs.into_iter().filter(|(holds, _)| *holds).map(|(_, points)| points).sum()
}

fn content(pod: &Pod, volume: &Volume) -> Option<Content> {
    if volume.empty_dir.is_none() && volume.ephemeral.is_none() {
        return None;
    }
    let only_scratch_paths = || mounts(pod, volume).all(|(_, mount)| is_scratch_path(&mount.mount_path));
    // What init containers write, they write again for the replacement. A sidecar is no such container.
    let sidecars = pod.spec.init_containers.iter().filter(|container| container.restart_policy == "Always");
    let mut lasting_mounts = pod.spec.containers.iter().chain(sidecars).flat_map(|it| it.volume_mounts.iter());
    let is_written = lasting_mounts.any(|mount| mount.name == volume.name && !mount.read_only);
    Some(match &volume.empty_dir {
        _ if is_declared_disposable(pod, volume) || is_from_mesh(pod, volume) => Content::Disposable,
        Some(empty_dir) if !empty_dir.medium.is_empty() || !is_written || only_scratch_paths() => Content::Scratch,
        _ => Content::Data,
    })
}

fn mounts<'a>(pod: &'a Pod, volume: &'a Volume) -> impl Iterator<Item = (&'a Container, &'a Mount)> {
    let all = pod.spec.all_containers().flat_map(|owner| owner.volume_mounts.iter().map(move |mount| (owner, mount)));
    all.filter(|(_, mount)| mount.name == volume.name)
}

fn is_scratch_path(path: &str) -> bool {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let is_inside = SCRATCH_ROOTS.iter().any(|root| parts.starts_with(root))
        || SCRATCH_FOLDERS.iter().any(|folder| parts.contains(folder));
    is_inside && !parts.contains(&"..")
}

fn is_declared_disposable(pod: &Pod, volume: &Volume) -> bool {
    let notes = &pod.metadata.annotations;
    let listed = notes.get(DISPOSABLE_VOLUMES).unwrap_or_default();
    notes.get(SAFE_TO_EVICT) == Some("true") || listed.split(',').any(|name| name.trim() == volume.name)
}

fn is_from_mesh(pod: &Pod, volume: &Volume) -> bool {
    #[derive(Deserialize)]
    struct IstioStatus {
        volumes: Vec<Str>,
    }

    let notes = &pod.metadata.annotations;
    let is_mesh = |container: &Container| projects::is_mesh_container(&container.name);
    if !projects::is_in_a_mesh(pod) {
        return false;
    }
    let status = notes.get(ISTIO_STATUS).and_then(|text| serde_json::from_str::<IstioStatus>(text).ok());
    projects::is_mesh_volume(&volume.name)
        || status.is_some_and(|status| status.volumes.contains(&volume.name))
        || mounts(pod, volume).map(|(owner, _)| is_mesh(owner)).all_equal_value() == Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::object;

    #[test]
    fn only_whole_folder_names_count_as_scratch() {
        let scratch =
            ["/tmp", "/tmp/", "/var/run/app", "//run/./x", "/app/tmp", "/var/cache/nginx", "/root/.cache", "/csi"];
        assert!(scratch.into_iter().all(is_scratch_path));
        let data = ["/tmpdata", "/tmp/../data", "/var", "/", "/runner", "/data/run", "/redis-cache", "/var/lib/csi"];
        assert!(!data.into_iter().any(is_scratch_path));
    }

    #[test]
    fn a_volume_is_scratch_only_if_nothing_writes_it_after_the_start() {
        let has_data = |init: &str, main: &str| {
            let spec = format!(
                "spec: {{volumes: [{{name: v, emptyDir: {{}}}}],
                  initContainers: [{{{init} volumeMounts: [{{name: v, mountPath: /out}}]}}],
                  containers: [{{volumeMounts: [{{{main} name: v, mountPath: /srv}}]}}]}}"
            );
            data(&object(serde_json::json!({}), &spec)).is_some()
        };
        assert!(!has_data("", "readOnly: true,"));
        assert!(has_data("", "") && has_data("restartPolicy: Always,", "readOnly: true,"));
    }
}

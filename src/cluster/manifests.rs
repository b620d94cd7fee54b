//! Saves a pod that nothing will recreate, so that `kubectl create -f` can.

use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use etcetera::BaseStrategy;
use serde_json::Value;

use super::{Api, ApiError, Path};
use crate::snapshot::{Kind, Pod};

/// What the server set, or what ties the pod to this node or to an owner that is gone.
const DROPPED: [(&str, &[&str]); 3] = [
    ("", &["status"]),
    ("/metadata", &["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences"]),
    ("/spec", &["nodeName", "ephemeralContainers"]),
];

/// The whole pod, untyped, since a typed copy would lose the fields of newer servers.
pub async fn fetch(api: &Api, pod: &Pod) -> Result<Option<Value>, ApiError> {
    let manifest: Option<Value> = api.get(&Path::of(Kind::Pod, &pod.key())).await?;
    Ok(manifest.filter(|manifest| manifest["metadata"]["uid"] == pod.uid().as_str()))
}

fn folder() -> anyhow::Result<PathBuf> {
    let folders = etcetera::choose_base_strategy().context("cannot find the home folder")?;
    Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("kubectl-safe-drain"))
}

/// Whether a manifest could be saved, found without writing anything.
pub fn check_folder() -> anyhow::Result<()> {
    let folder = folder()?;
    let nearest = folder.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(".".as_ref());
    anyhow::ensure!(nearest.is_dir(), "{} is not a folder", nearest.display());
    #[cfg(unix)]
    rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK | rustix::fs::Access::EXEC_OK)
        .with_context(|| format!("cannot write to {}", nearest.display()))?;
    Ok(())
}

pub fn save(pod: &Pod, mut manifest: Value) -> anyhow::Result<PathBuf> {
    for (pointer, fields) in DROPPED {
        if let Some(Value::Object(section)) = manifest.pointer_mut(pointer) {
            section.retain(|field, _| !fields.contains(&field.as_str()));
        }
    }
    let folder = folder()?;
    let name = format!("{}_{:.120}_{}.json", pod.metadata.namespace, pod.metadata.name, pod.uid());
    let path = folder.join(name.replace(['/', '\\'], "_"));
    let write = || -> anyhow::Result<()> {
        let (mut folders, mut file) = (DirBuilder::new(), OpenOptions::new());
        // A pod's environment can hold secrets.
        #[cfg(unix)]
        {
            std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
            std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
        }
        folders.recursive(true).create(&folder)?;
        let mut file = file.write(true).create(true).truncate(true).open(&path)?;
        // Not YAML: kubectl would read a plain `yes` or `on` in an environment as a boolean.
        writeln!(file, "{manifest:#}")?;
        Ok(file.sync_all()?)
    };
    write().with_context(|| format!("cannot save its manifest to {}", path.display()))?;
    Ok(path)
}

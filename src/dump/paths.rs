//! Which files of a folder to read, and what their names say.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use strum::VariantArray;
use walkdir::WalkDir;

use crate::snapshot::Kind;

const EXTENSIONS: [&str; 5] = ["json", "jsonl", "ndjson", "yaml", "yml"];

/// The JSON and YAML files under a folder, in order of name. Hidden files and links that lead nowhere are left out.
pub fn data_files(folder: &Path) -> walkdir::Result<Vec<PathBuf>> {
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let visible = walk.filter_entry(|entry| entry.depth() == 0 || !lowercase(entry.file_name()).starts_with('.'));
    let is_data = |path: &Path| path.extension().is_some_and(|end| EXTENSIONS.contains(&lowercase(end).as_str()));
    let files = visible.filter_map(|entry| match entry {
        Ok(entry) => (entry.file_type().is_file() && is_data(entry.path())).then(|| Ok(entry.into_path())),
        Err(error) if error.path().is_some_and(Path::is_symlink) => None,
        Err(error) => Some(Err(error)),
    });
    files.collect()
}

/// Support bundles write objects without their kind, in `nodes.json` or `pods/NAMESPACE.json`.
pub fn implied_kind(path: &Path) -> Option<Kind> {
    let named = |name: &OsStr| match lowercase(name).replace(['-', '_'], "").as_str() {
        "pvs" => Some(Kind::PersistentVolume),
        "pvcs" => Some(Kind::PersistentVolumeClaim),
        "pdbs" => Some(Kind::PodDisruptionBudget),
        "resourcequota" => Some(Kind::ResourceQuota),
        "networkpolicy" => Some(Kind::NetworkPolicy),
        plural => Kind::VARIANTS.iter().copied().find(|kind| kind.plural() == plural),
    };
    path.file_stem().and_then(named).or_else(|| path.parent()?.file_name().and_then(named))
}

fn lowercase(name: &OsStr) -> String {
    name.to_string_lossy().to_lowercase()
}

//! Which files of a folder to read, and what their names say.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use strum::VariantArray;
use walkdir::WalkDir;

use crate::snapshot::Kind;

const EXTENSIONS: [&str; 7] = ["json", "jsonl", "ndjson", "yaml", "yml", "tar", "tgz"];
const NEUTRAL_EXTENSIONS: [&str; 4] = ["", "txt", "out", "dump"];

/// What the name of a file in a folder or an archive says of its content.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Promise {
    Data,
    /// It is read if it opens as kubectl's output does.
    Perhaps,
}

/// `None` for logs, backups and all else.
pub fn promise(path: &Path) -> Option<Promise> {
    let (stem, extension) = stem_and_extension(path);
    let is_log = stem.split(['-', '_', '.']).any(|word| word == "log" || word == "logs");
    match extension.as_str() {
        data if EXTENSIONS.contains(&data) => Some(Promise::Data),
        neutral => (NEUTRAL_EXTENSIONS.contains(&neutral) && !is_log).then_some(Promise::Perhaps),
    }
}

/// In lower case, and as it would be once unpacked.
fn stem_and_extension(path: &Path) -> (String, String) {
    let name = lowercase(path.file_name().unwrap_or_default());
    let name = name.trim_suffix(".gz");
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    (stem.into(), extension.into())
}

pub fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") && name != "." && name != ".."
}

/// The files under a folder that may hold data, in order of name. Hidden files and links that lead nowhere are left out.
pub fn data_files(folder: &Path) -> Result<Vec<PathBuf>, walkdir::Error> {
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let visible = walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name()));
    let files = visible.filter_map(|entry| match entry {
        Ok(entry) => (entry.file_type().is_file() && promise(entry.path()).is_some()).then(|| Ok(entry.into_path())),
        Err(error) if error.path().is_some_and(Path::is_symlink) => None,
        Err(error) => Some(Err(error)),
    });
    files.collect()
}

/// Support bundles write objects without their kind, in `nodes.json` or `pods/NAMESPACE.json`.
pub fn implied_kind(path: &Path) -> Option<Kind> {
    kind_named(&stem_and_extension(path).0).or_else(|| kind_named(&lowercase(path.parent()?.file_name()?)))
}

/// Beside them, `pods-errors.json` says what could not be listed.
pub fn lists_errors_of(path: &Path) -> Option<Kind> {
    kind_named(stem_and_extension(path).0.strip_suffix("-errors")?)
}

fn kind_named(name: &str) -> Option<Kind> {
    match name.replace(['-', '_'], "").as_str() {
        "pvs" => Some(Kind::PersistentVolume),
        "pvcs" => Some(Kind::PersistentVolumeClaim),
        "pdb" | "pdbs" => Some(Kind::PodDisruptionBudget),
        "resourcequota" => Some(Kind::ResourceQuota),
        "networkpolicy" => Some(Kind::NetworkPolicy),
        plural => Kind::VARIANTS.iter().copied().find(|kind| kind.plural() == plural),
    }
}

fn lowercase(name: &OsStr) -> String {
    name.to_string_lossy().to_lowercase()
}

//! Finds the programs that the lab runs, and installs them from conda-forge on first use.

use std::env;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

const FOLDER_VARIABLE: &str = "LAB_BIN";
const VERSION_VARIABLE: &str = "LAB_KUBERNETES";
/// The last is the default.
const KUBERNETES_VERSIONS: [&str; 3] = ["1.25.3", "1.30.3", "1.34.3"];
const ETCD: &str = "etcd=3.4.16";
const PROGRAMS: [&str; 5] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/// The folder that holds etcd, the control plane and kubectl.
pub fn programs() -> Result<PathBuf> {
    if let Some(folder) = env::var_os(FOLDER_VARIABLE) {
        let folder = std::path::absolute(folder)?;
        for program in PROGRAMS {
            ensure!(
                folder.join(program).is_file(),
                "{FOLDER_VARIABLE} is {}, which has no {program}",
                folder.display()
            );
        }
        return Ok(folder);
    }
    let version = kubernetes_version();
    let server = format!("kubernetes-server={version}");
    let client = format!("kubernetes-client={version}");
    conda_packages(&format!("kubernetes-{version}"), &[&server, &client, ETCD]).with_context(|| {
        format!(
            "the lab needs Kubernetes {version}: put micromamba, mamba or conda on PATH, or set \
             {FOLDER_VARIABLE} to a folder that holds {}",
            PROGRAMS.join(", ")
        )
    })
}

/// Whether the lab's Kubernetes is 1.`minor` or later.
pub fn has_kubernetes(minor: u32) -> bool {
    let own = kubernetes_version().split('.').nth(1).and_then(|own| own.parse::<u32>().ok());
    own.is_none_or(|own| own >= minor)
}

/// A minor version such as `1.30` stands for its pinned patch release.
pub(crate) fn kubernetes_version() -> String {
    let Ok(asked) = env::var(VERSION_VARIABLE) else {
        let [.., newest] = KUBERNETES_VERSIONS;
        return newest.to_owned();
    };
    let minor = format!("{asked}.");
    KUBERNETES_VERSIONS.into_iter().find(|pinned| pinned.starts_with(&minor)).map_or(asked, str::to_owned)
}

/// The `bin` folder of a cached environment with these conda-forge packages. The name is the
/// cache key, so it should hold their versions.
pub fn conda_packages(name: &str, packages: &[&str]) -> Result<PathBuf> {
    Ok(cached(name, |prefix| create_environment(prefix, packages))?.join("bin"))
}

/// A folder in the cache, which `create` makes unless an earlier call has finished it.
pub(crate) fn cached(name: &str, create: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let _turn = take_turn(name)?;
    let folder = cache()?.join(name);
    let finished = folder.join(".installed");
    if !finished.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        create(&folder)?;
        File::create(finished)?;
    }
    Ok(folder)
}

/// Waits until no thread or process of this user holds the lock of that name. The file holds it.
pub(crate) fn take_turn(name: &str) -> Result<File> {
    let cache = cache()?;
    fs::create_dir_all(&cache).with_context(|| format!("create {}", cache.display()))?;
    let turn = File::create(cache.join(format!("{name}.lock")))?;
    turn.lock()?;
    Ok(turn)
}

fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("there is no home folder to keep a cache in")?.join("safe-drain-lab"))
}

fn create_environment(prefix: &Path, packages: &[&str]) -> Result<()> {
    eprintln!("Installing {} into {}", packages.join(", "), prefix.display());
    for installer in ["micromamba", "mamba", "conda"] {
        let attempt = Command::new(installer)
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
            .arg(prefix)
            .args(packages)
            .output();
        match attempt {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error).context(installer),
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => bail!("{installer} failed: {}", String::from_utf8_lossy(&output.stderr)),
        }
    }
    bail!("none of micromamba, mamba and conda is on PATH")
}

//! The programs that a node runs. conda-forge has no containerd, so all but Kubernetes' own come
//! from the machine's apt sources. They are unpacked into the cache, and not installed.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::install::cached;

const PACKAGES: [&str; 6] = ["containerd", "containernetworking-plugins", "iproute2", "iptables", "nftables", "runc"];

pub(super) struct Tools {
    root: PathBuf,
    pub(super) environment: [(&'static str, OsString); 3],
}

impl Tools {
    /// `kubernetes` is the folder that holds kubelet and kube-proxy.
    pub(super) fn install(kubernetes: &Path) -> Result<Self> {
        for program in ["kubelet", "kube-proxy"] {
            ensure!(kubernetes.join(program).is_file(), "{} has no {program}", kubernetes.display());
        }
        let root = cached("node-tools-1", unpack).context("unpack the programs of a real node")?;
        let own = ["usr/bin", "bin", "usr/sbin", "sbin"].map(|folder| root.join(folder));
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = own.into_iter().chain([kubernetes.to_owned()]).chain(env::split_paths(&inherited));
        let libraries = ["usr/lib", "lib"].map(|lib| root.join(lib).join(format!("{}-linux-gnu", env::consts::ARCH)));
        let environment = [
            ("PATH", env::join_paths(path)?),
            ("LD_LIBRARY_PATH", env::join_paths(&libraries)?),
            ("XTABLES_LIBDIR", libraries[0].join("xtables").into()),
        ];
        Ok(Self { root, environment })
    }

    pub(super) fn cni_plugins(&self) -> PathBuf {
        self.root.join("usr/lib/cni")
    }
}

fn unpack(root: &Path) -> Result<()> {
    eprintln!("Unpacking {} into {}", PACKAGES.join(", "), root.display());
    let work = tempfile::tempdir()?;
    let [lists, archives] = ["lists", "archives"].map(|name| work.path().join(name));
    fs::create_dir_all(lists.join("partial"))?;
    fs::create_dir_all(&archives)?;
    // With an index of its own, apt needs no root, and the machine's may be stale or missing.
    let apt = |arguments: &[&str]| {
        let mut apt = Command::new("apt-get");
        apt.arg(format!("-oDir::State::Lists={}", lists.display()));
        apt.arg(format!("-oDir::Cache={}", work.path().display()));
        run(apt.args(arguments).current_dir(&archives))
    };
    apt(&["update"])?;
    let simulation = apt(&[&["install", "--simulate", "--no-install-recommends"], &PACKAGES[..]].concat())?;
    let missing = simulation.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
    let wanted: BTreeSet<_> = missing.chain(PACKAGES).collect();
    apt(&["download"].into_iter().chain(wanted).collect::<Vec<_>>())?;
    for archive in fs::read_dir(&archives)? {
        let archive = archive?.path();
        if archive.extension().is_some_and(|extension| extension == "deb") {
            run(Command::new("dpkg-deb").arg("--extract").arg(archive).arg(root))?;
        }
    }
    // Installing the package would make these links.
    for name in ["iptables", "ip6tables"] {
        for suffix in ["", "-save", "-restore"] {
            symlink("xtables-nft-multi", root.join(format!("usr/sbin/{name}{suffix}")))?;
        }
    }
    Ok(())
}

/// Runs a program that must succeed, and returns what it printed.
pub(super) fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("run {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy_owned(output.stdout))
}

//! Keeps a host's daemons from changing the machine.
//!
//! kubelet and kube-proxy write sysctls and cgroups that no namespace confines, and when the lab is
//! run by root, its user namespace does not stop them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::real::tools::run;

/// kubelet sets each of these unless it reads this value.
const EXPECTED_SYSCTLS: [(&str, &str); 6] = [
    ("kernel/keys/root_maxbytes", "25000000"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
];
/// These belong to the network namespace, so they stay writable.
const NETWORK_SYSCTLS: &str = "/proc/sys/net";

/// Gives this mount namespace its own /run, boot ID and disk, and makes the kernel's settings read-only.
pub(super) fn seal(disk: &Path) -> Result<()> {
    mount(&["--types=tmpfs", "tmpfs", "/run"])?;
    for folder in ["var/log", "var/lib"] {
        fs::create_dir_all(disk.join(folder))?;
        bind(&disk.join(folder).to_string_lossy(), &format!("/{folder}"))?;
    }

    bind("/proc/sys", "/proc/sys")?;
    bind(NETWORK_SYSCTLS, NETWORK_SYSCTLS)?;
    for point in writable_kernel_mounts()? {
        // Without `bind`, this would be a remount of the machine's own file system.
        mount(&["--options=remount,bind,ro", &point])?;
    }
    let left = writable_kernel_mounts()?;
    ensure!(left.is_empty(), "{} stayed writable", left.join(", "));

    // The kernel makes a new UUID for each read.
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/uuid")?;
    fs::create_dir("/run/sysctls")?;
    for (name, value) in EXPECTED_SYSCTLS.into_iter().chain([("kernel/random/boot_id", boot_id.trim())]) {
        let stand_in = format!("/run/sysctls/{}", name.replace('/', "."));
        fs::write(&stand_in, format!("{value}\n"))?;
        bind(&stand_in, &format!("/proc/sys/{name}"))?;
    }
    // kubelet insists on it. The namespace began private, so nothing propagates to the machine.
    mount(&["--make-rshared", "/"])
}

fn writable_kernel_mounts() -> Result<Vec<String>> {
    let table = fs::read_to_string("/proc/self/mounts")?;
    // Of two mounts on one point, the later hides the earlier.
    let options_by_point: BTreeMap<_, _> = table
        .lines()
        .filter_map(|line| {
            let mut fields = line.split(' ');
            Some((fields.nth(1)?, fields.nth(1)?))
        })
        .collect();
    let is_machine_wide = |point: &str| point == "/proc/sys" || Path::new(point).starts_with("/sys");
    let writable = options_by_point.into_iter().filter(|(_, options)| options.starts_with("rw"));
    Ok(writable.map(|(point, _)| point.to_owned()).filter(|point| is_machine_wide(point)).collect())
}

fn bind(source: &str, target: &str) -> Result<()> {
    mount(&["--bind", source, target])
}

fn mount(arguments: &[&str]) -> Result<()> {
    // Its table of mounts would be written to the machine's /run.
    run(Command::new("mount").arg("--no-mtab").args(arguments)).map(drop)
}

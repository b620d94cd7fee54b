//! The plugin as kubectl finds it: installed by krew, and completed through kubectl.

use std::env;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use lab::*;

/// Its own kubectl, since the lab's may be too old to complete a plugin's arguments.
fn client_programs() -> PathBuf {
    conda_packages("kubectl-1.34.3-krew-0.5.0", &["kubernetes-client=1.34.3", "kubectl-krew=0.5.0"]).unwrap()
}

/// kubectl, with plugins taken from that folder.
fn kubectl(lab: &Lab, plugins: &Path, arguments: &str) -> Invocation {
    let programs = client_programs();
    lab.program(programs.join("kubectl")).args(arguments).env("PATH", env::join_paths([plugins, &programs]).unwrap())
}

#[test]
fn krew_installs_the_archive_that_dist_builds() {
    let krew = client_programs().join("kubectl-krew");
    let lab = Lab::crowded([deployment("web", 2)]);
    let (dist, root) = (lab.home().join("dist"), lab.home().join("krew"));
    let mut xtask = cargo();
    xtask.args(["xtask", "dist", "--base-url=https://downloads.test/v1/", "--binary"]).arg(plugin());
    let built = xtask.arg("--out").arg(&dist).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));

    let manifest: serde_json::Value = serde_yaml::from_slice(&fs::read(dist.join("safe-drain.yaml")).unwrap()).unwrap();
    let uri = manifest["spec"]["platforms"][0]["uri"].as_str().unwrap();
    let archive = dist.join(uri.strip_prefix("https://downloads.test/v1/").unwrap());
    let install = |archive: &Path| {
        let krew = lab.program(&krew).env("KREW_ROOT", &root).env("KREW_NO_UPGRADE_CHECK", "1");
        krew.args("install --manifest=dist/safe-drain.yaml --archive").arg(archive)
    };
    install(&dist.join("SHA256SUMS")).exits(Exit::Error).says("checksum does not match");
    install(&archive).exits(Exit::Done);

    let plugins = root.join("bin");
    let version = manifest["spec"]["version"].as_str().unwrap().strip_prefix('v').unwrap();
    kubectl(&lab, &plugins, "safe-drain --version").exits(Exit::Done).says(version);
    kubectl(&lab, &plugins, "safe-drain node-a --plan").exits(Exit::Done).says("web");
    kubectl(&lab, &plugins, "safe-drain node-a --yes").exits(Exit::Done);
    assert_eq!(lab.pods_on("node-a"), []);
}

fn link(lab: &Lab, name: &str) {
    symlink(plugin(), lab.home().join(name)).unwrap();
}

/// The candidates and then the directive, as the shell gets them from kubectl.
fn completions(lab: &Lab, words: &str) -> Vec<String> {
    let outcome = kubectl(lab, lab.home(), "__completeNoDesc safe-drain").args(words).exits(Exit::Done);
    outcome.stdout.lines().map(str::to_owned).collect()
}

#[test]
fn kubectl_completes_through_a_link() {
    let lab = Lab::with([node("node-a"), node("node-b"), node("spare")]);
    link(&lab, "kubectl-safe_drain");
    link(&lab, "kubectl_complete-safe_drain");
    assert_eq!(completions(&lab, "''"), ["node-a", "node-b", "spare", ":4"]);
    assert_eq!(completions(&lab, "--timeout 5m node-a no"), ["node-b", ":4"]);
    assert_eq!(completions(&lab, "--plan node/s"), ["node/spare", ":4"]);
    assert_eq!(completions(&lab, "--veri"), ["--verify", ":4"]);
    assert_eq!(completions(&lab, "--allow=unman"), ["unmanaged-pod", ":4"]);
    assert_eq!(completions(&lab, "--context ''"), ["lab", ":4"]);
    assert_eq!(completions(&lab, "--context elsewhere ''"), [":4"]);
    assert_eq!(completions(&lab, "--as limited ''"), [":4"]);
    assert!(lab.writes().is_empty());
}

#[test]
fn kubectl_completes_through_a_script() {
    let lab = Lab::with([node("node-a")]);
    link(&lab, "kubectl-safe_drain");
    let script = lab.write("kubectl_complete-safe_drain", "#!/bin/sh\nexec kubectl safe-drain __complete \"$@\"\n");
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(completions(&lab, "no"), ["node-a", ":4"]);
}

#[test]
fn completion_gives_up_on_a_silent_server() {
    let lab = Lab::with([node("node-a")]);
    let silent = lab.proxy(|_, _| Some(Fault::Hang));
    let outcome = lab.safe_drain("__complete no").kubeconfig(silent.kubeconfig()).exits(Exit::Done);
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), (":4\n", ""));
}

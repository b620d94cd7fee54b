//! The one container image: the guest and `sleep`, with the libraries that they load.

use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::guest::Job;
use super::tools::run;

pub(super) const IMAGE: &str = "lab.invalid/guest:latest";
const SLEEP: &str = "/bin/sleep";

/// An archive as `docker save` writes it. With no arguments, the image is a pod's sandbox.
pub(super) fn archive(guest: &Path) -> Result<Vec<u8>> {
    let linked = run(Command::new("ldd").arg(guest).arg(SLEEP).env_remove("LD_LIBRARY_PATH"))?;
    let libraries = linked.split_whitespace().filter(|word| word.starts_with('/') && !word.ends_with(':'));
    let mut files = vec![("guest", fs::read(guest)?)];
    for path in libraries.chain([SLEEP]).collect::<BTreeSet<_>>() {
        files.push((path.trim_start_matches('/'), fs::read(path)?));
    }
    let layer = tar(files)?;

    let architecture = match env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let config = json!({
        "os": "linux",
        "architecture": architecture,
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", base16ct::lower::encode_string(&Sha256::digest(&layer)))]},
        "config": {"Entrypoint": ["/guest"], "Cmd": [Job::Pause.argument()], "Env": ["PATH=/bin"]},
    });
    let manifest = json!([{"RepoTags": [IMAGE], "Config": "config.json", "Layers": ["layer.tar"]}]);
    tar(vec![
        ("manifest.json", manifest.to_string().into()),
        ("config.json", config.to_string().into()),
        ("layer.tar", layer),
    ])
}

fn tar(files: Vec<(&str, Vec<u8>)>) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o755);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, path, content.as_slice())?;
    }
    Ok(archive.into_inner()?)
}

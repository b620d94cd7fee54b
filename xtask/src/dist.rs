//! Builds the release archives and the krew manifest that lists them.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, write::GzEncoder};
use lab::{Profile, build_plugin, cargo, workspace};
use serde::{Deserialize, Serialize};
use serde_yaml::Mapping;
use sha2::{Digest, Sha256};

const PACKAGE: &str = "kubectl-safe-drain";
const MANIFEST: &str = "safe-drain.yaml";

#[derive(clap::Args)]
pub struct Options {
    /// Where the archives will be served from [default: the output folder, as a file URL]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,

    /// The project's page, for `kubectl krew info`
    #[arg(long, value_name = "URL")]
    homepage: Option<String>,

    /// Package this binary instead of building one for this machine; repeatable
    #[arg(long, value_name = "[TRIPLE=]FILE", value_parser = Binary::parse)]
    binary: Vec<Binary>,

    /// The output folder [default: dist, at the root of the repository]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let binaries = match options.binary.as_slice() {
        [] => vec![Binary { platform: Platform::host()?, path: build_plugin(Profile::Release)? }],
        given => given.to_vec(),
    };
    let out = std::path::absolute(options.out.clone().unwrap_or_else(|| workspace().join("dist")))?;
    fs::create_dir_all(&out).with_context(|| format!("create {}", out.display()))?;
    let base_url = options.base_url.clone().unwrap_or_else(|| format!("file://{}", out.display()));
    let version = format!("v{}", plugin_version()?);

    let mut manifest: Manifest = serde_yaml::from_slice(&read(&workspace().join("krew-manifest").join(MANIFEST))?)?;
    let mut unpackaged = std::mem::take(&mut manifest.spec.platforms);
    let mut checksums = String::new();
    for Binary { platform, path } in binaries {
        let position = unpackaged.iter().position(|entry| entry.selector.match_labels == platform);
        let entry =
            unpackaged.remove(position.with_context(|| format!("{platform} is repeated, or not in {MANIFEST}"))?);
        let name = format!("{PACKAGE}-{version}-{platform}.tar.gz");
        let archive = archive(&entry.bin, &path)?;
        let sha256 = base16ct::lower::encode_string(&Sha256::digest(&archive));
        write(&out.join(&name), archive)?;
        checksums += &format!("{sha256}  {name}\n");
        let uri = format!("{}/{name}", base_url.trim_end_matches('/'));
        manifest.spec.platforms.push(Entry { uri, sha256, ..entry });
    }
    manifest.spec.version = version;
    manifest.spec.homepage = options.homepage.clone();
    write(&out.join("SHA256SUMS"), checksums)?;
    write(&out.join(MANIFEST), serde_yaml::to_string(&manifest)?)
}

#[derive(Clone)]
struct Binary {
    platform: Platform,
    path: PathBuf,
}

impl Binary {
    fn parse(text: &str) -> Result<Self> {
        Ok(match text.split_once('=') {
            Some((triple, path)) => Self { platform: Platform::of(triple)?, path: path.into() },
            None => Self { platform: Platform::host()?, path: text.into() },
        })
    }
}

/// In Go's words, which krew uses.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
struct Platform {
    os: String,
    arch: String,
}

impl Platform {
    fn of(triple: &str) -> Result<Self> {
        let (arch, os) = match triple.split('-').collect::<Vec<_>>()[..] {
            ["x86_64", _, os, ..] => ("amd64", os),
            ["aarch64", _, os, ..] => ("arm64", os),
            _ => bail!("{triple} is not a Rust target for x86_64 or aarch64"),
        };
        Ok(Self { os: os.to_owned(), arch: arch.to_owned() })
    }

    fn host() -> Result<Self> {
        use std::env::consts::{ARCH, OS};
        Self::of(&format!("{ARCH}-unknown-{}", OS.replace("macos", "darwin")))
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.os, self.arch)
    }
}

/// The fields that are filled in here; the rest pass through.
#[derive(Deserialize, Serialize)]
struct Manifest {
    #[serde(flatten)]
    rest: Mapping,
    spec: Spec,
}

#[derive(Deserialize, Serialize)]
struct Spec {
    #[serde(default)]
    version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    homepage: Option<String>,
    #[serde(flatten)]
    rest: Mapping,
    platforms: Vec<Entry>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    selector: Selector,
    #[serde(default)]
    uri: String,
    #[serde(default)]
    sha256: String,
    bin: String,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Selector {
    match_labels: Platform,
}

fn plugin_version() -> Result<String> {
    let output = cargo().args(["pkgid", "--package", PACKAGE]).output().context("run cargo")?;
    ensure!(output.status.success(), "cargo pkgid failed: {}", String::from_utf8_lossy(&output.stderr));
    let id = String::from_utf8(output.stdout)?;
    Ok(id.trim().rsplit(['@', '#']).next().unwrap_or_default().to_owned())
}

/// It holds no dates or owners, so the same binary gives the same checksum.
fn archive(binary_name: &str, binary: &Path) -> Result<Vec<u8>> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, path, mode) in [(binary_name, binary, 0o755), ("LICENSE", &workspace().join("LICENSE"), 0o644)] {
        let content = read(path)?;
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(content.len() as u64);
        header.set_mode(mode);
        tar.append_data(&mut header, name, content.as_slice())?;
    }
    Ok(tar.into_inner()?.finish()?)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("read {}", path.display()))
}

fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, content).with_context(|| format!("write {}", path.display()))?;
    println!("{}", path.display());
    Ok(())
}

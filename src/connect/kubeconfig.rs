//! Finds and merges kubeconfig files by kubectl's rules. kube parses them.

use std::{
    env, fs,
    io::ErrorKind,
    path::{Path, PathBuf, is_separator},
};

use anyhow::{Result, anyhow, bail, ensure};
use itertools::Itertools;
use kube::config::{Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;

use super::{ConnectionFlags, given};

/// Where the configuration was looked for.
#[derive(Debug)]
pub(super) enum Origin {
    Flag(PathBuf),
    Variable(Vec<PathBuf>),
    Home(Option<PathBuf>),
}

#[derive(Debug)]
pub struct Loaded {
    pub config: Kubeconfig,
    pub(super) origin: Origin,
}

pub fn read(flags: &ConnectionFlags) -> Result<Loaded> {
    let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let origin = match (given(&flags.kubeconfig), listed) {
        (Some(path), _) => Origin::Flag(path.into()),
        (None, Some(list)) => Origin::Variable(env::split_paths(&list).unique().collect()),
        (None, None) => Origin::Home(env::home_dir().map(|home| home.join(".kube").join("config"))),
    };
    origin.load()
}

impl Origin {
    fn paths(&self) -> &[PathBuf] {
        match self {
            Self::Flag(path) => std::slice::from_ref(path),
            Self::Variable(paths) => paths,
            Self::Home(path) => path.as_slice(),
        }
    }

    fn load(self) -> Result<Loaded> {
        let mut config = Kubeconfig::default();
        for path in self.paths() {
            match read_file(path)? {
                Some(next) => config = config.merge(next)?,
                None if matches!(self, Self::Flag(_)) => {
                    bail!("the kubeconfig {} does not exist", path.display())
                }
                None => {}
            }
        }
        Ok(Loaded { config, origin: self })
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.paths() {
            [] => f.write_str("~/.kube/config"),
            paths => paths.iter().map(|path| path.display()).format(", ").fmt(f),
        }
    }
}

fn read_file(path: &Path) -> Result<Option<Kubeconfig>> {
    let unreadable = |why: &dyn std::fmt::Display| anyhow!("cannot read the kubeconfig {}: {why}", path.display());
    if is_torn_utf16(path) {
        return Err(unreadable(&"it ends in the middle of a UTF-16 character"));
    }
    let mut config = match Kubeconfig::read_from(path) {
        Ok(config) => config,
        Err(KubeconfigError::ReadConfig(error, _)) if error.kind() == ErrorKind::NotFound => {
            return Ok(None);
        }
        Err(KubeconfigError::ReadConfig(error, _)) => return Err(unreadable(&error)),
        // The snippet would quote the lines around the mistake, which may hold a token.
        Err(KubeconfigError::Parse(error)) => return Err(unreadable(&error.without_snippet())),
        Err(error) => return Err(unreadable(&error)),
    };
    check(&config).map_err(|error| unreadable(&error))?;
    drop_empty_fields(&mut config);
    Ok(Some(config))
}

/// kube panics on such a file. A pipe is not looked at, since it can be read only once.
fn is_torn_utf16(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() % 2 == 1)
        && matches!(fs::read(path).as_deref(), Ok([0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]))
}

/// Refuses what kubectl refuses and kube would guess at.
fn check(config: &Kubeconfig) -> Result<()> {
    if let Some(kind) = given(&config.kind) {
        ensure!(kind == "Config", "it holds a {kind}, not a Config");
    }
    let contexts = config.contexts.iter().map(|it| ("context", &it.name));
    let clusters = config.clusters.iter().map(|it| ("cluster", &it.name));
    let users = config.auth_infos.iter().map(|it| ("user", &it.name));
    match contexts.chain(clusters).chain(users).duplicates().next() {
        Some((kind, name)) => bail!("it defines the {kind} {name:?} twice"),
        None => Ok(()),
    }
}

/// To kube an empty string is a value: it wins a merge, or is sent as a credential.
fn drop_empty_fields(config: &mut Kubeconfig) {
    let mut texts = vec![&mut config.current_context, &mut config.kind, &mut config.api_version];
    let mut paths = Vec::new();
    for cluster in config.clusters.iter_mut().filter_map(|it| it.cluster.as_mut()) {
        paths.push(&mut cluster.certificate_authority);
        texts.extend([
            &mut cluster.server,
            &mut cluster.certificate_authority_data,
            &mut cluster.proxy_url,
            &mut cluster.tls_server_name,
        ]);
    }
    for user in config.auth_infos.iter_mut().filter_map(|it| it.auth_info.as_mut()) {
        paths.extend([&mut user.token_file, &mut user.client_certificate, &mut user.client_key]);
        texts.extend([
            &mut user.username,
            &mut user.client_certificate_data,
            &mut user.impersonate,
            &mut user.impersonate_uid,
        ]);
        for secret in [&mut user.token, &mut user.password, &mut user.client_key_data] {
            secret.take_if(|secret| secret.expose_secret().is_empty());
        }
    }
    for text in texts {
        text.take_if(|text| text.is_empty());
    }
    // kube has joined an empty path to the kubeconfig's folder.
    for path in paths {
        path.take_if(|path| path.is_empty() || path.ends_with(is_separator));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROD: &str = "current-context: prod\r\nusers:\r\n- name: ann\r\n  user: {token: hush}\r\n";

    fn load(files: &[&[u8]]) -> Result<Kubeconfig> {
        let folder = tempfile::tempdir().unwrap();
        let mut paths = vec![folder.path().join("missing"), PathBuf::new()];
        for (index, bytes) in files.iter().enumerate() {
            let path = folder.path().join(index.to_string());
            fs::write(&path, bytes).unwrap();
            paths.push(path);
        }
        Origin::Variable(paths).load().map(|loaded| loaded.config)
    }

    fn utf16(encode: fn(u16) -> [u8; 2]) -> Vec<u8> {
        format!("\u{feff}{PROD}").encode_utf16().flat_map(encode).collect()
    }

    #[test]
    fn missing_and_blank_files_do_not_win_a_merge() {
        let blank = b"kind: ''\ncurrent-context: ''\nclusters: null\n";
        let config = load(&[b"", blank, PROD.as_bytes(), b"kind: Config\ncurrent-context: dev"]);
        assert_eq!(config.unwrap().current_context.as_deref(), Some("prod"));
    }

    #[test]
    fn a_file_named_by_the_flag_must_exist() {
        let error = Origin::Flag("no-such-file".into()).load().unwrap_err();
        assert_eq!(error.to_string(), "the kubeconfig no-such-file does not exist");
    }

    #[test]
    fn files_saved_on_windows_are_read() {
        let with_mark = format!("\u{feff}{PROD}").into_bytes();
        for bytes in [with_mark, utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(load(&[&bytes]).unwrap().current_context.as_deref(), Some("prod"));
        }
    }

    #[test]
    fn a_broken_file_is_an_error_that_quotes_no_secret() {
        let torn = [utf16(u16::to_le_bytes), b"\n".to_vec()].concat();
        let unclosed = format!("{PROD}  - [");
        let twice = format!("{PROD}- name: ann\n");
        for bytes in [&torn, unclosed.as_bytes(), twice.as_bytes(), b"kind: Pod"] {
            let error = format!("{:#}", load(&[bytes]).unwrap_err());
            assert!(error.starts_with("cannot read the kubeconfig"), "{error}");
            assert!(!error.contains("hush"), "{error}");
        }
    }

    #[test]
    fn empty_fields_are_absent() {
        let config = load(&[b"users: [{name: ann, user: {token: '', tokenFile: '', as: ''}}]"]);
        let user = config.unwrap().auth_infos.remove(0).auth_info.unwrap();
        assert!(user.token.is_none() && user.token_file.is_none() && user.impersonate.is_none());
    }
}

//! Finds and merges kubeconfig files by kubectl's rules, into kube's types.

use std::{
    env,
    fs::File,
    io::ErrorKind,
    path::{Path, PathBuf, is_separator},
};

use anyhow::{Result, anyhow, bail, ensure};
use itertools::Itertools;
use kube::config::Kubeconfig;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::{ConnectionFlags, given};
use crate::input;

/// Room for several thousand clusters, each with its certificates.
const MAX_MEBIBYTES: usize = 64;
const BOOLEAN_FIELDS: [&str; 4] = ["insecure-skip-tls-verify", "disable-compression", "provideClusterInfo", "colors"];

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
        (None, None) => Origin::Home(in_kube_folder("config")),
    };
    origin.load()
}

pub(super) fn in_kube_folder(name: &str) -> Option<PathBuf> {
    env::home_dir().map(|home| home.join(".kube").join(name))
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
    let read = || {
        let text = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => input::read_text(file?, MAX_MEBIBYTES)?,
        };
        let mut config = parse(&text)?;
        resolve_paths(&mut config, path.parent().unwrap_or(path));
        anyhow::Ok(Some(config))
    };
    read().map_err(|error| anyhow!("cannot read the kubeconfig {}: {error}", path.display()))
}

fn parse(text: &str) -> Result<Kubeconfig> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
    };
    let mut merged = Kubeconfig::default();
    for mut document in input::yaml_documents::<Value>(text, options)? {
        read_as_go_does("", &mut document);
        let config = serde_path_to_error::deserialize(document).map_err(|error| {
            let problem = input::without_content(&error.inner().to_string());
            if error.path().iter().len() == 0 { anyhow!(problem) } else { anyhow!("{problem} at {}", error.path()) }
        })?;
        check(&config)?;
        merged = merged.merge(config)?;
    }
    Ok(merged)
}

/// To Go a null, an empty string and an absent field are all one. kube refuses some of them, and takes an
/// empty string for a value, which then wins a merge or is sent as a credential.
fn read_as_go_does(field: &str, value: &mut Value) {
    match value {
        // It is handed to a credential plugin as it stands.
        _ if field == "extension" => {}
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null() && value != "");
            fields.iter_mut().for_each(|(field, value)| read_as_go_does(field, value));
            let required: &[&str] = match field {
                "clusters" | "users" | "contexts" | "auth-provider" => &["name"],
                "extensions" => &["name", "extension"],
                "context" => &["cluster"],
                _ => &[],
            };
            for &name in required {
                fields.entry(name).or_insert(if name == "extension" { Value::Null } else { "".into() });
            }
        }
        Value::Array(items) => {
            items.retain(|item| field == "args" || !item.is_null());
            items.iter_mut().for_each(|item| read_as_go_does(field, item));
        }
        Value::Null => *value = "".into(),
        Value::Bool(_) if BOOLEAN_FIELDS.contains(&field) => {}
        Value::Bool(_) | Value::Number(_) => *value = value.to_string().into(),
        Value::String(_) => {}
    }
}

/// Refuses what kubectl refuses and kube would guess at.
fn check(config: &Kubeconfig) -> Result<()> {
    ensure!(config.kind.as_ref().is_none_or(|kind| kind == "Config"), "its kind is not Config");
    let contexts = config.contexts.iter().map(|it| ("context", &it.name));
    let clusters = config.clusters.iter().map(|it| ("cluster", &it.name));
    let users = config.auth_infos.iter().map(|it| ("user", &it.name));
    match contexts.chain(clusters).chain(users).duplicates().next() {
        Some((kind, name)) => bail!("it defines the {kind} {name:?} twice"),
        None => Ok(()),
    }
}

/// A relative path starts at the kubeconfig's folder. A command without a folder is left for `PATH`.
fn resolve_paths(config: &mut Kubeconfig, folder: &Path) {
    let clusters = config.clusters.iter_mut().filter_map(|it| it.cluster.as_mut());
    let mut paths = clusters.filter_map(|cluster| cluster.certificate_authority.as_mut()).collect_vec();
    for user in config.auth_infos.iter_mut().filter_map(|it| it.auth_info.as_mut()) {
        paths.extend([&mut user.token_file, &mut user.client_certificate, &mut user.client_key].into_iter().flatten());
        let command = user.exec.as_mut().and_then(|exec| exec.command.as_mut());
        paths.extend(command.filter(|command| command.contains(is_separator)));
    }
    for path in paths {
        *path = folder.join(&*path).display().to_string();
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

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
        for bytes in [&torn, unclosed.as_bytes(), twice.as_bytes(), b"kind: hush", b"hush", b"users: hush", b"a: *hush"]
        {
            let error = format!("{:#}", load(&[bytes]).unwrap_err());
            assert!(error.starts_with("cannot read the kubeconfig"), "{error}");
            assert!(!error.contains("hush"), "{error}");
        }
    }

    #[test]
    fn what_go_reads_as_a_zero_value_is_taken() {
        let config = parse(
            "preferences: {colors: null}
extensions: [{name: bare}, {name: empty, extension: null}, {extension: {}}]
clusters: [null, {name: 7, cluster: {server: first, server: last, insecure-skip-tls-verify: yes}}]
contexts: [{name: only-namespace, context: {namespace: shop}}, {context: null}]
users:
- name: ann
  user:
    as-user-extra: {scope: null}
    exec: {command: cli, args: [null, ''], env: [{name: A, value: null}], interactiveMode: '', provideClusterInfo: null}
- {name: bob, user: {auth-provider: {name: oidc, config: null}}}
",
        )
        .unwrap();
        let cluster = config.clusters[0].cluster.as_ref().unwrap();
        assert_eq!((cluster.server.as_deref(), cluster.insecure_skip_tls_verify), (Some("last"), Some(true)));
        let exec = config.auth_infos[0].auth_info.as_ref().unwrap().exec.as_ref().unwrap();
        assert_eq!(exec.args.as_ref().unwrap(), &["", ""]);
    }

    #[test]
    fn a_value_of_the_wrong_type_is_named_by_its_field() {
        let error = parse("users: [{name: ann, user: {exec: {args: hush}}}]").unwrap_err();
        assert_eq!(error.to_string(), "expected a list at users[0].user.exec.args");
    }

    #[test]
    fn empty_fields_are_absent() {
        let config = load(&[b"users: [{name: ann, user: {token: '', tokenFile: '', as: ''}}]"]);
        let user = config.unwrap().auth_infos.remove(0).auth_info.unwrap();
        assert!(user.token.is_none() && user.token_file.is_none() && user.impersonate.is_none());
    }
}

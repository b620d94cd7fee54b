//! The part of kubectl's preferences that binds a plugin too: which credential plugins may run.

use std::{
    fs::File,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;
use serde_saphyr::DuplicateKeyPolicy;

use super::{given, kubeconfig::in_kube_folder};
use crate::input;

const MAX_MEBIBYTES: usize = 1;

#[derive(Debug, PartialEq, Eq)]
pub enum Kuberc {
    Off,
    /// The flag asks for it, and `KUBERC=off` against it.
    Disputed,
    Named(PathBuf),
    Default(PathBuf),
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Preference {
    kind: Option<String>,
    credential_plugin_policy: Option<PolicyType>,
    credential_plugin_allowlist: Option<Vec<AllowlistEntry>>,
}

#[derive(Deserialize)]
enum PolicyType {
    #[serde(alias = "")]
    AllowAll,
    DenyAll,
    Allowlist,
}

#[derive(Deserialize)]
struct AllowlistEntry {
    command: Option<String>,
    /// What kubectl 1.35 calls the command.
    name: Option<String>,
}

enum Policy {
    AllowAll,
    DenyAll,
    Allowlist(Vec<String>),
}

impl Kuberc {
    pub fn locate(flag: Option<String>, variable: impl Fn(&str) -> Option<String>) -> Self {
        match (flag, variable("KUBERC")) {
            (None, _) if variable("KUBECTL_KUBERC").is_some_and(|gate| gate.eq_ignore_ascii_case("false")) => Self::Off,
            (None, Some(setting)) if setting == "off" => Self::Off,
            (Some(_), Some(setting)) if setting == "off" => Self::Disputed,
            (Some(path), _) | (None, Some(path)) => Self::Named(path.into()),
            (None, None) => in_kube_folder("kuberc").map_or(Self::Off, Self::Default),
        }
    }

    /// What to run for this command. Under an allowlist it is the file that was checked, since the plugin's own
    /// `env` could set another `PATH`.
    pub fn permit(&self, command: &str) -> Result<PathBuf> {
        let path = match self {
            Self::Off => return Ok(command.into()),
            Self::Disputed => bail!("--kuberc and KUBERC=off are both set; remove one"),
            Self::Named(path) | Self::Default(path) => path,
        };
        let refusal = format!("the kuberc {} does not allow the credential plugin {command}", path.display());
        match self.read(path).with_context(|| format!("cannot read the kuberc {}", path.display()))? {
            Policy::AllowAll => Ok(command.into()),
            Policy::DenyAll => bail!("{refusal}: credentialPluginPolicy is DenyAll"),
            Policy::Allowlist(allowed) => {
                let program = find(command).with_context(|| {
                    format!("the credential plugin {command} was not found. Install it, or check PATH")
                })?;
                let is_allowed = allowed.iter().any(|entry| find(entry).as_ref() == Some(&program));
                ensure!(is_allowed, "{refusal}. If you trust it, add it to credentialPluginAllowlist");
                Ok(program)
            }
        }
    }

    fn read(&self, path: &Path) -> Result<Policy> {
        let is_default = matches!(self, Self::Default(_));
        let text = match File::open(path) {
            Err(error) if is_default && error.kind() == ErrorKind::NotFound => return Ok(Policy::AllowAll),
            file => input::read_text(file?, MAX_MEBIBYTES)?,
        };
        // kubectl passes over a broken default file. That is safe only if it was not meant to forbid anything.
        if is_default && !text.contains("credentialPlugin") {
            return Ok(Policy::AllowAll);
        }
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
        let documents: Vec<Preference> = input::yaml_documents(&text, options)?;
        if documents.is_empty() {
            return Ok(Policy::AllowAll);
        }
        let first = documents.into_iter().find(|document| document.kind.as_deref() == Some("Preference"));
        first.context("it holds no Preference")?.policy()
    }
}

impl Preference {
    fn policy(self) -> Result<Policy> {
        match (self.credential_plugin_policy, self.credential_plugin_allowlist) {
            (Some(PolicyType::Allowlist), entries) => {
                let entries = entries.unwrap_or_default();
                ensure!(!entries.is_empty(), "credentialPluginAllowlist is empty; fill it, or use the policy DenyAll");
                entries.iter().map(AllowlistEntry::command).collect::<Result<_>>().map(Policy::Allowlist)
            }
            (_, Some(_)) => bail!("credentialPluginAllowlist needs credentialPluginPolicy: Allowlist"),
            (Some(PolicyType::DenyAll), None) => Ok(Policy::DenyAll),
            (Some(PolicyType::AllowAll) | None, None) => Ok(Policy::AllowAll),
        }
    }
}

impl AllowlistEntry {
    fn command(&self) -> Result<String> {
        match (given(&self.command), given(&self.name)) {
            (Some(command), Some(name)) if command != name => bail!("an entry of the allowlist names two commands"),
            (command, name) => command.or(name).context("an entry of the allowlist has no command"),
        }
    }
}

/// A link to a program is not that program: one binary can answer to many names.
fn find(command: &str) -> Option<PathBuf> {
    let path = which::which(command).ok()?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn permit(place: fn(PathBuf) -> Kuberc, settings: &str, command: &str) -> Result<PathBuf, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n{settings}"))
            .unwrap();
        place(file.path().into()).permit(command).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn the_flag_outranks_the_variable_which_can_turn_it_off() {
        let locate = |flag: Option<&str>, name: &str, value: &str| {
            Kuberc::locate(flag.map(Into::into), |asked| (asked == name).then(|| value.into()))
        };
        assert_eq!(locate(Some("a"), "KUBERC", "b"), Kuberc::Named("a".into()));
        assert_eq!(locate(None, "KUBERC", "b"), Kuberc::Named("b".into()));
        assert_eq!(locate(None, "KUBERC", "off"), Kuberc::Off);
        assert_eq!(locate(None, "KUBECTL_KUBERC", "false"), Kuberc::Off);
        assert!(locate(Some("a"), "KUBERC", "off").permit("sh").is_err());
    }

    #[test]
    fn an_allowlist_admits_a_program_by_name_or_by_path() {
        let sh = find("sh").unwrap();
        let path = sh.to_str().unwrap();
        for (entry, command) in [("name: sh", "sh"), ("command: sh", path), (&format!("command: {path}"), "sh")] {
            let settings = format!("credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist:\n- {entry}");
            assert_eq!(permit(Kuberc::Default, &settings, command), Ok(sh.clone()));
            assert!(permit(Kuberc::Default, &settings, "env").unwrap_err().contains("does not allow"));
        }
    }

    #[test]
    fn a_policy_that_forbids_or_is_unclear_runs_nothing() {
        for settings in [
            "credentialPluginPolicy: DenyAll",
            "credentialPluginPolicy: denyall",
            "credentialPluginPolicy: [",
            "credentialPluginPolicy: Allowlist",
            "credentialPluginAllowlist: [{command: sh}]",
            "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{command: sh}, {}]",
        ] {
            assert!(permit(Kuberc::Default, settings, "sh").is_err(), "{settings}");
        }
    }

    #[test]
    fn only_the_default_file_may_be_missing_or_broken() {
        assert!(
            permit(Kuberc::Default, "aliases: [", "sh").is_ok() && permit(Kuberc::Named, "aliases: [", "sh").is_err()
        );
        assert!(Kuberc::Default("missing".into()).permit("sh").is_ok());
        assert!(Kuberc::Named("missing".into()).permit("sh").is_err());
        assert!(permit(Kuberc::Named, "aliases: []\ncredentialPluginPolicy: ''", "sh").is_ok());
    }
}

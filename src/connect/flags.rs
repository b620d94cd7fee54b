//! kubectl's global flags.

use std::time::Duration;

use clap::{Arg, ArgAction, ValueHint, builder::BoolishValueParser};
use secrecy::SecretString;

use super::{given, url::without_userinfo};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Connection", args_override_self = true)]
pub struct ConnectionFlags {
    /// Read this kubeconfig instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) kubeconfig: Option<String>,

    /// Use this context of the kubeconfig
    #[arg(long, value_name = "NAME")]
    pub(super) context: Option<String>,

    /// Use this cluster of the kubeconfig
    #[arg(long, value_name = "NAME")]
    pub(super) cluster: Option<String>,

    /// Use this user of the kubeconfig
    #[arg(long, value_name = "NAME")]
    pub(super) user: Option<String>,

    /// The address of the API server
    #[arg(short, long, value_name = "URL")]
    pub(super) server: Option<String>,

    /// Sign in with this bearer token
    #[arg(long, allow_hyphen_values = true)]
    pub(super) token: Option<SecretString>,

    /// Sign in with this name and --password
    #[arg(long, value_name = "NAME")]
    pub(super) username: Option<String>,

    /// The password for --username
    #[arg(long, allow_hyphen_values = true)]
    pub(super) password: Option<SecretString>,

    /// Act as this user or service account
    #[arg(long = "as", value_name = "USER")]
    pub(super) as_user: Option<String>,

    /// Act as a member of this group; repeatable
    #[arg(long, value_name = "GROUP")]
    pub(super) as_group: Vec<String>,

    /// Act as the user with this UID
    #[arg(long, value_name = "UID")]
    pub(super) as_uid: Option<String>,

    /// Act as a user with this extra attribute; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_extra)]
    pub(super) as_user_extra: Vec<(String, String)>,

    /// Trust the certificate authorities in this file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) certificate_authority: Option<String>,

    /// Sign in with this certificate
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) client_certificate: Option<String>,

    /// The key for --client-certificate
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) client_key: Option<String>,

    /// Do not check the server's certificate
    #[arg(long, go_bool())]
    pub(super) insecure_skip_tls_verify: bool,

    /// Expect this name in the server's certificate
    #[arg(long, value_name = "NAME")]
    pub(super) tls_server_name: Option<String>,

    /// Give up on a single request after this long, such as 30s
    #[arg(long, value_name = "DURATION", value_parser = parse_request_timeout)]
    pub(super) request_timeout: Option<Duration>,

    /// Ask for uncompressed responses
    #[arg(long, go_bool())]
    pub(super) disable_compression: bool,

    /// Fail a run that would have succeeded if the server sent a warning
    #[arg(long, go_bool())]
    pub warnings_as_errors: bool,

    /// Above 0, log the connection and each request to stderr
    #[arg(short = 'v', long = "v", value_name = "LEVEL", default_value_t = 0)]
    #[arg(hide_default_value = true)]
    pub(super) verbosity: u32,

    /// No effect: a drain covers every namespace
    #[arg(short, long, value_name = "NAME", hide_short_help = true)]
    namespace: Option<String>,

    /// No effect: nothing is cached
    #[arg(long, value_name = "DIR", hide_short_help = true)]
    cache_dir: Option<String>,

    /// Take the credential plugin policy from this file instead of $KUBERC or ~/.kube/kuberc
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, hide_short_help = true)]
    pub(super) kuberc: Option<String>,

    /// No effect: the plugin is not tied to a version of Kubernetes
    #[arg(long, go_bool(), hide_short_help = true)]
    match_server_version: bool,

    /// No effect: logs are written at once
    #[arg(long, value_name = "DURATION", hide_short_help = true)]
    log_flush_frequency: Option<String>,

    /// No effect: it filters kubectl's own logs
    #[arg(long, value_name = "PATTERNS", hide_short_help = true)]
    vmodule: Option<String>,

    /// No effect: it controls Go's profiler
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    profile: Option<String>,

    /// No effect: it controls Go's profiler
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    profile_output: Option<String>,
}

impl ConnectionFlags {
    /// The flags that choose the cluster and the identity, unquoted, for commands that are printed
    /// to be pasted. Secrets are left out.
    pub fn to_args(&self) -> Vec<String> {
        let server = self.server.as_deref().map(without_userinfo);
        let single = [
            ("kubeconfig", &self.kubeconfig),
            ("context", &self.context),
            ("cluster", &self.cluster),
            ("user", &self.user),
            ("server", &server),
            ("certificate-authority", &self.certificate_authority),
            ("client-certificate", &self.client_certificate),
            ("client-key", &self.client_key),
            ("tls-server-name", &self.tls_server_name),
            ("username", &self.username),
            ("as", &self.as_user),
            ("as-uid", &self.as_uid),
        ];
        let groups = self.as_group.iter();
        let extras = self.as_user_extra.iter();
        let insecure = self.insecure_skip_tls_verify;
        single
            .into_iter()
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", given(value)?)))
            .chain(groups.map(|group| format!("--as-group={group}")))
            .chain(extras.map(|(key, value)| format!("--as-user-extra={key}={value}")))
            .chain(insecure.then(|| "--insecure-skip-tls-verify".to_owned()))
            .collect()
    }

    #[cfg(test)]
    pub(super) fn parse(arguments: &[&str]) -> Self {
        use clap::{Args, FromArgMatches};
        let command = Self::augment_args(clap::Command::new("test").no_binary_name(true));
        Self::from_arg_matches(&command.try_get_matches_from(arguments).unwrap()).unwrap()
    }
}

/// Lets a derived `bool` take `--flag` and `--flag=true|false`, as kubectl's do: `#[arg(go_bool())]`.
pub trait GoBool {
    fn go_bool(self) -> Self;
}

impl GoBool for Arg {
    fn go_bool(self) -> Self {
        self.action(ArgAction::Set)
            .value_name("BOOL")
            .value_parser(BoolishValueParser::new())
            .num_args(0..=1)
            .require_equals(true)
            .required(false)
            .default_value("false")
            .default_missing_value("true")
            .hide_default_value(true)
            .hide_possible_values(true)
    }
}

fn parse_extra(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("expected KEY=VALUE"),
    }
}

/// Unlike other durations, this one may be a bare number of seconds.
fn parse_request_timeout(text: &str) -> Result<Duration, &'static str> {
    if let Ok(seconds) = text.parse::<u32>() {
        return Ok(Duration::from_secs(seconds.into()));
    }
    match text.parse::<kube::core::Duration>() {
        Ok(duration) if !duration.is_negative() && duration <= Duration::from_secs(u32::MAX.into()) => {
            Ok(duration.into())
        }
        _ => Err("expected a number of seconds, or a duration such as 500ms, 30s or 2m"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_neither_printed_nor_repeated() {
        let flags = ConnectionFlags::parse(&["--token", "-hush", "--password=hush", "--as=ann"]);
        assert!(!format!("{flags:?}").contains("hush"));
        assert_eq!(flags.to_args(), ["--as=ann"]);
        let flags = ConnectionFlags::parse(&["-s", "https://ann:hush@api.test:6443"]);
        assert_eq!(flags.to_args(), ["--server=https://api.test:6443"]);
    }

    #[test]
    fn repeated_arguments_parse_to_the_same_choice() {
        let arguments = [
            "--context=prod",
            "--as=ann",
            "--as-group=a,b",
            "--as-group=c",
            "--as-user-extra=scope=x=y",
            "--insecure-skip-tls-verify",
        ];
        assert_eq!(ConnectionFlags::parse(&arguments).to_args(), arguments);
    }

    #[test]
    fn the_last_value_wins_and_an_empty_one_is_none() {
        let flags = ConnectionFlags::parse(&["--context=a", "--context=b", "--kubeconfig="]);
        assert_eq!(flags.to_args(), ["--context=b"]);
    }

    #[test]
    fn booleans_take_an_optional_value() {
        let disabled = |arguments| ConnectionFlags::parse(arguments).disable_compression;
        assert!(!disabled(&[]));
        assert!(disabled(&["--disable-compression"]));
        assert!(disabled(&["--disable-compression=True"]));
        assert!(!disabled(&["--disable-compression=false"]));
    }

    #[test]
    fn verbosity_is_spelled_as_in_kubectl() {
        for arguments in [&["-v=6"][..], &["-v6"], &["-v", "6"], &["--v=6"]] {
            assert_eq!(ConnectionFlags::parse(arguments).verbosity, 6);
        }
    }

    #[test]
    fn a_request_timeout_is_seconds_or_a_duration() {
        assert_eq!(parse_request_timeout("5"), Ok(Duration::from_secs(5)));
        assert_eq!(parse_request_timeout("1m30s"), Ok(Duration::from_secs(90)));
        for bad in ["soon", "-1s", "1.5", "9999999999h"] {
            assert!(parse_request_timeout(bad).is_err(), "{bad}");
        }
    }
}

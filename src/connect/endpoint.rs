//! Chooses one cluster and one user from the kubeconfig, and lays the flags over them.

use anyhow::{Result, anyhow, bail, ensure};
use http::Uri;
use itertools::Itertools;
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use secrecy::{ExposeSecret, SecretString};

use super::{
    ConnectionFlags, given,
    kubeconfig::{Loaded, Origin},
    kuberc::Kuberc,
    url::{is_https, parse_server, username_and_password},
    variable,
};

#[derive(Debug)]
pub struct Endpoint {
    pub url: Uri,
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub context: Option<String>,
    pub user_name: Option<String>,
    pub kuberc: Kuberc,
}

impl Endpoint {
    pub fn choose(loaded: &Loaded, flags: &ConnectionFlags) -> Result<Self> {
        let mut choice = Choice::from_kubeconfig(loaded, flags)?;
        override_cluster(&mut choice.cluster, flags);
        if choice.cluster.server.is_none() {
            choice.cluster.server = variable("KUBERNETES_MASTER");
        }
        if choice.cluster.server.is_none() && may_use_own_pod(loaded) {
            choice = Choice::from_own_pod()?;
            override_cluster(&mut choice.cluster, flags);
        }
        let server = choice.cluster.server.clone().ok_or_else(|| choice.why_no_server(loaded))?;
        let url = parse_server(&server)?;

        let signs_in_by_flag = override_credentials(&mut choice.user, flags);
        if is_https(&url) {
            if let Some(name) = choice.undefined_user.filter(|_| !signs_in_by_flag) {
                return Err(not_found("user", &name, user_names(&loaded.config), loaded));
            }
            check_credentials(&choice.cluster, &choice.user)?;
            ensure!(
                given(&flags.client_key).is_none() || has_certificate(&choice.user),
                "--client-key needs --client-certificate"
            );
        } else {
            // As in kubectl, no credential travels in the clear.
            choice.user = impersonation_only(choice.user);
        }
        use_password_in_url(&mut choice.user, &server);
        override_impersonation(&mut choice.user, flags)?;

        let own_name = choice.user_name.filter(|_| !signs_in_by_flag);
        Ok(Self {
            url,
            user_name: choice.user.impersonate.clone().or(own_name),
            cluster: choice.cluster,
            user: choice.user,
            context: choice.context,
            kuberc: Kuberc::locate(given(&flags.kuberc), variable),
        })
    }

    pub fn server_name(&self) -> String {
        self.url.to_string().trim_end_matches('/').to_owned()
    }
}

#[derive(Default)]
struct Choice {
    context: Option<String>,
    cluster_name: Option<String>,
    cluster: Cluster,
    user_name: Option<String>,
    user: AuthInfo,
    /// The context names this user, and no file defines it.
    undefined_user: Option<String>,
}

impl Choice {
    fn from_kubeconfig(loaded: &Loaded, flags: &ConnectionFlags) -> Result<Self> {
        let config = &loaded.config;
        let context_name = given(&flags.context).or_else(|| config.current_context.clone());
        let context = match &context_name {
            Some(name) => match config.contexts.iter().find(|it| &it.name == name) {
                Some(found) => found.context.clone().unwrap_or_default(),
                None => return Err(not_found("context", name, context_names(config), loaded)),
            },
            None => Default::default(),
        };

        let cluster_name = given(&flags.cluster).or_else(|| given(&Some(context.cluster)));
        let cluster = config.clusters.iter().find(|it| Some(&it.name) == cluster_name.as_ref());
        if let (Some(name), None) = (given(&flags.cluster), cluster) {
            return Err(not_found("cluster", &name, cluster_names(config), loaded));
        }

        let user_name = given(&flags.user).or_else(|| given(&context.user));
        let user = config.auth_infos.iter().find(|it| Some(&it.name) == user_name.as_ref());
        if let (Some(name), None) = (given(&flags.user), user) {
            return Err(not_found("user", &name, user_names(config), loaded));
        }

        Ok(Self {
            context: context_name,
            cluster_name,
            cluster: cluster.and_then(|it| it.cluster.clone()).unwrap_or_default(),
            undefined_user: user_name.clone().filter(|_| user.is_none()),
            user_name,
            user: user.and_then(|it| it.auth_info.clone()).unwrap_or_default(),
        })
    }

    fn from_own_pod() -> Result<Self> {
        let config = kube::Config::incluster().map_err(|error| {
            anyhow!(
                "there is no kubeconfig, and this pod's service account cannot be used: {error}. \
                 Mount its token, or pass --kubeconfig"
            )
        })?;
        let cluster = Cluster {
            server: Some(config.cluster_url.to_string()),
            certificate_authority: config.root_cert_file.map(|path| path.display().to_string()),
            ..Cluster::default()
        };
        Ok(Self { cluster, user: config.auth_info, ..Self::default() })
    }

    fn why_no_server(&self, loaded: &Loaded) -> anyhow::Error {
        let Loaded { config, origin } = loaded;
        match (&self.cluster_name, &self.context) {
            (Some(name), _) if !cluster_names(config).contains(name) => {
                not_found("cluster", name, cluster_names(config), loaded)
            }
            (Some(name), _) => anyhow!("the cluster {name:?} in {origin} has no server"),
            (None, Some(name)) => anyhow!("the context {name:?} in {origin} names no cluster"),
            (None, None) if config.contexts.is_empty() => {
                anyhow!("no cluster is configured in {origin}. Set KUBECONFIG, or pass --kubeconfig or --server")
            }
            (None, None) => anyhow!(
                "there is no current context in {origin}. Pass --context with one of: {}",
                context_names(config).join(", ")
            ),
        }
    }
}

/// A kubeconfig that was asked for and is missing must not turn into whichever cluster we run in.
fn may_use_own_pod(Loaded { config, origin }: &Loaded) -> bool {
    matches!(origin, Origin::Home(_))
        && config.contexts.is_empty()
        && config.clusters.is_empty()
        && config.auth_infos.is_empty()
        && variable("KUBERNETES_SERVICE_HOST").is_some()
}

pub fn context_names(config: &Kubeconfig) -> impl Iterator<Item = &String> {
    config.contexts.iter().map(|it| &it.name)
}

pub fn cluster_names(config: &Kubeconfig) -> impl Iterator<Item = &String> {
    config.clusters.iter().map(|it| &it.name)
}

pub fn user_names(config: &Kubeconfig) -> impl Iterator<Item = &String> {
    config.auth_infos.iter().map(|it| &it.name)
}

fn not_found<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a String>, loaded: &Loaded) -> anyhow::Error {
    let nearest = known.sorted_by_key(|other| strsim::levenshtein(name, other)).take(5).join(", ");
    let problem = format!("the {kind} {name:?} does not exist in {}", loaded.origin);
    if nearest.is_empty() { anyhow!(problem) } else { anyhow!("{problem}. Nearest: {nearest}") }
}

fn override_cluster(cluster: &mut Cluster, flags: &ConnectionFlags) {
    let (server, server_name) = (given(&flags.server), given(&flags.tls_server_name));
    // The file's name for its own server would not fit another one.
    if server.is_some() || server_name.is_some() {
        cluster.tls_server_name = server_name;
    }
    cluster.server = server.or(cluster.server.take());
    let authority = given(&flags.certificate_authority);
    if flags.insecure_skip_tls_verify || authority.is_some() {
        cluster.insecure_skip_tls_verify = Some(flags.insecure_skip_tls_verify);
        cluster.certificate_authority = authority;
        cluster.certificate_authority_data = None;
    }
    if flags.disable_compression {
        cluster.disable_compression = Some(true);
    }
}

/// Returns whether the flags held any credential.
fn override_credentials(user: &mut AuthInfo, flags: &ConnectionFlags) -> bool {
    let secret = |value: &Option<SecretString>| value.clone().filter(|secret| !secret.expose_secret().is_empty());
    let (token, username) = (secret(&flags.token), given(&flags.username));
    let certificate = given(&flags.client_certificate);
    let any = token.is_some() || username.is_some() || certificate.is_some();
    if token.is_some() {
        (user.token, user.token_file) = (token, None);
    }
    if certificate.is_some() {
        (user.client_certificate, user.client_certificate_data) = (certificate, None);
    }
    if let Some(key) = given(&flags.client_key) {
        (user.client_key, user.client_key_data) = (Some(key), None);
    }
    user.username = username.or(user.username.take());
    user.password = secret(&flags.password).or(user.password.take());
    any
}

fn check_credentials(cluster: &Cluster, user: &AuthInfo) -> Result<()> {
    let has_authority = cluster.certificate_authority.is_some() || cluster.certificate_authority_data.is_some();
    ensure!(
        !(has_authority && cluster.insecure_skip_tls_verify == Some(true)),
        "a certificate authority and insecure-skip-tls-verify are both set; remove one"
    );
    ensure!(
        !(has_token(user) && (user.username.is_some() || user.password.is_some())),
        "a token and a username or password are both set; remove one"
    );
    ensure!(
        !(user.exec.is_some() && user.auth_provider.is_some()),
        "the user has both exec and auth-provider; remove one"
    );
    Ok(())
}

fn impersonation_only(user: AuthInfo) -> AuthInfo {
    AuthInfo {
        impersonate: user.impersonate,
        impersonate_uid: user.impersonate_uid,
        impersonate_groups: user.impersonate_groups,
        impersonate_user_extra: user.impersonate_user_extra,
        ..AuthInfo::default()
    }
}

fn override_impersonation(user: &mut AuthInfo, flags: &ConnectionFlags) -> Result<()> {
    user.impersonate = given(&flags.as_user).or(user.impersonate.take());
    user.impersonate_uid = given(&flags.as_uid).or(user.impersonate_uid.take());
    if !flags.as_group.is_empty() {
        user.impersonate_groups = Some(flags.as_group.clone());
    }
    let extras = user.impersonate_user_extra.get_or_insert_default();
    extras.extend(flags.as_user_extra.iter().cloned().into_group_map());
    let has_details = !extras.is_empty()
        || user.impersonate_uid.is_some()
        || user.impersonate_groups.iter().flatten().next().is_some();
    if has_details && user.impersonate.is_none() {
        bail!("impersonating a group, a UID or an extra needs a user too; pass --as");
    }
    Ok(())
}

/// Go falls back on `https://user:password@host` for a request that has no other authorization.
fn use_password_in_url(user: &mut AuthInfo, server: &str) {
    let has_other = has_token(user) || user.username.is_some() || user.exec.is_some() || user.auth_provider.is_some();
    if let Some((username, password)) = username_and_password(server).filter(|_| !has_other) {
        (user.username, user.password) = (Some(username), Some(password.into()));
    }
}

pub fn has_token(user: &AuthInfo) -> bool {
    user.token.is_some() || user.token_file.is_some()
}

pub fn has_certificate(user: &AuthInfo) -> bool {
    user.client_certificate.is_some() || user.client_certificate_data.is_some()
}

#[cfg(test)]
mod tests;

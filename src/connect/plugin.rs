//! Runs a credential plugin. kube's runner is private, runs it three times and hides its certificate.

use std::{
    io::{ErrorKind, IsTerminal, stdin},
    path::PathBuf,
    process::Stdio,
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use kube::config::{Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::{given, kuberc::Kuberc};

pub struct Plugin {
    pub command: String,
    /// The command, or the very file that the kuberc allows.
    program: PathBuf,
    api_version: String,
    config: ExecConfig,
    cluster: Option<ExecAuthCluster>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    api_version: &'a str,
    kind: &'a str,
    spec: Spec<'a>,
}

#[derive(Serialize)]
struct Spec<'a> {
    interactive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<&'a ExecAuthCluster>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    api_version: String,
    status: Issued,
}

/// Not `Debug`, since it holds secrets.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issued {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

impl Plugin {
    pub fn new(config: ExecConfig, cluster: &Cluster, kuberc: &Kuberc) -> Result<Self> {
        let cluster = config.provide_cluster_info.then(|| cluster.try_into()).transpose()?;
        let command = given(&config.command).context("the credential plugin has no command")?;
        Ok(Self {
            program: kuberc.permit(&command)?,
            command,
            api_version: given(&config.api_version).context("the credential plugin has no apiVersion")?,
            config,
            cluster,
        })
    }

    pub async fn run(&self) -> Result<Issued> {
        self.output()
            .await
            .and_then(|output| self.parse(&output))
            .map_err(|error| anyhow!("the credential plugin {} {error}", self.command))
    }

    async fn output(&self) -> Result<Vec<u8>> {
        let interactive = match self.config.interactive_mode {
            Some(ExecInteractiveMode::Never) => false,
            Some(ExecInteractiveMode::Always) if !stdin().is_terminal() => {
                bail!("needs a terminal (interactiveMode: Always), and there is none")
            }
            _ => stdin().is_terminal(),
        };
        let request = Request {
            api_version: &self.api_version,
            kind: "ExecCredential",
            spec: Spec { interactive, cluster: self.cluster.as_ref() },
        };
        let variables = self
            .config
            .env
            .iter()
            .flatten()
            .filter_map(|variable| Some((variable.get("name")?, variable.get("value").map_or("", String::as_str))));
        let child = Command::new(&self.program)
            .args(self.config.args.iter().flatten())
            .envs(variables)
            .env("KUBERNETES_EXEC_INFO", serde_json::to_string(&request)?)
            .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| match (error.kind(), given(&self.config.install_hint)) {
                (ErrorKind::NotFound, Some(hint)) => anyhow!("was not found. {}", hint.trim()),
                (ErrorKind::NotFound, None) => anyhow!("was not found. Install it, or check PATH"),
                _ => anyhow!("cannot be started: {error}"),
            })?;
        let output = child.wait_with_output().await?;
        ensure!(output.status.success(), "failed ({}). Try signing in again", output.status);
        Ok(output.stdout)
    }

    fn parse(&self, output: &[u8]) -> Result<Issued> {
        // kubectl takes YAML too. The parser's message is dropped because it may quote the token.
        let Ok(Answer { api_version, mut status }) = serde_yaml::from_slice(output) else {
            bail!("did not print an ExecCredential with a status");
        };
        ensure!(
            api_version == self.api_version,
            "answered with {api_version}, but the kubeconfig asks for {}",
            self.api_version
        );
        status.token = given(&status.token);
        status.client_certificate_data = given(&status.client_certificate_data);
        status.client_key_data = given(&status.client_key_data);
        ensure!(
            status.client_certificate_data.is_some() == status.client_key_data.is_some(),
            "returned only one of a certificate and its key"
        );
        ensure!(
            status.token.is_some() || status.client_key_data.is_some(),
            "returned neither a token nor a certificate"
        );
        Ok(status)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    async fn run(script: &str) -> Result<Issued> {
        let config = serde_json::json!({
            "apiVersion": "v1", "command": "sh", "args": ["-c", script], "interactiveMode": "Never",
            "env": [{"name": "WHO", "value": "ann"}], "provideClusterInfo": true,
        });
        let cluster = Cluster { server: Some("https://api.test".into()), ..Cluster::default() };
        Plugin::new(serde_json::from_value(config)?, &cluster, &Kuberc::Off)?.run().await
    }

    #[tokio::test]
    async fn it_is_given_its_variables_and_the_cluster() {
        let script = r#"echo "{apiVersion: v1, status: {token: '$WHO $KUBERNETES_EXEC_INFO'}}""#;
        let token = run(script).await.unwrap().token.unwrap();
        assert!(token.starts_with("ann {"), "{token}");
        assert!(token.contains(r#""interactive":false,"cluster":{"server":"https://api.test""#));
    }

    #[tokio::test]
    async fn failures_are_named_and_quote_no_output() {
        for (script, expected) in [
            ("echo hush; exit 3", "failed (exit status: 3)"),
            ("echo hush", "did not print an ExecCredential"),
            ("echo '{apiVersion: v2, status: {token: hush}}'", "answered with v2"),
            ("echo '{apiVersion: v1, status: {clientKeyData: hush}}'", "only one of"),
            ("echo '{apiVersion: v1, status: {token: \"\"}}'", "neither a token"),
        ] {
            let error = format!("{:#}", run(script).await.err().unwrap());
            assert!(error.contains(expected) && !error.contains("hush"), "{error}");
        }
    }
}

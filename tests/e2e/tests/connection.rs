//! It reaches the cluster that kubectl would reach, as the user that kubectl would be.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use lab::*;
use serde_json::Value;

const CLUSTER: &str = "/clusters/0/cluster";
const USER: &str = "/users/0/user";

fn small_lab() -> Lab {
    Lab::crowded([deployment("web", 2)])
}

/// The operator's kubeconfig, with one part replaced.
fn kubeconfig_with(lab: &Lab, pointer: &str, value: Value) -> PathBuf {
    let mut config: Value = serde_json::from_slice(&fs::read(lab.kubeconfig(User::Operator)).unwrap()).unwrap();
    *config.pointer_mut(pointer).unwrap() = value;
    lab.write(&format!("kubeconfig-{}", fastrand::u64(..)), config.to_string())
}

/// Asserts that both kubectl and the plugin can read the cluster, or that neither can.
#[track_caller]
fn both_exit(lab: &Lab, exit: Exit, adjust: impl Fn(Invocation) -> Invocation) -> Outcome {
    adjust(lab.kubectl("get --raw /api/v1/nodes")).exits(exit);
    adjust(lab.plan("node-a")).exits(exit)
}

/// A credential plugin that counts its runs in `runs`, and prints the next of these each time.
fn credential_plugin(lab: &Lab, statuses: &[Value]) -> PathBuf {
    let version = "client.authentication.k8s.io/v1";
    let answer = |status| format!("{}\n", json!({"apiVersion": version, "kind": "ExecCredential", "status": status}));
    lab.write("answers", statuses.iter().map(answer).collect::<String>());
    lab.write("runs", "");
    let script = r#"echo >> runs; sed -n "$(($(wc -l < runs)))p" answers"#;
    let exec = json!({"apiVersion": version, "interactiveMode": "Never", "command": "sh", "args": ["-c", script]});
    kubeconfig_with(lab, USER, json!({"exec": exec}))
}

fn plugin_runs(lab: &Lab) -> usize {
    fs::read(lab.home().join("runs")).unwrap().len()
}

/// An HTTP proxy that leads to the lab whatever it is asked for. Returns its port and the requests.
fn tunnel_to(lab: &Lab) -> (u16, Receiver<String>) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (own_port, lab_port) = (listener.local_addr().unwrap().port(), lab.port());
    let (asked, requests) = mpsc::channel();
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (mut client, _) = listener.accept()?;
            let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, lab_port))?;
            let (mut from_client, mut to_server) = (BufReader::new(client.try_clone()?), server.try_clone()?);
            let mut head = String::new();
            while from_client.read_line(&mut head)? > "\r\n".len() {}
            asked.send(head).map_err(io::Error::other)?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            thread::spawn(move || io::copy(&mut from_client, &mut to_server));
            thread::spawn(move || io::copy(&mut server, &mut client));
        }
    });
    (own_port, requests)
}

#[test]
fn a_list_of_kubeconfigs_is_merged() {
    let lab = small_lab();
    lab.write("blank", "apiVersion: v1\nkind: Config\ncurrent-context: ''\nclusters: null\n");
    let (operator, limited) = (lab.kubeconfig(User::Operator), lab.kubeconfig(User::Limited));
    let list = format!("missing::blank:{}:{}", operator.display(), limited.display());
    both_exit(&lab, Exit::Done, |run| run.kubeconfig(&list));
    both_exit(&lab, Exit::Error, |run| run.kubeconfig(&list).args("--user limited")).says("limited");
    both_exit(&lab, Exit::Done, |run| run.kubeconfig(&limited).arg("--kubeconfig").arg(&operator));
    for flag in ["--context", "--cluster", "--user", "--kubeconfig"] {
        both_exit(&lab, Exit::Error, |run| run.arg(flag).arg("nonesuch")).says("nonesuch");
    }
}

#[test]
fn the_default_kubeconfig_is_in_the_home_folder_and_its_paths_are_relative_to_it() {
    let lab = small_lab();
    fs::create_dir(lab.home().join(".kube")).unwrap();
    lab.write(".kube/token", format!("{}\n", User::Operator.token()));
    fs::rename(kubeconfig_with(&lab, USER, json!({"tokenFile": "token"})), lab.home().join(".kube/config")).unwrap();
    both_exit(&lab, Exit::Done, |run| run.without_env("KUBECONFIG"));
}

#[test]
fn flags_alone_are_enough() {
    let lab = small_lab();
    let (certificate, key) = lab.client_certificate(User::Operator);
    let server = |run: Invocation| run.kubeconfig("missing").arg(format!("--server=https://127.0.0.1:{}", lab.port()));
    let trusted = |run| server(run).arg("--certificate-authority").arg(lab.certificate_authority());
    both_exit(&lab, Exit::Done, |run| trusted(run).args("--token operator-token"));
    both_exit(&lab, Exit::Done, |run| server(run).args("--token operator-token --insecure-skip-tls-verify"));
    both_exit(&lab, Exit::Done, |run| {
        trusted(run).arg("--client-certificate").arg(&certificate).arg("--client-key").arg(&key)
    });
}

#[test]
fn every_global_flag_of_kubectl_is_taken() {
    let lab = Lab::new();
    let help = lab.safe_drain("--help").exits(Exit::Done).stdout;
    let ours: Vec<_> = help.split([' ', '\n', '[', '=']).collect();
    let options = lab.kubectl("options").exits(Exit::Done);
    let theirs = options.stdout.lines().filter(|line| line.starts_with("    -"));
    let theirs: Vec<_> = theirs.filter_map(|line| line.split('=').next()?.rsplit(' ').next()).collect();
    assert!(theirs.contains(&"--context"), "{options}");
    // Before 1.26 kubectl also listed its logging library's flags.
    let was_removed = |flag: &str| ["log", "header", "stderr", "one-output"].iter().any(|word| flag.contains(word));
    let missing: Vec<_> = theirs.iter().filter(|flag| !ours.contains(flag) && !was_removed(flag)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn impersonation_takes_the_other_users_rights() {
    let lab = small_lab();
    both_exit(&lab, Exit::Error, |run| run.args("--as zoë")).says("zoë");
    both_exit(&lab, Exit::Done, |run| run.args("--as zoë --as-uid 7 --as-group staff --as-group system:masters"));
}

#[test]
fn a_credential_plugin_runs_once_and_again_when_it_must() {
    let lab = small_lab();
    let (certificate, key) = lab.client_certificate(User::Operator);
    let [certificate, key] = [certificate, key].map(|path| fs::read_to_string(path).unwrap());
    let token = json!({"token": User::Operator.token()});
    let identity = json!({"clientCertificateData": certificate, "clientKeyData": key});
    let expired = json!({"token": User::Limited.token(), "expirationTimestamp": "2001-01-01T00:00:00Z"});
    let revoked = json!({"token": "revoked"});
    for answers in [vec![token.clone()], vec![identity.clone()], vec![expired, identity], vec![revoked, token]] {
        lab.plan("node-a").kubeconfig(credential_plugin(&lab, &answers)).exits(Exit::Done);
        assert_eq!(plugin_runs(&lab), answers.len());
    }
}

#[test]
fn the_kuberc_decides_whether_a_credential_plugin_runs() {
    let lab = small_lab();
    let token = json!({"token": User::Operator.token()});
    let plan = lab.plan("node-a").kubeconfig(credential_plugin(&lab, &[token.clone(), token]));
    let kuberc = |policy| format!("apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n{policy}");
    fs::create_dir(lab.home().join(".kube")).unwrap();
    lab.write(".kube/kuberc", kuberc("credentialPluginPolicy: DenyAll"));
    lab.write("sh-only", kuberc("credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{command: sh}]"));
    plan.clone().exits(Exit::Error).says("DenyAll");
    plan.clone().args("--token operator-token").exits(Exit::Done);
    assert_eq!(plugin_runs(&lab), 0);
    plan.clone().args("--kuberc sh-only").exits(Exit::Done);
    plan.env("KUBERC", "off").exits(Exit::Done);
    assert_eq!(plugin_runs(&lab), 2);
}

#[test]
fn null_and_empty_values_of_a_kubeconfig_are_taken() {
    let lab = small_lab();
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "unused", "args": [null],
        "env": [{"name": "A", "value": null}], "interactiveMode": "", "provideClusterInfo": null,
    });
    let user = json!({
        "token": User::Operator.token(), "tokenFile": "", "as-user-extra": null, "exec": exec,
        "extensions": [{"name": "bodiless"}],
    });
    let kubeconfig = kubeconfig_with(&lab, USER, user);
    both_exit(&lab, Exit::Done, |run| run.kubeconfig(&kubeconfig));
}

#[test]
fn p521_keys_serve_both_ends() {
    // A control plane of its own, since its keys change.
    let lab = Lab::without_controllers().unwrap();
    lab.kubectl("create -f -").stdin("apiVersion: v1\nkind: Node\nmetadata: {name: node-a}").exits(Exit::Done);
    let openssl = |arguments: &str| lab.program("openssl").args(arguments).exits(Exit::Done);
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-521 -nodes";
    openssl(&format!("{request} -subj /CN=ann/O=system:masters -keyout pkcs8.key -out ann.crt"));
    openssl("ec -in pkcs8.key -out sec1.key");
    openssl(&format!("{request} -subj /CN=api -addext subjectAltName=IP:127.0.0.1 -keyout api.key -out api.crt"));
    // The server reloads these files.
    let authorities = lab.certificate_authority();
    for (ours, servers) in [("ann.crt", "ca.crt"), ("api.key", "server.key"), ("api.crt", "server.crt")] {
        fs::copy(lab.home().join(ours), authorities.with_file_name(servers)).unwrap();
    }
    for key in ["pkcs8.key", "sec1.key"] {
        let flags = format!(
            "--server https://127.0.0.1:{} --certificate-authority api.crt --client-certificate ann.crt --client-key {key}",
            lab.port()
        );
        let signed_in = |run: Invocation| run.kubeconfig("missing").args(&flags);
        wait_until("the server has its new keys", || {
            signed_in(lab.kubectl("get nodes")).command().output().unwrap().status.success()
        });
        signed_in(lab.safe_drain("__complete")).arg("").exits(Exit::Done).says("node-a");
    }
}

#[test]
fn a_missing_credential_plugin_shows_its_hint() {
    let lab = small_lab();
    let exec =
        json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "no-cli", "installHint": "ask-ops"});
    let kubeconfig = kubeconfig_with(&lab, USER, json!({"exec": exec}));
    both_exit(&lab, Exit::Error, |run| run.kubeconfig(&kubeconfig)).says("no-cli").says("ask-ops");
    both_exit(&lab, Exit::Done, |run| run.kubeconfig(&kubeconfig).args("--token operator-token"));
}

#[test]
fn proxies_are_chosen_as_kubectl_chooses_them() {
    let lab = small_lab();
    let (port, requests) = tunnel_to(&lab);
    let proxy = format!("http://ann:pw@127.0.0.1:{port}");
    both_exit(&lab, Exit::Done, |run| run.env("HTTPS_PROXY", &proxy));
    assert_eq!(requests.try_iter().count(), 0, "loopback is never proxied by the environment");

    let remote = "--server https://api.test:6443 --tls-server-name localhost";
    both_exit(&lab, Exit::Done, |run| run.args(remote).env("https_proxy", &proxy).env("NO_PROXY", "other.test,"));
    let heads: Vec<_> = requests.try_iter().collect();
    assert!(heads.iter().all(|head| head.starts_with("CONNECT api.test:6443") && head.contains("Basic YW5uOnB3")));

    let server = format!("https://127.0.0.1:{}", lab.port());
    let cluster = json!({"server": server, "certificate-authority": lab.certificate_authority(), "proxy-url": proxy});
    lab.plan("node-a").kubeconfig(kubeconfig_with(&lab, CLUSTER, cluster)).env("NO_PROXY", "*").exits(Exit::Done);
    assert_ne!(requests.try_iter().count(), 0);
}

#[test]
fn a_failure_to_connect_names_the_server_and_what_to_try() {
    let lab = small_lab();
    let server = format!("https://127.0.0.1:{}", lab.port());
    both_exit(&lab, Exit::Error, |run| run.args("--tls-server-name other.test"))
        .says(&server)
        .says("--tls-server-name");

    let (stranger, _) = lab.client_certificate(User::Limited);
    both_exit(&lab, Exit::Error, |run| run.arg("--certificate-authority").arg(&stranger)).says("unknown authority");

    let closed = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
    lab.plan("node-a --server")
        .arg(format!("https://{closed}"))
        .exits(Exit::Error)
        .says(&closed.to_string())
        .says("refused");
    let behind_proxy = lab.plan("node-a --server https://api.test").env("HTTPS_PROXY", format!("ann:hush@{closed}"));
    let outcome = behind_proxy.exits(Exit::Error).says("https://api.test").says("NO_PROXY");
    assert!(!outcome.to_string().contains("hush"), "{outcome}");

    let silent = lab.proxy(|_, _| Some(Fault::Hang));
    let impatient = lab.plan("node-a --request-timeout 200ms").kubeconfig(silent.kubeconfig());
    impatient.exits(Exit::Error).says(&silent.port().to_string());
}

#[test]
fn a_missing_kubeconfig_never_turns_into_the_cluster_that_we_run_in() {
    let lab = small_lab();
    let in_pod = lab.plan("node-a").env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    let in_pod = in_pod.env("KUBERNETES_SERVICE_PORT", lab.port().to_string());
    in_pod.clone().kubeconfig("typo").exits(Exit::Error).says("no cluster is configured in typo");
    in_pod.without_env("KUBECONFIG").args("--context typo").exits(Exit::Error).says("typo");
    lab.plan("node-a").without_env("KUBECONFIG").exits(Exit::Error).says("no cluster is configured");
}

#[test]
fn requests_are_signed_and_logs_hold_no_secret() {
    let lab = Lab::crowded([deployment("web", 2).container(json!({"env": [{"name": "KEY", "value": "hush"}]}))]);
    let outcome = lab.drain("node-a -v=9").exits(Exit::Done);
    assert!(outcome.stderr.contains("GET /api/v1/"), "{outcome}");
    assert!(!outcome.to_string().contains("hush") && !outcome.to_string().contains("operator-token"), "{outcome}");
    assert!(lab.requests().iter().all(|request| request.user_agent.starts_with("kubectl-safe-drain/v")));
}

#[test]
fn a_server_warning_is_shown_once_and_can_fail_the_run() {
    // Every update of a node that has this deprecated field draws a warning, though not on 1.25.
    let lab = Lab::with([node("node-a").spec(json!({"externalID": "old"})), node("node-b")]);
    let warns = lab.kubectl("label node node-a a=b").exits(Exit::Done).stderr.contains("spec.externalID");
    let outcome = lab.drain("node-a").exits(Exit::Done);
    assert_eq!(outcome.stderr.matches("Warning: spec.externalID").count(), usize::from(warns), "{outcome}");
    lab.safe_drain("node-a --restore --yes --warnings-as-errors").exits(if warns {
        Exit::Incomplete
    } else {
        Exit::Done
    });
    assert!(!lab.is_cordoned("node-a"));
    lab.plan("node-a --warnings-as-errors").exits(Exit::Done);
}

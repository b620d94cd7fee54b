use super::*;

const CONFIG: &str = "
current-context: dev
contexts:
- {name: dev, context: {cluster: dev, user: ann}}
- {name: prod, context: {cluster: prod, user: bot}}
- {name: no-user, context: {cluster: dev, user: gone}}
- {name: no-cluster, context: {cluster: gone, user: ann}}
clusters:
- {name: dev, cluster: {server: 'https://dev.test', certificate-authority-data: Y2E=, tls-server-name: api}}
- {name: prod, cluster: {server: 'https://prod.test/k8s/', insecure-skip-tls-verify: true}}
users:
- {name: ann, user: {token: hush}}
- {name: bot, user: {tokenFile: /token, as: robot, as-groups: [robots]}}
";

fn choose_from(yaml: &str, arguments: &[&str]) -> Result<Endpoint> {
    let config = Kubeconfig::from_yaml(yaml).unwrap();
    let loaded = Loaded { config, origin: Origin::Flag("config".into()) };
    Endpoint::choose(&loaded, &ConnectionFlags::parse(arguments))
}

fn choose(arguments: &[&str]) -> Endpoint {
    choose_from(CONFIG, arguments).unwrap()
}

fn refusal(arguments: &[&str]) -> String {
    choose_from(CONFIG, arguments).unwrap_err().to_string()
}

#[test]
fn context_cluster_and_user_are_chosen_separately() {
    assert_eq!(choose(&["--context="]).server_name(), "https://dev.test");
    assert_eq!(choose(&["--context=prod"]).server_name(), "https://prod.test/k8s");
    let mixed = choose(&["--cluster=prod"]);
    assert_eq!(mixed.server_name(), "https://prod.test/k8s");
    assert_eq!(mixed.user_name.as_deref(), Some("ann"));
    assert_eq!(choose(&["--user=bot"]).user_name.as_deref(), Some("robot"));
}

#[test]
fn unknown_names_are_refused() {
    assert!(refusal(&["--context=prd"]).contains("\"prd\" does not exist in config. Nearest: prod"));
    assert!(refusal(&["--cluster=x", "-s=https://x.test"]).contains("cluster \"x\""));
    assert!(refusal(&["--user=x", "--token=t"]).contains("user \"x\""));
    assert!(refusal(&["--context=no-user"]).contains("user \"gone\""));
    assert!(refusal(&["--context=no-cluster"]).contains("cluster \"gone\""));
}

#[test]
fn flags_fill_the_gaps_of_a_context() {
    assert!(choose(&["--context=no-user", "--token=t"]).user.token.is_some());
    assert_eq!(choose(&["--context=no-cluster", "-s=https://x.test"]).url, "https://x.test");
}

#[test]
fn there_is_no_default_server() {
    let error = choose_from("", &[]).unwrap_err().to_string();
    assert!(error.starts_with("no cluster is configured"), "{error}");
    let error = choose_from(&CONFIG.replace("current-context: dev", ""), &[]).unwrap_err();
    assert!(error.to_string().contains("--context with one of: dev, prod"));
}

#[test]
fn a_trust_flag_replaces_all_of_the_files_trust() {
    let insecure = choose(&["--insecure-skip-tls-verify"]).cluster;
    assert_eq!(insecure.certificate_authority_data, None);
    let verified = choose(&["--context=prod", "--certificate-authority=ca"]).cluster;
    assert_eq!(verified.insecure_skip_tls_verify, Some(false));
    let both = refusal(&["--insecure-skip-tls-verify", "--certificate-authority=ca"]);
    assert!(both.contains("both set"));
}

#[test]
fn another_server_drops_the_files_server_name() {
    assert_eq!(choose(&[]).cluster.tls_server_name.as_deref(), Some("api"));
    assert_eq!(choose(&["-s=https://x.test"]).cluster.tls_server_name, None);
}

#[test]
fn plain_http_carries_impersonation_and_no_credential() {
    let endpoint = choose(&["-s=localhost:8001", "--token=t", "--as=bob"]);
    assert_eq!(endpoint.server_name(), "http://localhost:8001");
    assert!(endpoint.user.token.is_none());
    assert_eq!(endpoint.user.impersonate.as_deref(), Some("bob"));
}

#[test]
fn impersonation_is_overridden_field_by_field() {
    let user = choose(&["--user=bot", "--as=bob", "--as-user-extra=k=1", "--as-user-extra=k=2"]).user;
    assert_eq!(user.impersonate_groups.unwrap(), ["robots"]);
    assert_eq!(user.impersonate_user_extra.unwrap()["k"], ["1", "2"]);
    assert!(refusal(&["--as-group=admins"]).contains("pass --as"));
}

#[test]
fn a_bad_server_is_refused_without_its_password() {
    for server in ["-s=ftp://ann:hush@x.test", "-s=https://", "-s=https://a b"] {
        let error = refusal(&[server]);
        assert!(error.contains("is not a URL") && !error.contains("hush"), "{error}");
    }
}

//! A plan from what kubectl really writes equals the plan from the cluster itself.

use lab::*;

use crate::support::*;

const KINDS: &str = "nodes,namespaces,pods,pdb,pv,pvc,deploy,rs,sts,ds,jobs";

fn troubled() -> Lab {
    let workloads = [
        pod("bare", "node-a"),
        deployment("big", 3).requesting("cpu", "1500m"),
        deployment("ledger", 1),
        pdb("ledger").max_unavailable(0),
    ];
    crowded_beside(workloads, [node("node-b").capacity("cpu", "4")])
}

#[test]
fn files_and_standard_input_give_the_live_blockers() {
    let lab = troubled();
    let blockers = |plan: Invocation| -> Vec<_> {
        plan.exits(Exit::Blocked)
            .report()
            .open_blockers()
            .map(|finding| (finding.code.clone(), finding.pod.clone()))
            .collect()
    };
    let live = blockers(lab.plan("node-a"));
    let [json, yaml] =
        ["json", "yaml"].map(|format| lab.kubectl("get -A -o").arg(format).arg(KINDS).exits(Exit::Done).stdout);
    let powershell: Vec<u8> =
        format!("\u{feff}{}", yaml.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let requests = lab.requests().len();
    for content in [json.into_bytes(), yaml.into_bytes(), powershell] {
        assert_eq!(blockers(lab.plan("node-a --from-file").arg(lab.write("dump", &content))), live);
        assert_eq!(blockers(lab.plan("node-a --from-file -").stdin(content)), live);
    }
    assert_eq!(lab.requests().len(), requests);
}

#[test]
fn a_cluster_info_dump_lacks_budgets_and_the_plan_says_so() {
    let lab = troubled();
    let no_logs = lab.proxy(|_, uri| uri.contains("/log").then_some(Fault::Refuse(404)));
    lab.kubectl("cluster-info dump -A --output-directory bundle").kubeconfig(no_logs.kubeconfig()).exits(Exit::Done);
    let outcome =
        lab.plan("node-a --from-file bundle").exits(Exit::Blocked).finds("unchecked", Severity::Warning, "udget");
    assert_eq!(blocked_apps(&outcome), ["bare", "big"]);
    lab.safe_drain("--audit --from-file bundle").exits(Exit::Blocked).says("bare");
}

#[test]
fn a_dump_of_some_namespaces_is_unchecked_and_one_of_all_is_not() {
    let lab = troubled();
    let no_logs = lab.proxy(|_, uri| uri.contains("/log").then_some(Fault::Refuse(404)));
    let namespace = lab.kubectl("get pods -A -o jsonpath={.items[0].metadata.namespace}").exits(Exit::Done).stdout;
    let seems_partial = |commands: &[&str]| {
        let output = |command: &&str| lab.kubectl(command).kubeconfig(no_logs.kubeconfig()).exits(Exit::Done).stdout;
        let dump: String = commands.iter().map(output).collect();
        let outcome = lab.safe_drain("--audit --deny unchecked --from-file -").stdin(dump).exits(Exit::Blocked);
        outcome.stdout.contains("seems to cover")
    };
    assert!(seems_partial(&["cluster-info dump"]));
    assert!(seems_partial(&[&format!("cluster-info dump --namespaces {namespace},default -o yaml")]));
    assert!(seems_partial(&[&format!("get {KINDS},services -n {namespace} -o json")]));
    assert!(seems_partial(&["get nodes,rs,services -A -o yaml", "get --raw /api/v1/namespaces/default/pods"]));
    assert!(!seems_partial(&["cluster-info dump -A"]));
    assert!(!seems_partial(&[&format!("get {KINDS} -A -o yaml"), "get services -A -o yaml"]));
}

#[test]
fn a_redacted_and_packed_bundle_gives_the_live_blockers() {
    let lab = troubled();
    std::fs::create_dir(lab.home().join("bundle")).unwrap();
    for kind in KINDS.split(',') {
        let mask = |line: &str| match line.split_once(": ") {
            Some((key, _)) if key.ends_with(" uid") || key.ends_with(" address") => format!("{key}: ***HIDDEN***\n"),
            _ => format!("{line}\n"),
        };
        let masked: String =
            lab.kubectl("get -A -o yaml").arg(kind).exits(Exit::Done).stdout.lines().map(mask).collect();
        lab.write(&format!("bundle/{kind}.yaml"), format!("Warning: this is deprecated\n{masked}"));
    }
    lab.write("bundle/engines.yaml", "apiVersion: storage.test/v1\nkind: Engine\nstatus: [");
    let mut tar = std::process::Command::new("tar");
    assert!(tar.args(["-czf", "bundle.tar.gz", "bundle"]).current_dir(lab.home()).status().unwrap().success());
    let blockers = |plan: Invocation| -> Vec<_> {
        plan.exits(Exit::Blocked).report().open_blockers().map(|finding| finding.message.clone()).collect()
    };
    assert_eq!(blockers(lab.plan("node-a --from-file bundle.tar.gz")), blockers(lab.plan("node-a")));
}

#[test]
fn a_cut_file_is_an_error_that_names_it() {
    let lab = web();
    let dump = lab.kubectl("get -A -o json").arg(KINDS).exits(Exit::Done).stdout;
    lab.write("cut.json", &dump[..dump.len() / 2]);
    lab.plan("node-a --from-file cut.json").exits(Exit::Error).says("cut.json").says("line");
}

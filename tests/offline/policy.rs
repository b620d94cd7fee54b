use super::*;

fn audit(flags: &str) -> Ran {
    run(&format!("--audit --from-file {SAMPLE} {flags}"), "")
}

/// The text of the policy that an audit with these flags saves.
fn saved(flags: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.yaml");
    let ran = audit(&format!("{flags} --save-policy {}", path.display()));
    fs::read_to_string(path).expect(&ran.stderr)
}

fn file(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

#[test]
fn a_saved_policy_accepts_volumes_and_only_suggests_the_rest() {
    let policy = saved("");
    insta::assert_snapshot!(policy);
    let (as_saved, reviewed) = (file(&policy), file(&policy.replace("# - shop/", "- shop/")));
    let ran = audit(&format!("--policy {}", as_saved.path().display()));
    assert!(ran.code == 3 && !ran.stdout.contains("BLOCKER local-storage"), "{}{}", ran.stdout, ran.stderr);
    assert_eq!(audit(&format!("--policy {}", reviewed.path().display())).code, 0);
}

#[test]
fn every_flag_survives_saving_and_loading() {
    let policy = saved(
        "--force --deny outage --leave 'shop/x-*',host-path --surge --surge=shop/deploy/web --no-surge='*/deployment/a' \
         --traffic-delay 1.5s --wait-for-jobs --no-wait-ready=false --timeout 90s --stall-timeout 0 \
         --restore-on-failure --leave-load-balancers 1h --allow local-storage",
    );
    insta::assert_snapshot!(policy);
    let file = file(&policy);
    assert_eq!(saved(&format!("--policy {}", file.path().display())), policy);
}

#[test]
fn bypassing_pdbs_is_not_saved_as_waiting_for_them() {
    assert!(!saved("--disable-eviction").contains("pdb-"));
}

#[test]
fn saving_never_overwrites() {
    let existing = file("mine");
    let ran = audit(&format!("--save-policy {}", existing.path().display()));
    assert_eq!((ran.code, fs::read_to_string(&existing).unwrap().as_str()), (1, "mine"));
    assert_eq!(audit("--save-policy no-such-folder/policy.yaml").code, 1);
    assert_eq!(run("node-a --verify --save-policy policy.yaml", "").code, 2);
}

#[test]
fn waiting_for_a_pdb_that_allows_nothing_does_not_read_as_drainable() {
    let flags = "--allow local-storage,pdb-blocked";
    let ran = audit(flags);
    assert!(ran.code == 3 && ran.stdout.contains("0 of 2 nodes could be drained"), "{}", ran.stdout);
    assert!(!ran.stdout.contains("--allow pdb-blocked"), "{}", ran.stdout);
    let ran = run(&format!("node-a --plan --from-file {SAMPLE} {flags}"), "");
    assert!(ran.code == 0 && ran.stdout.contains("cannot finish"), "{}", ran.stdout);
    for way_through in ["--surge=shop/deployment/ledger", "--disable-eviction"] {
        assert_eq!(audit(&format!("{flags} {way_through}")).code, 0, "{way_through}");
    }
}

#[test]
fn allowing_a_pods_data_covers_its_scratch() {
    let dump = read(SAMPLE)
        .replace("{name: data, emptyDir: {}}", "{name: data, emptyDir: {}}, {name: t, emptyDir: {medium: Memory}}");
    let code = |rule| run(&format!("node-a --plan --surge --from-file - --allow {rule}"), &dump).code;
    assert_eq!(["local-storage=shop/deployment/grafana", "local-scratch"].map(code), [0, 3]);
}

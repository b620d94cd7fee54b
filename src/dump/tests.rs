use std::fs;
use std::io::Write;

use itertools::Itertools;
use serde_json::{Value, json};

use super::limits::MAX_DUMP;
use super::*;
use crate::snapshot::Kind;

const NODE: &str = r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}"#;
const POD: &str = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}}"#;
const WARNINGS: &str = "\nWarning: v1 Endpoints is deprecated: use {this}\n\
    E0131 12:00:00.123456    4711 memcache.go:287] couldn't get resource list: [\nNo resources found in shop namespace.\n";

fn read_folder(files: &[(&str, &[u8])], entry: &str) -> Result<Snapshot> {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    Ok(read(&folder.path().join(entry))?.snapshot)
}

fn read_bytes(content: impl AsRef<[u8]>) -> Result<Snapshot> {
    read_folder(&[("dump.txt", content.as_ref())], "dump.txt")
}

fn error(outcome: Result<Snapshot>) -> String {
    format!("{:#}", outcome.err().expect("an error"))
}

fn contents(snapshot: &Snapshot) -> String {
    let (nodes, pods) = (snapshot.nodes.iter().format(" "), snapshot.pods.iter().format(" "));
    format!("{nodes:?} {pods:?} {:?}", snapshot.pdbs.iter().format(" "))
}

fn random_objects(random: &mut fastrand::Rng) -> Vec<Value> {
    let odd = ["", "no", "1.0", "null", "a\n---\n# b\n", "==== START logs for x", "é\"\\😀"];
    let mut objects = Vec::new();
    for index in 0..random.usize(4..12) {
        let text = odd[random.usize(..odd.len())];
        let metadata = json!({"name": format!("n{index}"), "labels": {"odd": text}, "annotations": {"kind": text}});
        let container = json!({"name": text, "resources": {"requests": {"cpu": format!("{}m", random.u16(..))}}});
        let (version, kind, spec) = match index % 4 {
            0 => ("v1", "Node", json!({"unschedulable": random.bool()})),
            1 => ("v1", "Pod", json!({"containers": [container], "tolerations": null})),
            2 => ("policy/v1", "PodDisruptionBudget", json!({"minAvailable": random.u8(..), "selector": {}})),
            _ => ("storage.example.com/v1", "Node", json!({"taints": text, "items": [1]})),
        };
        objects.push(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}));
    }
    objects
}

fn shuffled(random: &mut fastrand::Rng, value: &Value) -> String {
    match value {
        Value::Object(map) => {
            let mut fields =
                map.iter().map(|(key, value)| format!("{key:?}: {}", shuffled(random, value))).collect_vec();
            random.shuffle(&mut fields);
            format!("{{{}}}", fields.join(",\n"))
        }
        Value::Array(items) => format!("[{}]", items.iter().map(|item| shuffled(random, item)).join(", ")),
        scalar => scalar.to_string(),
    }
}

fn typed_lists(objects: &[Value]) -> Vec<Value> {
    let groups = objects.iter().into_group_map_by(|object| (object["apiVersion"].as_str(), object["kind"].as_str()));
    let list = |((version, kind), items): ((Option<&str>, Option<&str>), Vec<&Value>)| {
        let items = items.iter().map(|item| json!({"metadata": item["metadata"], "spec": item["spec"]})).collect_vec();
        json!({"apiVersion": version, "kind": format!("{}List", kind.unwrap()), "items": items})
    };
    groups.into_iter().map(list).collect()
}

fn random_form(random: &mut fastrand::Rng, objects: &[Value]) -> Vec<u8> {
    let documents = match random.u8(..4) {
        0 => vec![json!({"apiVersion": "v1", "kind": "List", "items": objects})],
        1 => vec![json!(objects)],
        2 => typed_lists(objects),
        _ => objects.to_vec(),
    };
    let log = format!("==== START logs for container c ====\n---\n{POD}\n{{[==== END logs for container c ====\n");
    let is_json_only = random.bool();
    let separators: &[&str] =
        if is_json_only { &["", "\n", &format!("\n{log}"), WARNINGS] } else { &["\n--- # next\n", "\n...\n"] };
    let mut text = ["", "# dump\n---\n", "\n\n", WARNINGS][random.usize(..4)].to_owned();
    for document in &documents {
        let is_json = is_json_only || random.bool();
        text += &if is_json { shuffled(random, document) } else { serde_yaml::to_string(document).unwrap() };
        text += separators[random.usize(..separators.len())];
    }
    let marked = format!("\u{feff}{}", text.replace('\n', ["\r\n", "\r"][random.usize(..2)]));
    match random.u8(..4) {
        0 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        1 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        2 => marked.into(),
        _ => text.into(),
    }
}

#[test]
fn every_form_of_a_dump_reads_the_same() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let objects = random_objects(&mut random);
        let plain = read_bytes(objects.iter().join("\n")).unwrap();
        assert_eq!(plain.nodes.len(), objects.len().div_ceil(4));
        let other = read_bytes(random_form(&mut random, &objects)).unwrap_or_else(|e| panic!("seed {seed}: {e:#}"));
        assert_eq!(contents(&other), contents(&plain), "seed {seed}");
    }
}

#[test]
fn a_damaged_dump_is_read_or_named_in_an_error() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let objects = random_objects(&mut random);
        let mut bytes = random_form(&mut random, &objects);
        for _ in 0..random.usize(1..4) {
            let position = random.usize(..bytes.len());
            bytes[position] = random.choice(*b"{}[]:,\"-&*!#\n \0\xff9").unwrap();
        }
        assert!(read_bytes(bytes).err().is_none_or(|error| error.to_string().contains("dump.txt")), "seed {seed}");
    }
}

#[test]
fn a_list_that_is_cut_short_is_refused() {
    let list = json!({"apiVersion": "v1", "items": random_objects(&mut fastrand::Rng::with_seed(1)), "kind": "List"});
    for text in [list.to_string(), serde_yaml::to_string(&list).unwrap()] {
        for length in (0..text.len() - "kind: List\n".len()).step_by(7) {
            assert!(read_bytes(&text.as_bytes()[..length]).is_err(), "{length} bytes of {text}");
        }
    }
}

#[test]
fn an_error_gives_the_line_in_the_file_and_no_value() {
    let json = "{\"kind\": \"Pod\",\n\"spec\": {\"priority\": \"hunter2\"}}";
    for broken in [json, "kind: Pod\nspec: {priority: hunter2}", "kind: Pod\nspec: a: hunter2"] {
        let message = error(read_bytes(format!("# dump\n{NODE}\n---\n{broken}")));
        assert!(message.contains("line 5") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn only_a_typed_list_says_that_there_are_none() {
    let gap = |list: &str| read_bytes(format!("{NODE}{POD}{list}")).unwrap().gap(Kind::PodDisruptionBudget).is_some();
    assert!(gap(r#"{"apiVersion": "v1", "kind": "List", "items": []}"#));
    assert!(!gap(r#"{"apiVersion": "policy/v1", "kind": "PodDisruptionBudgetList", "items": null}"#));
    assert!(error(read_bytes(NODE)).contains("holds no pods"));
    assert!(error(read_bytes(POD)).contains("holds no nodes"));
}

#[test]
fn a_folder_yields_its_objects_and_nothing_else() {
    let mut files: Vec<(&str, &[u8])> = vec![
        ("resources/nodes.json", br#"[{"metadata": {"name": "a"}}]"#),
        ("resources/pods/shop.JSON", br#"{"items": [{"metadata": {"name": "db", "namespace": "shop"}}]}"#),
        ("resources/pod-disruption-budgets/shop.json", b"[]"),
        ("resources/jobs/shop-errors.json", br#"["forbidden"]"#),
        ("shop/web/logs.txt", POD.as_bytes()),
        ("._nodes.json", b"\0\x05"),
        ("notes.yaml", b"{{ not: yaml"),
    ];
    let snapshot = read_folder(&files, "").unwrap();
    assert_eq!((snapshot.nodes.len(), snapshot.pods.len()), (1, 1));
    assert!(snapshot.pdbs.is_known() && !snapshot.jobs.is_known());
    files.push(("more.json", &POD.as_bytes()[..40]));
    assert!(error(read_folder(&files, "")).contains("more.json"));
}

#[test]
fn the_latest_version_of_a_duplicate_wins() {
    let pod = |version| format!(r#"{{"kind": "Pod", "metadata": {{"name": "web", "resourceVersion": "{version}"}}}}"#);
    let snapshot = read_bytes([NODE, &pod(9), &pod(10), &pod(8)].concat()).unwrap();
    assert_eq!(snapshot.pods.iter().map(|pod| pod.metadata.version()).collect_vec(), [10]);
}

#[test]
fn handwritten_objects_find_their_owners() {
    let pod = |name| {
        let owner = "{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}";
        format!("kind: Pod\nmetadata: {{name: {name}, labels: {{v: 1}}, ownerReferences: [{owner}]}}\nstatus:\n")
    };
    let set = "kind: StatefulSet\nmetadata: {name: db, namespace: default}";
    let snapshot = read_bytes([NODE, set, &pod("db-0"), &pod("db-1")].join("\n---\n")).unwrap();
    assert!(snapshot.pods.iter().all(|pod| snapshot.direct_owner(pod).is_some()));
    assert_eq!(snapshot.pods.iter().map(|pod| pod.uid()).unique().count(), 2);
}

#[test]
fn oversized_input_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_DUMP.bytes() + 1).unwrap();
    assert!(error(read(file.path()).map(|dump| dump.snapshot)).contains("limit of 8 GiB"));

    let dense = format!(r#"{{"spec": [{}{{}}], "kind": "Pod"}}"#, "{},".repeat(1_500_000));
    assert!(error(read_bytes(dense)).contains("limit of 4 MiB"));
    assert!(error(read_bytes(format!("{}\n", " ".repeat(60_000)).repeat(600))).contains("limit of 32 MiB"));
    for deep in ["[{\"a\":".repeat(500), "a: [".repeat(500), "- ".repeat(500), format!("a: {}", "[".repeat(500))] {
        assert!(error(read_bytes(&deep)).contains("limit of 128 levels"), "{}", error(read_bytes(&deep)));
    }
}

#[test]
fn an_alias_bomb_is_refused() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 9].join(","));
    let deep = format!("l0: &l0 x\n{}", (1..12).map(level).join(""));
    let wide = format!("l0: &l0 {}\nl1: [{}]", "x".repeat(100_000), ["*l0"; 10_000].join(","));
    for bomb in [deep, wide] {
        assert!(error(read_bytes(bomb)).contains("cannot read"));
    }
}

fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mtime(1_700_000_000);
        archive.append_data(&mut header, name, *content).unwrap();
    }
    archive.into_inner().unwrap()
}

fn yaml_list(items: &[Value]) -> String {
    serde_yaml::to_string(&json!({"apiVersion": "v1", "items": items, "kind": "List"})).unwrap()
}

#[test]
fn outputs_that_were_joined_with_nothing_between_them_read_as_one() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let objects = random_objects(&mut random);
        let output = |object: &Value| {
            let text = match random.u8(..4) {
                0 => yaml_list(std::slice::from_ref(object)),
                1 => serde_yaml::to_string(object).unwrap(),
                2 => format!("{object}\n"),
                _ => format!("{object:#}\n"),
            };
            ["", "\u{feff}", WARNINGS][random.usize(..3)].to_owned() + &text
        };
        let joined = read_bytes(objects.iter().map(output).join("")).unwrap_or_else(|e| panic!("seed {seed}: {e:#}"));
        assert_eq!(contents(&joined), contents(&read_bytes(objects.iter().join("\n")).unwrap()), "seed {seed}");
    }
}

fn many_pods(count: usize) -> Vec<Value> {
    let pod = |index| {
        let metadata =
            json!({"name": format!("p{index}"), "annotations": {"a": format!("{}\n- b\n", "x".repeat(3000))}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"priority": index}})
    };
    [NODE.parse().unwrap()].into_iter().chain((0..count).map(pod)).collect()
}

#[test]
fn a_long_yaml_list_reads_as_a_short_one_does() {
    let objects = many_pods(400);
    let (text, expected) = (yaml_list(&objects), contents(&read_bytes(objects.iter().join("\n")).unwrap()));
    let anchored =
        text.replace("priority: 20\n", "priority: 20\n    x: &name p399\n").replace("name: p399", "name: *name");
    let another_list = format!("{text}notes:\n{}", format!("- {POD}\n").repeat(500));
    let typed = text.replace("- apiVersion: v1\n  kind: Pod\n ", "-").replace("kind: List", "kind: PodList");
    for form in [&text, &anchored, &another_list, &typed, &text.replace('\n', "\r\n")] {
        assert!(contents(&read_bytes(form).unwrap()) == expected);
    }
    assert!(error(read_bytes(text.replace("kind: List", ""))).contains("cut short"));
    for flawed in ["priority: 20", "priority: 390"] {
        let line = 1 + text.lines().position(|line| line.ends_with(flawed)).unwrap();
        let message = error(read_bytes(text.replace(&format!("{flawed}\n"), "priority: high\n")));
        assert!(message.contains(&format!("line {line},")), "{message}");
    }
}

#[test]
fn archives_read_as_what_they_hold() {
    let (packed_pod, long_name) = (gzip(POD), format!("{}/nodes.json", "bundle/".repeat(30)));
    let archive = tar(&[
        (&long_name, br#"[{"metadata": {"name": "a"}}]"#),
        ("./bundle/more.json.gz", &packed_pod),
        ("bundle/._more.json", b"\0kind: Pod"),
        ("bundle/big.log", &vec![b'x'; 2 << 20]),
    ]);
    let expected = contents(&read_bytes([NODE, POD].concat()).unwrap());
    for bytes in [[gzip(NODE), gzip(POD)].concat(), gzip(&archive), archive.clone()] {
        assert_eq!(contents(&read_bytes(&bytes).unwrap()), expected);
        assert_eq!(contents(&read_folder(&[("bundle.tar.gz", &bytes)], "").unwrap()), expected);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, gzip(&archive)).unwrap();
    assert_eq!(read(file.path()).unwrap().taken.unwrap().as_second(), 1_700_000_000);
}

#[test]
fn a_damaged_archive_is_refused() {
    let archive = tar(&[("a.json", [NODE, POD].concat().as_bytes()), ("b.json", POD.as_bytes())]);
    let packed = gzip(&archive);
    for length in 2..packed.len() {
        assert!(read_bytes(&packed[..length]).is_err(), "{length} bytes");
    }
    let mut wrong_sum = packed.clone();
    wrong_sum[packed.len() - 6] ^= 1;
    assert!(error(read_bytes(wrong_sum)).contains("damaged"));
    let message = error(read_bytes([&archive[..1024], "hunter2 ".repeat(64).as_bytes()].concat()));
    assert!(message.contains("damaged") && !message.contains("hunter2"), "{message}");
    assert!(error(read_bytes(b"PK\x03\x04")).contains("zip"));
}

#[test]
fn limits_hold_after_unpacking() {
    assert!(error(read_bytes(gzip(vec![b'['; 1 << 20]).repeat(5))).contains("limit"));
    let mut header = tar::Header::new_gnu();
    header.set_path("a.log").unwrap();
    header.set_size(1 << 40);
    header.set_cksum();
    let zeros = gzip(vec![0; 4 << 20]).repeat(100);
    assert!(error(read_bytes([gzip(header.as_bytes()), zeros.clone()].concat())).contains("500 times"));
    header.set_entry_type(tar::EntryType::GNULongName);
    header.set_cksum();
    assert!(error(read_bytes([gzip(header.as_bytes()), zeros].concat())).contains("tar header"));
    assert!(error(read_bytes((0..9).fold(NODE.into(), |inner: Vec<u8>, _| gzip(inner)))).contains("packed more"));
}

fn beside_a_dump(name: &str, content: impl AsRef<[u8]>) -> Result<Snapshot> {
    read_folder(&[("all.json", [NODE, POD].concat().as_bytes()), (name, content.as_ref())], "")
}

#[test]
fn a_flawed_file_is_a_loss_only_if_it_may_hold_what_a_plan_needs() {
    let event = "- apiVersion: v1\n  involvedObject:\n    kind: Pod\n  kind: Event\n  message: a: b\n";
    let pod = "- apiVersion: v1\n  kind: Pod\n  metadata: {name: late}\n";
    let list = |items: &str| format!("apiVersion: v1\nitems:\n{items}kind: List\n");
    let far_on = list(&format!("{}{pod}", event.repeat(30_000)));
    let foreign_node = "apiVersion: longhorn.io/v1beta2\nkind: Node\nspec: [";
    for harmless in [&list(event), foreign_node, "apiVersion: v1\ndata: a: b\nkind: ConfigMap", "\0\0", "{\"a\": "] {
        assert_eq!(beside_a_dump("other.yaml", harmless).unwrap().partial, None, "{harmless}");
    }
    let unmarked_utf16: String = POD.chars().flat_map(|c| [c, '\0']).collect();
    for loss in
        [&far_on, "some words\napiVersion: v1\nkind: Pod", &unmarked_utf16, "{\"apiVersion\": \"v1\", \"items\": ["]
    {
        assert!(error(beside_a_dump("other.yaml", loss)).contains("other.yaml"));
    }
    assert!(beside_a_dump("pods/shop.json", "[{").is_err());
}

#[test]
fn kubectls_output_is_found_in_a_folder_behind_remarks_and_under_plain_names() {
    let pod = POD.replace("web", "more");
    for (name, before) in
        [("more.json", WARNINGS), ("more.json", "$ kubectl get pod\n"), ("more.txt", WARNINGS), ("more", "")]
    {
        assert_eq!(beside_a_dump(name, format!("{before}{pod}")).unwrap().pods.len(), 2, "{name} {before}");
    }
    assert_eq!(beside_a_dump("all.json.bak", pod).unwrap().pods.len(), 1);
}

#[test]
fn a_failure_of_the_collector_makes_the_dump_partial() {
    let forbidden = "Error from server (Forbidden): poddisruptionbudgets.policy is forbidden\n";
    let page = |next: &str| json!({"kind": "JobList", "metadata": {"continue": next}, "items": []}).to_string();
    for (name, content, is_partial) in [
        ("shop.json", forbidden, true),
        ("pods/shop.json", "Unable to connect to the server: EOF\n", true),
        ("pods/shop.json", "", true),
        ("pods-errors.json", r#"{"shop": "forbidden"}"#, true),
        ("page.json", &page("next"), true),
        ("pages.json", &(page("next") + &page("")), false),
        ("pods-errors.json", "[]", false),
        ("pods/shop.json", "No resources found in shop namespace.\n", false),
        ("routes.json", "error: the server doesn't have a resource type \"routes\"\n", false),
    ] {
        assert_eq!(beside_a_dump(name, content).unwrap().partial.is_some(), is_partial, "{name}: {content}");
    }
}

#[test]
fn masks_match_nothing() {
    for mask in ["***HIDDEN***", "REDACTED", "xxx.xxx.xxx.xxx", "0.0.0.0"] {
        let object = |kind: &str, name: &str, rest: &str| {
            format!("kind: {kind}\nmetadata:\n  name: {name}\n  uid: {mask}\n{rest}\n")
        };
        let node =
            |name| object("Node", name, &format!("status:\n  addresses:\n  - type: InternalIP\n    address: {mask}"));
        let member = |set: &str| {
            let owner = format!(
                "  ownerReferences:\n  - apiVersion: apps/v1\n    kind: StatefulSet\n    name: {set}\n    controller: true\n    uid: {mask}"
            );
            object("StatefulSet", set, "") + &object("Pod", &format!("{set}-0"), &owner)
        };
        let snapshot = read_bytes([node("a"), node("b"), member("db"), member("queue")].concat()).unwrap();
        assert!(snapshot.nodes.iter().all(|node| node.status.addresses.is_empty()), "{mask}");
        assert_eq!(snapshot.pods.iter().map(|pod| pod.uid()).unique().count(), 2);
        for pod in snapshot.pods.iter() {
            assert!(snapshot.direct_owner(pod).is_some() && snapshot.members(&snapshot.workload_of(pod)).len() == 1);
        }
    }
    assert!(error(read_bytes(NODE.replace("\"a\"", "\"***HIDDEN***\"") + POD)).contains("masked"));
}

#[test]
fn no_error_quotes_the_file_or_a_parser() {
    let fields = "spec: @|spec: {priority: @}|spec: {containers: @}|spec: {hostNetwork: @}|status: {startTime: @}|\
        status: {startTime: 2025-01-31T12:00:00Z@}|spec: {overhead: {cpu: @}}|spec: {priority: 7357735773577357}|\
        spec: {nodeSelector: [@]}|spec: {topologySpreadConstraints: [{labelSelector: {matchExpressions: [{operator: @}]}}]}";
    let mut texts = ["a: *@", "a: !!int @", "a: \"@\\q\"", "a: !@! b", "@: [", "a: b: @"].map(String::from).to_vec();
    for field in fields.split('|').map(|field| field.replace('@', "hunter2")) {
        let json = serde_yaml::from_str::<Value>(&field).unwrap().to_string();
        let json = &json[1..json.len() - 1];
        texts.extend([format!("kind: Pod\n{field}"), format!("{field}\nkind: Pod")]);
        texts.extend([format!(r#"{{"kind": "Pod", {json}}}"#), format!(r#"{{{json}, "kind": "Pod"}}"#)]);
    }
    for text in texts {
        let message = error(read_bytes(text.replace('@', "hunter2")));
        let forbidden = ["hunter2", "7357735", "Option", "struct", "i32", "Policy", "serde"];
        assert!(!forbidden.iter().any(|word| message.contains(word)), "{text}: {message}");
    }
}

#[test]
fn a_slip_of_the_hand_is_named_or_does_no_harm() {
    let other = |from: &str, to: &str| POD.replace("web", "db").replace(from, to);
    for slip in ["Shop", " shop ", "shop.", "ｓｈｏｐ"] {
        assert!(error(beside_a_dump("more.json", other("shop", slip))).contains("two namespaces"), "{slip}");
    }
    assert!(error(beside_a_dump("more.json", other("}}", r#"}, "spec": {"nodeName": "A"}}"#))).contains("two nodes"));
    assert!(error(beside_a_dump("more.json", other("Pod", "pod"))).contains("Pod is misspelt"));
    assert!(error(read_bytes("apiVersion: v1\nkind: Podlist\nitems: []")).contains("Pod is misspelt"));
    assert!(error(read_bytes("kind: Pod\nspec:\n  a: 1\n\tb: 2")).contains("tab"));
    assert!(error(read_bytes("apiVersion:\u{a0}v1\nkind: Pod")).contains("no-break space"));
    for harmless in [
        "kind: list\nitems: [{kind: Pod, metadata: {name: db}}]",
        "```yaml\nkind: Pod\nmetadata: {name: db}\n```",
        "# saved\rkind: Pod\rmetadata: {name: db}\r",
    ] {
        assert_eq!(beside_a_dump("more.yaml", harmless).unwrap().pods.len(), 2);
    }
    assert_eq!(serde_json::from_str::<crate::snapshot::Amount>("\"2\"").unwrap().rounded_up(10), 2);
}

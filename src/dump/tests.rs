use itertools::Itertools;
use serde_json::{Value, json};

use super::*;
use crate::snapshot::Kind;

const NODE: &str = r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}"#;
const POD: &str = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}}"#;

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
        if is_json_only { &["", "\n", &format!("\n{log}")] } else { &["\n--- # next\n", "\n...\n"] };
    let mut text = ["", "# dump\n---\n", "\n\n"][random.usize(..3)].to_owned();
    for document in &documents {
        let is_json = is_json_only || random.bool();
        text += &if is_json { shuffled(random, document) } else { serde_yaml::to_string(document).unwrap() };
        text += separators[random.usize(..separators.len())];
    }
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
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

    let endless = read_stream(&mut Collector::default(), io::repeat(b'#'), None);
    assert!(endless.unwrap_err().to_string().contains("limit of 32 MiB"));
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

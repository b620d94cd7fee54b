//! Nodes, volumes and pods that draw on every default filter, from few enough values to collide often.

use fastrand::Rng;
use lab::*;
use serde_json::Value;

use super::{one_in, pick};

pub const OTHER_NAMESPACE: &str = "bank";
pub const URGENT: &str = "urgent";
/// The same priority as [`URGENT`], without the right to preempt.
pub const PATIENT: &str = "patient";
const PRIORITY: i32 = 100;
const APPS: [&str; 3] = ["web", "db", "cache"];
const ZONES: [&str; 3] = ["z1", "z2", "z3"];
const GPU: &str = "example.com/gpu";
const DRIVER: &str = "disk.example.com";
const VOLUMES: usize = 6;
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// A resource that only this node has. Asking for it steers a pod there, and changes no other filter.
pub fn seat(node: &str) -> String {
    format!("example.com/{node}")
}

pub fn surroundings(random: &mut Rng, nodes: &[String]) -> Vec<Object> {
    let class =
        |name, policy| object(Kind::PriorityClass, name).with(json!({"value": PRIORITY, "preemptionPolicy": policy}));
    let mut objects = vec![
        namespace(OTHER_NAMESPACE).labelled("team", "red"),
        class(URGENT, "PreemptLowerPriority"),
        class(PATIENT, "Never"),
    ];
    for name in nodes {
        let driver = json!({"name": DRIVER, "nodeID": name, "allocatable": {"count": random.u8(1..4)}});
        objects.push(random_node(random, name));
        objects.push(object(Kind::CSINode, name).spec(json!({"drivers": [driver]})));
    }
    objects.extend((0..VOLUMES).flat_map(|index| random_volume(random, &format!("v{index}"), nodes)));
    objects
}

fn random_node(random: &mut Rng, name: &str) -> Object {
    let mut node = node(name)
        .capacity("cpu", pick(random, &["3500m", "4", "8", "12"]))
        .capacity("memory", pick(random, &["6G", "8Gi", "16Gi"]))
        .capacity("ephemeral-storage", "3Gi")
        .capacity("pods", pick(random, &["3", "6", "20", "20"]))
        .capacity(GPU, pick(random, &["0", "1", "2"]))
        .capacity(&seat(name), "99")
        .labelled("size", pick(random, &["1", "5", "10"]));
    if !one_in(random, 8) {
        node = node.labelled(ZONE, pick(random, &ZONES));
    }
    if random.bool() {
        node = node.labelled("disk", pick(random, &["ssd", "hdd"]));
    }
    if one_in(random, 4) {
        let effect = pick(random, &["NoSchedule", "NoSchedule", "PreferNoSchedule"]);
        node =
            node.spec(json!({"taints": [{"key": "team", "value": pick(random, &["red", "blue"]), "effect": effect}]}));
    }
    node
}

fn random_volume(random: &mut Rng, name: &str, nodes: &[String]) -> [Object; 2] {
    let [mut volume, claim] = bound_volume(name, json!({"csi": {"driver": DRIVER, "volumeHandle": name}}));
    let only = |key, value: &str| {
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}})
    };
    volume = match random.u8(..6) {
        0 => volume.spec(only(ZONE, pick(random, &ZONES))),
        1 => volume.spec(only(HOSTNAME, &pick(random, nodes))),
        2 => volume
            .labelled(pick(random, &[ZONE, "failure-domain.beta.kubernetes.io/zone"]), pick(random, &["z1", "z2__z3"])),
        _ => volume,
    };
    let mode = pick(random, &["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod"]);
    [volume, claim].map(|half| half.spec(json!({"accessModes": null})).spec(json!({"accessModes": [mode]})))
}

/// A pod bound to the node, as a template would write it.
pub fn random_pod(random: &mut Rng, name: &str, node: &str, nodes: &[String]) -> Object {
    let namespace = if one_in(random, 6) { OTHER_NAMESPACE } else { NAMESPACE };
    let mut pod = pod(&format!("{namespace}/{name}"), node)
        .pod_label("app", pick(random, &APPS))
        .pod_label("track", pick(random, &["old", "new"]))
        .container(json!({"resources": null}))
        .container(json!({"resources": resources(random)}));
    if one_in(random, 6) {
        let port = json!({"containerPort": 80, "hostPort": 80, "protocol": pick(random, &["TCP", "TCP", "UDP"])});
        let mut ports = [port];
        ports[0]["hostIP"] = pick(random, &["", "0.0.0.0", "192.0.2.1", "192.0.2.2"]).into();
        pod = pod.container(json!({"ports": ports}));
    } else if one_in(random, 15) {
        pod = pod.pod_spec(json!({"hostNetwork": true})).container(json!({"ports": [{"containerPort": 80}]}));
    }
    for _ in 0..2 {
        let claim = format!("v{}", random.usize(..VOLUMES));
        if namespace == NAMESPACE && one_in(random, 6) && !pod.to_string().contains(&format!("/mnt/{claim}")) {
            pod = pod.claiming(&claim);
        }
    }
    let app = pod.app().to_owned();
    let features = [
        (4, json!({"initContainers": [init_container(random, "first"), init_container(random, "second")]})),
        (12, json!({"resources": {"requests": {"cpu": pick(random, &["3", "3500m"])}}})),
        (20, json!({"volumes": [{"name": "san", "iscsi": iscsi(random)}]})),
        (8, json!({"nodeSelector": {"disk": pick(random, &["ssd", "hdd"])}})),
        (
            5,
            json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": some(random, |r| node_term(r, nodes))}}}}),
        ),
        (3, json!({"tolerations": [toleration(random)]})),
        (6, json!({"affinity": {"podAffinity": {REQUIRED: some(random, |random| pod_term(random, &app))}}})),
        (5, json!({"affinity": {"podAntiAffinity": {REQUIRED: some(random, |random| pod_term(random, &app))}}})),
        (3, json!({"topologySpreadConstraints": [spread(random, ZONE, &app)]})),
        (5, json!({"topologySpreadConstraints": [spread(random, HOSTNAME, &app)]})),
        (5, json!({"priorityClassName": URGENT, "priority": PRIORITY})),
    ];
    features
        .into_iter()
        .fold(pod, |pod, (odds, fields)| if one_in(random, odds) { pod.pod_spec(without_nulls(fields)) } else { pod })
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => {
            map.into_iter().filter(|(_, v)| !v.is_null()).map(|(k, v)| (k, without_nulls(v))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        scalar => scalar,
    }
}

fn some(random: &mut Rng, make: impl Fn(&mut Rng) -> Value) -> Vec<Value> {
    (0..pick(random, &[1, 1, 1, 2])).map(|_| make(random)).collect()
}

fn resources(random: &mut Rng) -> Value {
    let mut amounts = json!({
        "cpu": pick(random, &["0", "100m", "0.25", "500m", "1", "1e0"]),
        "memory": pick(random, &["0", "100M", "512Mi", "1Gi", "1.5Gi", "2147483649"]),
    });
    if one_in(random, 8) {
        amounts["ephemeral-storage"] = "2Gi".into();
    }
    let mut resources = json!({pick(random, &["requests", "requests", "limits"]): amounts});
    if one_in(random, 12) {
        resources["limits"][GPU] = "1".into();
    }
    resources
}

fn init_container(random: &mut Rng, name: &str) -> Value {
    let policy = random.bool().then_some("Always");
    json!({"name": name, "image": "idle", "resources": resources(random), "restartPolicy": policy})
}

fn iscsi(random: &mut Rng) -> Value {
    json!({"targetPortal": "192.0.2.9", "iqn": "iqn.2001-04.com.example:disk", "lun": 0, "readOnly": random.bool()})
}

fn toleration(random: &mut Rng) -> Value {
    let options = [
        json!({"key": "team", "value": "red"}),
        json!({"key": "team", "operator": "Exists"}),
        json!({"key": "team", "operator": "Exists", "effect": "NoExecute"}),
        json!({"operator": "Exists"}),
    ];
    pick(random, &options)
}

fn node_term(random: &mut Rng, nodes: &[String]) -> Value {
    let rule = |key, operator, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
    if one_in(random, 6) {
        return json!({"matchFields": [rule("metadata.name", pick(random, &["In", "NotIn"]), &[&pick(random, nodes)])]});
    }
    let rules = [
        rule(ZONE, "In", &ZONES[..2]),
        rule(ZONE, "NotIn", &ZONES[..1]),
        rule("disk", "Exists", &[]),
        rule("disk", "DoesNotExist", &[]),
        rule("size", "Gt", &["1"]),
        rule("size", "Lt", &["10"]),
    ];
    json!({"matchExpressions": some(random, |random| pick(random, &rules))})
}

fn selector(random: &mut Rng, own_app: &str) -> Value {
    match random.u8(..16) {
        0 => json!({}),
        1 => Value::Null,
        2 => json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [own_app]}]}),
        3 => json!({"matchExpressions": [{"key": "app", "operator": "In", "values": &APPS[1..]}]}),
        4..8 => json!({"matchLabels": {"app": pick(random, &APPS)}}),
        _ => json!({"matchLabels": {"app": own_app}}),
    }
}

fn pod_term(random: &mut Rng, own_app: &str) -> Value {
    let key = pick(random, &[HOSTNAME, HOSTNAME, ZONE]);
    let mut term = json!({"topologyKey": key, "labelSelector": selector(random, own_app)});
    match random.u8(..10) {
        0 => term["namespaces"] = json!([OTHER_NAMESPACE]),
        1 => term["namespaceSelector"] = json!({}),
        2 => term["namespaceSelector"] = json!({"matchLabels": {"team": "red"}}),
        3 | 4 if term["labelSelector"].is_object() => {
            term[pick(random, &["matchLabelKeys", "mismatchLabelKeys"])] = json!(["track"]);
        }
        _ => {}
    }
    term
}

fn spread(random: &mut Rng, key: &str, own_app: &str) -> Value {
    let policies = [None, Some("Honor"), Some("Ignore")];
    let is_required = !one_in(random, 8);
    let selector = selector(random, own_app);
    json!({
        "topologyKey": key,
        "maxSkew": pick(random, &[1, 1, 1, 2]),
        "whenUnsatisfiable": if is_required { "DoNotSchedule" } else { "ScheduleAnyway" },
        "minDomains": (is_required && one_in(random, 4)).then(|| random.u8(2..5)),
        "matchLabelKeys": (selector.is_object() && one_in(random, 4)).then_some(["track"]),
        "labelSelector": selector,
        "nodeAffinityPolicy": pick(random, &policies),
        "nodeTaintsPolicy": pick(random, &policies),
    })
}

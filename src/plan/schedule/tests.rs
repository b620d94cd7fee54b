//! Examples, and seeded fleets whose rolls are played against an oracle that knows only arithmetic.

use fastrand::Rng;

use super::*;
use crate::fixtures::{Cluster, noon};
use crate::plan::{Code, Settings};
use crate::snapshot::Pod;

const DOWN: &str = "status: {conditions: [{type: Ready, status: 'False'}]}";
const CORDONED: &str = "spec: {unschedulable: true}";
const DRAINED: &str = r#"spec: {unschedulable: true}, metadata: {annotations: {safe-drain/record: '{"version":1,"by":"ann","at":"2027-01-02T11:00:00Z","wasCordoned":false}'}}"#;

fn cpus(count: usize) -> String {
    format!("spec: {{containers: [{{name: main, resources: {{requests: {{cpu: {count}}}}}}}]}}")
}

fn labelled(key: &str, value: &str) -> String {
    format!("metadata: {{labels: {{{key}: '{value}'}}}}")
}

fn zoned(cluster: Cluster, zone: &str, names: &str) -> Cluster {
    names.chars().fold(cluster, |it, name| it.node(&name.to_string(), &labelled("topology.kubernetes.io/zone", zone)))
}

/// One pod of the app on a node, and only on these nodes.
fn confined(app: &str, nodes: &str) -> String {
    let (key, required) = ("kubernetes.io/hostname", "requiredDuringSchedulingIgnoredDuringExecution");
    let nodes = nodes.chars().map(|name| format!("'{name}'")).join(",");
    format!(
        "spec: {{affinity: {{podAntiAffinity: {{{required}: [{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}}}]}},
        nodeAffinity: {{{required}: {{nodeSelectorTerms: [{{matchExpressions: [{{key: {key}, operator: In, values: [{nodes}]}}]}}]}}}}}}}}"
    )
}

fn names(letters: &str) -> Vec<Str> {
    letters.chars().map(|letter| letter.to_string().into()).collect()
}

fn with_inputs<T>(cluster: &Cluster, work: impl FnOnce(Inputs<'_>) -> T) -> T {
    let settings = Settings { node_returns: true, ..Settings::default() };
    work(Inputs { snapshot: &cluster.0, settings: &settings, access: None, now: noon() })
}

fn schedule(cluster: &Cluster, targets: &str, limit: &str) -> Schedule {
    let targets = names(targets);
    with_inputs(cluster, |inputs| plan(inputs, &targets, &limit.parse().unwrap(), targets.len())).schedule.unwrap()
}

fn steps(schedule: &Schedule) -> String {
    schedule.steps.iter().map(|step| step.concat()).join(" ")
}

fn admit(schedule: &Schedule, cluster: &Cluster, to_come: &str, out: &str, draining: &str) -> Admission {
    let (to_come, out, draining) = (&names(to_come), &names(out), &names(draining));
    with_inputs(cluster, |inputs| {
        schedule.admit(
            inputs,
            &Window { to_come, out, draining, finished: &[], done: 1, sizes: &HashMap::new(), unreplaced: &[] },
        )
    })
}

#[test]
fn a_number_is_kept_to_one_zone() {
    let cluster = zoned(zoned(Cluster::of(""), "east", "ace"), "west", "bd");
    let planned = schedule(&cluster, "abcde", "2");
    assert_eq!((steps(&planned).as_str(), &planned.bound), ("ac e bd", &Bound::Limit(2)));
    assert_eq!(admit(&planned, &cluster, "bd", "e", "").bound, Bound::Zone);
}

#[test]
fn nodes_that_share_a_pdb_go_together_where_their_pods_can_move() {
    let cluster = Cluster::of("abcde").deployment("web", "abc", "").pdb("web", "maxUnavailable: 1");
    assert_eq!(steps(&schedule(&cluster, "abc", "3")), "abc");
}

#[test]
fn nodes_whose_pods_wait_for_them_take_turns() {
    let cluster = || {
        Cluster::of("abcde").workload(
            "StatefulSet",
            "db",
            "abe",
            "podManagementPolicy: Parallel",
            &confined("db", "abe"),
        )
    };
    assert_eq!(steps(&schedule(&cluster().pdb("db", "maxUnavailable: 1"), "abcd", "2")), "ac bd");
    assert_eq!(steps(&schedule(&cluster(), "abcd", "2")), "ac bd");
}

#[test]
fn a_pod_that_waits_anyway_narrows_the_roll_only_by_its_pdb_or_pace() {
    let cluster = || Cluster::of("abcd").deployment("edge", "abcd", &confined("edge", "abcd"));
    assert_eq!(steps(&schedule(&cluster().pdb("edge", "maxUnavailable: 2"), "abcd", "3")), "ab cd");
    assert_eq!(steps(&schedule(&cluster(), "abcd", "3")), "a b c d");
}

#[test]
fn it_goes_narrower_rather_than_strand_a_pod() {
    let planned = schedule(&Cluster::of("abcd").deployment("web", "aabbccdd", &cpus(1)), "abcd", "4");
    assert_eq!((steps(&planned).as_str(), planned.utilisation), ("ab cd", Some(1.0)));
    std::assert_matches!(planned.bound, Bound::Capacity(Some(_)));
}

#[test]
fn auto_proves_the_command_and_keeps_a_node_in_reserve() {
    let planned = schedule(&Cluster::of("abcdef").deployment("web", "aabbccddeeff", &cpus(1)), "abcdef", "auto");
    assert_eq!((steps(&planned).as_str(), planned.bound), ("a bc de f", Bound::Reserve));
}

#[test]
fn auto_mixes_zones_unless_a_pod_waits() {
    let cluster = || zoned(zoned(Cluster::of("xyz"), "east", "ab"), "west", "cd");
    assert_eq!(steps(&schedule(&cluster(), "abcd", "auto")), "a cbd");
    assert_eq!(
        steps(&schedule(&cluster().deployment("edge", "bx", &confined("edge", "bx")), "abcd", "auto")),
        "a cd b"
    );
}

#[test]
fn auto_keeps_nodes_that_share_a_workload_apart() {
    let cluster = Cluster::of("abcdwxyz").deployment("web", "ab", "").deployment("api", "cd", "");
    assert_eq!(steps(&schedule(&cluster, "abcd", "auto")), "a cbd");
}

#[test]
fn auto_takes_constrained_nodes_once_others_are_back_and_keeps_the_rest_to_fill_gaps() {
    let cluster = Cluster::of("abcdef").deployment("web", "aabbccddeeff", &cpus(1)).deployment(
        "db",
        "a",
        &confined("db", "abcdef"),
    );
    assert_eq!(steps(&schedule(&cluster, "abcdef", "auto")), "b cd ae f");
}

#[test]
fn auto_passes_over_a_node_whose_constrained_pod_would_wait_for_a_sibling() {
    let cluster = Cluster::of("abcdexyz").deployment("db", "ab", &confined("db", "abxyz"));
    let mut planned = schedule(&cluster, "abc", "auto");
    planned.targets.get_mut("c").unwrap().position = usize::MAX;
    assert_eq!(admit(&planned, &cluster, "bc", "a", "a").nodes, ["c", "b"]);
}

#[test]
fn a_lasting_blocker_on_the_next_node_is_not_put_off() {
    let planned = schedule(&Cluster::of("abc"), "abc", "2");
    let admission = admit(&planned, &Cluster::of("abc").bare("stray", 'a', ""), "abc", "", "");
    assert!(admission.nodes == ["a"] && admission.plan.is_blocked());
}

#[test]
fn control_plane_nodes_go_one_at_a_time_and_a_lone_one_alone() {
    let role = labelled("node-role.kubernetes.io/control-plane", "");
    let with = |servers: &str| servers.chars().fold(Cluster::of("abcde"), |it, name| it.node(&name.to_string(), &role));
    assert_eq!(steps(&schedule(&with("abc"), "abcd", "4")), "ad b c");
    assert_eq!(steps(&schedule(&with("a"), "abcd", "4")), "a bcd");
}

#[test]
fn a_target_that_is_down_counts_and_goes_first() {
    let cluster = Cluster::of("abc").node("d", DOWN);
    let planned = schedule(&cluster, "abcd", "2");
    assert_eq!(steps(&planned), "da bc");
    assert_eq!(admit(&planned, &cluster, "bcd", "a", "").nodes, ["d"]);
    assert_eq!(admit(&planned, &cluster, "bc", "a", "").bound, Bound::Crowded(names("d")));
}

#[test]
fn another_runs_node_counts_but_never_holds_up_one_that_is_drained_already() {
    let cluster = Cluster::of("b").node("a", DRAINED).node("x", DRAINED);
    let planned = schedule(&cluster, "ab", "1");
    assert_eq!(admit(&planned, &cluster, "ab", "", "").nodes, ["a"]);
    let waiting = admit(&planned, &Cluster::of("ab").node("x", DRAINED), "b", "", "");
    assert_eq!((waiting.nodes, waiting.bound), (vec![], Bound::Crowded(names("x"))));
}

#[test]
fn a_pending_pod_keeps_its_only_place() {
    let planned = schedule(&Cluster::of("abc"), "abc", "2");
    let mut cluster = Cluster::of("bc").node("a", DRAINED).deployment("db", "B", &confined("db", "b"));
    let pending = Pod::clone(cluster.0.pods.get("shop", "db-0").unwrap());
    cluster.0.pods.insert(moved(&pending, ""));
    assert_eq!(admit(&planned, &cluster, "bc", "a", "").nodes, ["c"]);
}

#[test]
fn a_pod_that_is_gone_keeps_its_only_place_until_its_replacement_exists() {
    let planned = schedule(&Cluster::of("abc"), "abc", "2");
    let mut cluster = Cluster::of("bc").node("a", DRAINED).deployment("db", "a", &confined("db", "ab"));
    let gone = cluster.0.pods.get("shop", "db-0").unwrap().clone();
    cluster.0.pods.forget(&gone.key());
    let admitted = |unreplaced: &[Arc<Pod>]| {
        let (to_come, out, sizes) = (&names("bc"), &names("a"), &HashMap::new());
        let window = Window { to_come, out, draining: out, finished: &[], done: 1, sizes, unreplaced };
        with_inputs(&cluster, |inputs| planned.admit(inputs, &window)).nodes
    };
    assert_eq!(admitted(&[]), ["b"]);
    assert_eq!(admitted(&[gone]), ["c"]);
}

#[test]
fn with_nothing_out_it_says_what_stands_against_the_next_node() {
    let planned = schedule(&Cluster::of("ab"), "a", "1");
    let caveat = |cluster: Cluster| admit(&planned, &cluster, "a", "", "").caveat;
    assert_eq!(caveat(Cluster::of("ab").deployment("web", "ab", "")), None);
    assert!(caveat(Cluster::of("ab").bare("stray", 'a', "")).unwrap().text.starts_with("shop/stray on a"));
    let tight = caveat(Cluster::of("ab").deployment("web", "ab", &cpus(3)).deployment("other", "aB", "")).unwrap();
    assert!(tight.workloads.iter().any(|id| id.name == "web"));
}

#[test]
fn a_workload_that_must_move_at_once_is_no_reason_to_wait() {
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: pair}}}";
    let together =
        format!("spec: {{affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}}}");
    let planned = schedule(&Cluster::of("ab"), "a", "1");
    let admission = admit(&planned, &Cluster::of("ab").deployment("pair", "aa", &together), "a", "", "");
    assert!(admission.plan.findings.iter().any(|finding| finding.code == Code::Outage));
    assert_eq!(admission.caveat, None);
}

fn moved(pod: &Pod, node: &str) -> Pod {
    let mut pod = pod.clone();
    pod.spec.node_name = node.into();
    pod
}

/// Nodes of 4 CPUs in up to three zones, with pods of one CPU each.
struct Fleet {
    cluster: Cluster,
    letters: String,
    limit: String,
    /// The nodes of a workload that can run nowhere else, and how many of its pods may be down.
    confined: (String, usize),
}

impl Fleet {
    fn random(rng: &mut Rng) -> Self {
        let letters: String = ('a'..='z').take(rng.usize(3..=9)).collect();
        let zones = rng.usize(1..=3);
        let in_zone = |it, name: char| zoned(it, &format!("z{}", name as usize % zones), &name.to_string());
        let mut cluster = letters.chars().fold(Cluster::of(""), in_zone);
        let fullest = rng.usize(1..=4);
        let mut places = letters.chars().flat_map(|name| vec![name; rng.usize(0..=fullest)]).collect_vec();
        rng.shuffle(&mut places);
        for (index, nodes) in places.chunks(rng.usize(2..=5)).enumerate() {
            let name = format!("app{index}");
            cluster = cluster.deployment(&name, &String::from_iter(nodes), &cpus(1));
            if rng.bool() && nodes.len() > 1 {
                cluster = cluster.pdb(&name, "maxUnavailable: 1");
            }
        }
        let (hosts, allowed) = (letters.chars().filter(|_| rng.u8(..3) == 0).collect::<String>(), rng.usize(1..=2));
        if hosts.len() > allowed {
            cluster = cluster
                .deployment("db", &hosts, &confined("db", &hosts))
                .pdb("db", &format!("maxUnavailable: {allowed}"));
        }
        let limit = rng.choice(["1", "2", "3", "50%", "100%", "auto", "auto"]).unwrap().to_owned();
        Self { cluster, letters, limit, confined: (if hosts.len() > allowed { hosts } else { String::new() }, allowed) }
    }

    fn apps_on(&self, node: &str) -> Vec<Pod> {
        self.cluster
            .0
            .pods
            .on_node(node)
            .filter(|pod| !pod.metadata.name.starts_with("db"))
            .map(|pod| Pod::clone(pod))
            .collect()
    }

    /// The rule that these nodes would break by being out together.
    fn objection(&self, schedule: &Schedule, out: &[Str]) -> Option<&'static str> {
        let pods: usize = names(&self.letters).iter().map(|node| self.apps_on(node).len()).sum();
        let zones: BTreeSet<_> = out.iter().map(|name| self.cluster.0.nodes.named(name).unwrap().zone()).collect();
        let waiting = out.iter().filter(|name| self.confined.0.contains(name.as_str())).count();
        let (is_auto, left) = (self.limit == "auto", self.letters.len() - out.len());
        let rules = [
            ("the limit", schedule.limit.is_some_and(|limit| out.len() > limit)),
            ("capacity", pods > 4 * left.saturating_sub(is_auto.into()) || (is_auto && left == 0)),
            ("the PDB", waiting > self.confined.1),
            ("one zone", zones.len() > 1 && (!is_auto || waiting > 0)),
        ];
        rules.into_iter().find(|(_, is_broken)| *is_broken && out.len() > 1).map(|(rule, _)| rule)
    }

    fn has_a_spare_node(&self) -> bool {
        names(&self.letters).iter().map(|node| self.apps_on(node).len()).sum::<usize>() <= 4 * (self.letters.len() - 1)
    }

    fn set_state(&mut self, name: &Str, patch: &str) {
        let zone = self.cluster.0.nodes.named(name).unwrap().zone().unwrap().to_owned();
        let mut node = Node::clone(Cluster::of("").node(name, patch).0.nodes.named(name).unwrap());
        node.metadata.labels = zoned(Cluster::of(""), &zone, name).0.nodes.named(name).unwrap().metadata.labels.clone();
        self.cluster.0.nodes.insert(node);
    }

    /// Moves its pods to any nodes that take them.
    fn drain(&mut self, name: &Str, out: &[Str], rng: &mut Rng) {
        for pod in self.apps_on(name) {
            let open =
                names(&self.letters).into_iter().filter(|node| !out.contains(node) && self.apps_on(node).len() < 4);
            let destination = rng.choice(open.collect_vec()).expect("a node for each pod");
            self.cluster.0.pods.insert(moved(&pod, &destination));
        }
        self.set_state(name, DRAINED);
    }
}

#[test]
fn a_plan_takes_each_node_once_and_is_as_wide_as_the_rules_allow() {
    (0..1500).into_par_iter().for_each(|seed| {
        let fleet = Fleet::random(&mut Rng::with_seed(seed));
        let planned = schedule(&fleet.cluster, &fleet.letters, &fleet.limit);
        assert_eq!(planned.steps.concat().into_iter().sorted().collect_vec(), names(&fleet.letters), "seed {seed}");
        assert!(fleet.limit != "auto" || planned.steps[0].len() == 1, "seed {seed}");
        for (at, step) in planned.steps.iter().enumerate().filter(|_| fleet.has_a_spare_node()) {
            assert_eq!(fleet.objection(&planned, step), None, "seed {seed}: {}", steps(&planned));
            for later in planned.steps[at + 1..].iter().flatten().filter(|_| at > 0 || fleet.limit != "auto") {
                let wider = [&step[..], std::slice::from_ref(later)].concat();
                assert!(
                    fleet.objection(&planned, &wider).is_some(),
                    "seed {seed}: {later} could go sooner: {}",
                    steps(&planned)
                );
            }
        }
    });
}

#[test]
fn a_sliding_window_breaks_no_rule_and_always_ends() {
    (0..500).into_par_iter().for_each(|seed| {
        let rng = &mut Rng::with_seed(seed);
        let mut fleet = Fleet::random(rng);
        let planned = schedule(&fleet.cluster, &fleet.letters, &fleet.limit);
        let (mut to_come, mut out, mut draining, mut done) = (names(&fleet.letters), vec![], vec![], 0);
        while done < fleet.letters.len() && fleet.has_a_spare_node() {
            let window = Window {
                to_come: &to_come,
                out: &out,
                draining: &draining,
                finished: &[],
                done,
                sizes: &HashMap::new(),
                unreplaced: &[],
            };
            let admission = with_inputs(&fleet.cluster, |inputs| planned.admit(inputs, &window));
            assert!(admission.nodes.is_empty() || !admission.plan.is_blocked(), "seed {seed}");
            for name in admission.nodes {
                fleet.set_state(&name, if rng.bool() { CORDONED } else { DRAINED });
                to_come.retain(|other| *other != name);
                draining.push(name.clone());
                out.push(name);
            }
            assert_eq!(fleet.objection(&planned, &out), None, "seed {seed}: {out:?}");
            assert!(done > 0 || fleet.limit != "auto" || out.len() == 1, "seed {seed}");
            let name = rng.choice(&out).unwrap_or_else(|| panic!("seed {seed}: stuck: {}", admission.bound)).clone();
            if draining.contains(&name) {
                fleet.drain(&name, &out, rng);
                draining.retain(|other| *other != name);
            } else {
                fleet.set_state(&name, "");
                out.retain(|other| *other != name);
                done += 1;
            }
        }
    });
}

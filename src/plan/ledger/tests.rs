//! The ledger's answers for node `a`, round by round.

use itertools::Itertools;

use super::*;
use crate::fixtures::{Cluster, noon};
use crate::plan::{Census, Planner, Settings};
use crate::snapshot::LEAVING_REASON;

fn settings() -> Settings {
    Settings { traffic_delay: std::time::Duration::from_secs(2), ..Settings::default() }
}

/// The ledger is opened on `now`, with the plan that was made for `before`.
fn with_ledger<T>(before: &Cluster, now: &Cluster, test: impl FnOnce(&mut Ledger<'_>) -> T) -> T {
    let settings = settings();
    let inputs = |snapshot| Inputs { snapshot, settings: &settings, access: None, now: noon() };
    let mut plan = Planner::new(inputs(&before.0)).plan(&["a".into()]);
    let mut phases = Vec::new();
    for entry in &mut plan.pods {
        let current = now.0.pods.current(&entry.pod);
        let gone = Progress { phase: Phase::Gone, hold: None, is_placed: false };
        phases.push(current.map_or(gone, |pod| Progress::of(pod)));
        entry.pod = current.unwrap_or(&entry.pod).clone();
    }
    test(&mut Ledger::open(&Census::new(inputs(&now.0)), &plan.workloads, plan.pods.iter().zip(phases), true))
}

/// Asks about each pod and takes each move that is offered. The answers are in order of name.
fn round(ledger: &mut Ledger<'_>) -> String {
    let mut answers = Vec::new();
    for pod in ledger.queue() {
        let next = ledger.next(pod);
        let name = |reason: &Reason| format!("{reason:?}").split('(').next().unwrap().to_owned();
        answers.push(match &next {
            Next::Go(step) => (pod, format!("{step:?}")),
            Next::Wait(reason) => (pod, format!("wait:{}", name(reason))),
            Next::Never(reason) => (pod, format!("never:{}", name(reason))),
        });
        ledger.apply(if let Next::Go(step) = next { Event::Began(pod, step) } else { Event::Stayed(pod) });
    }
    ledger.apply(Event::Settled);
    answers.into_iter().sorted().map(|(_, answer)| answer).join(" ")
}

fn rounds<const N: usize>(cluster: &Cluster) -> [String; N] {
    with_ledger(cluster, cluster, |ledger| std::array::from_fn(|_| round(ledger)))
}

fn web(nodes: &str) -> Cluster {
    Cluster::of("abc").deployment("web", nodes, "")
}

fn db(nodes: &str) -> Cluster {
    Cluster::of("abc").workload("StatefulSet", "db", nodes, "podManagementPolicy: Parallel", "")
}

impl Cluster {
    fn behind_a_service(self) -> Self {
        self.add(|s| &mut s.services, "web", "spec: {selector: {app: web}}")
    }

    fn with_ready(mut self, name: &str, condition: &str) -> Self {
        let mut pod = (**self.0.pods.get("shop", name).unwrap()).clone();
        pod.status = crate::fixtures::object(
            Default::default(),
            &format!("phase: Running, conditions: [{{type: Ready, {condition}}}]"),
        );
        self.0.pods.insert(pod);
        self
    }

    fn marked(self, name: &str) -> Self {
        self.with_ready(name, &format!("status: 'False', reason: {LEAVING_REASON}"))
    }

    fn without(mut self, name: &str) -> Self {
        self.0.pods.forget(&crate::snapshot::Key::new("shop", name));
        self
    }
}

#[test]
fn without_a_pdb_one_pod_goes_at_a_time() {
    assert_eq!(rounds(&web("aab")), ["Evict wait:Pace", "Evict", ""]);
}

#[test]
fn a_pdb_sets_the_pace_but_a_stateful_set_keeps_its_majority() {
    assert_eq!(rounds(&web("aaab").pdb("web", "maxUnavailable: 2")), ["Evict Evict wait:Pdb", "Evict"]);
    assert_eq!(rounds(&db("aab").pdb("db", "maxUnavailable: 2")), ["wait:Pace Evict", "Evict"]);
}

#[test]
fn the_last_pod_waits_for_a_replacement_that_is_on_its_way() {
    assert_eq!(rounds(&web("aa").pdb("web", "maxUnavailable: 100%")), ["Evict wait:LastReady", "Evict"]);
}

#[test]
fn an_only_pod_is_surged_and_goes_once_it_has_been_replaced() {
    assert_eq!(rounds(&web("a")), ["Surge", "Evict", ""]);
}

#[test]
fn an_evicted_pod_is_down_although_its_controller_has_created_no_successor() {
    assert_eq!(with_ledger(&web("aab"), &web("aab").without("web-0"), round), "wait:Stopping wait:Pace");
}

#[test]
fn a_pod_counts_only_after_min_ready_seconds() {
    let since = |time: &str| {
        let ready = |time| format!("status: 'True', lastTransitionTime: '2027-01-02T{time}Z'");
        let cluster = Cluster::of("ab").workload("Deployment", "web", "ab", "minReadySeconds: 30", "");
        rounds::<1>(&cluster.with_ready("web-0", &ready("11:00:00")).with_ready("web-1", &ready(time))).concat()
    };
    // The stored time can be up to a second early.
    assert_eq!(["11:59:45", "11:59:30", "11:59:29"].map(since), ["wait:LastReady", "wait:LastReady", "Evict"]);
}

#[test]
fn an_unready_pod_is_free_to_go_and_counts_against_the_others() {
    assert_eq!(rounds::<1>(&db("Aabb")), ["Evict never:Pace"]);
}

#[test]
fn an_outage_that_the_plan_did_not_show_is_not_caused() {
    assert_eq!(with_ledger(&db("ab"), &db("a"), round), "never:Outage");
    assert_eq!(rounds(&db("a")), ["Evict"]);
}

#[test]
fn a_later_stage_waits_until_the_earlier_one_has_stopped() {
    let cluster = web("ab").deployment("dns", "ab", "spec: {priority: 2000000000}");
    assert_eq!(rounds(&cluster), ["wait:EarlierStage Evict", "Evict"]);
}

#[test]
fn a_pod_leaves_its_services_first_and_is_down_from_then_on() {
    assert_eq!(rounds::<1>(&web("aab").behind_a_service()), ["LeaveServices wait:Pace"]);
    let marked = web("aab").behind_a_service().marked("web-0");
    assert_eq!(with_ledger(&web("aab").behind_a_service(), &marked, round), "Evict wait:Pace");
}

#[test]
fn a_last_ready_pod_is_never_marked() {
    let recreated = Cluster::of("ab").workload("Deployment", "web", "a", "strategy: {type: Recreate}", "");
    assert_eq!(rounds(&recreated.behind_a_service()), ["Evict"]);
    assert_eq!(rounds(&web("a").behind_a_service()), ["Surge", "LeaveServices"]);
}

#[test]
fn a_pod_that_its_pdb_holds_is_never_marked() {
    let cluster = web("ab").behind_a_service().pdb("web", "maxUnavailable: 0, unhealthyPodEvictionPolicy: AlwaysAllow");
    assert_eq!(rounds(&cluster), ["Evict"], "it may only try, and leave the answer to the server");
}

/// The server lets an unready pod go free only where the PDB desires some, and otherwise wants a disruption for it.
#[test]
fn a_pod_is_not_marked_where_the_mark_would_make_its_pdb_refuse_it() {
    let mut cluster = web("ab").behind_a_service();
    let mut pod = (**cluster.0.pods.get("shop", "web-0").unwrap()).clone();
    pod.metadata.labels = pod.metadata.labels.iter().chain([("own", "pdb")]).collect();
    cluster.0.pods.insert(pod);
    let cluster = cluster.add(|s| &mut s.pdbs, "own", "spec: {selector: {matchLabels: {own: pdb}}, minAvailable: 0}");
    assert_eq!(rounds(&cluster), ["Evict"]);
}

#[test]
fn a_marked_pod_returns_when_a_sibling_fails_whatever_the_server_would_allow() {
    for policy in ["IfHealthyBudget", "AlwaysAllow"] {
        let cluster = |nodes| {
            web(nodes)
                .behind_a_service()
                .pdb("web", &format!("maxUnavailable: 1, unhealthyPodEvictionPolicy: {policy}"))
        };
        assert_eq!(with_ledger(&cluster("abc"), &cluster("abC").marked("web-0"), round), "ReturnToServices");
    }
}

#[test]
fn another_runs_mark_is_waited_out_and_not_taken_for_sickness() {
    let cluster = web("abc").pdb("web", "maxUnavailable: 1").marked("web-1");
    assert_eq!(rounds(&cluster), ["wait:Pdb", "Evict"]);
}

#[test]
fn a_pod_that_waits_only_for_the_server_keeps_its_only_destination() {
    let asking = |cpu| format!("spec: {{containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]}}");
    let nodes =
        Cluster::of("a").node("b", "status: {allocatable: {cpu: 2200m}}").node("c", "status: {allocatable: {cpu: 1}}");
    let cluster = nodes.workload("StatefulSet", "db", "a", "", &asking("2")).deployment("web", "a", &asking("500m"));
    with_ledger(&cluster, &cluster, |ledger| {
        let [db, web] = ledger.queue().try_into().unwrap();
        assert_eq!(ledger.next(db), Next::Go(Move::Evict));
        ledger.apply(Event::Stayed(db));
        std::assert_matches!(ledger.next(web), Next::Wait(Reason::Capacity(_)));
    });
}

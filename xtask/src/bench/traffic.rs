//! Requests that fail while `node-a` is drained, on real nodes.

use std::path::Path;

use anyhow::{Context, Result};
use lab::*;

use super::measure::Sample;

const APP: &str = "web";

#[derive(Clone, Copy, strum::Display)]
enum Shape {
    #[strum(to_string = "1 replica")]
    Single,
    #[strum(to_string = "2 replicas, both on the node")]
    Pair,
    #[strum(to_string = "2 of 4 replicas, PDB maxUnavailable 1")]
    UnderPdb,
    #[strum(to_string = "1 of a StatefulSet's 3")]
    Stateful,
}

const GRACEFUL: (&str, Server) = ("stops gracefully", Server::GRACEFUL);
const ABRUPT: (&str, Server) = ("dies at once", Server { on_sigterm: OnSigterm::Die, ..Server::GRACEFUL });
const PRE_STOP: (&str, Server) = ("5 s preStop", Server { pre_stop_seconds: Some(5), ..Server::GRACEFUL });
const SLOW: (&str, Server) = ("5 s preStop, 8 s start", Server { start_seconds: 8, ..PRE_STOP.1 });
const ROWS: [(Shape, (&str, Server)); 8] = [
    (Shape::Single, GRACEFUL),
    (Shape::Pair, GRACEFUL),
    (Shape::UnderPdb, GRACEFUL),
    (Shape::Stateful, GRACEFUL),
    (Shape::Single, ABRUPT),
    (Shape::UnderPdb, ABRUPT),
    (Shape::Pair, PRE_STOP),
    (Shape::Single, SLOW),
];

pub fn compare(plugin: &Path, runs: usize) -> Result<()> {
    println!("\n| kube-proxy | Workload | Server | kubectl drain | safe-drain |\n|---|---|---|---|---|");
    for mode in [ProxyMode::Iptables, ProxyMode::Nftables] {
        let lab = RealLab::or_skip(mode).context("this machine cannot have real nodes")?;
        for (shape, (behaviour, server)) in ROWS {
            let kubectl = cell(&lab, shape, server, &lab.kubectl("drain node-a"), runs)?;
            let ours = cell(&lab, shape, server, &lab.program(plugin).args("node-a --yes"), runs)?;
            println!("| {mode} | {shape} | {behaviour} | {kubectl} | {ours} |");
        }
    }
    Ok(())
}

/// The load goes on until the workload has recovered, so a longer drain meets more requests.
fn cell(lab: &RealLab, shape: Shape, server: Server, drain: &Invocation, runs: usize) -> Result<String> {
    let (mut failed, mut sent) = (0, 0);
    let median = Sample::median(runs, || {
        let objects = deploy(lab, shape, server);
        let load = lab.load(APP);
        let sample = Sample::of(drain)?;
        let traffic = load.finish();
        failed += traffic.failed();
        sent += traffic.sent();
        objects.iter().for_each(|object| lab.delete(object.kind(), APP));
        wait_until("the pods to go", || lab.list(Kind::Pod).is_empty());
        Ok(sample)
    })?;
    Ok(format!("{failed} of {sent} failed, {:.1} s", median.seconds))
}

fn deploy(lab: &RealLab, shape: Shape, server: Server) -> Vec<Object> {
    let (workload, replicas) = match shape {
        Shape::Single => (deployment(APP, 1), 1),
        Shape::Pair => (deployment(APP, 2), 2),
        Shape::UnderPdb => (deployment(APP, 2), 4),
        Shape::Stateful => (stateful_set(APP, 1), 3),
    };
    let kind = workload.kind();
    let mut objects = vec![workload.serving(server), http_service(APP)];
    objects.extend(matches!(shape, Shape::UnderPdb).then(|| pdb(APP).max_unavailable(1)));
    lab.add_on(&["node-a"], objects.clone());
    lab.placing_on(&["node-b", "node-c"], || lab.patch(kind, APP, json!({"spec": {"replicas": replicas}})));
    objects
}

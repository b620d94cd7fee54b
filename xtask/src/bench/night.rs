//! An upgrade night: three zones, half full, with databases that must stay in their zone. A reboot takes 12 to 36 s.

use std::collections::HashMap;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use lab::*;

const REBOOT: &str = r#"sleep "$(cat "$NODE_NAME")""#;
const REBOOT_SECONDS: [u8; 6] = [12, 14, 16, 20, 24, 36];
const LOOK_EVERY: Duration = Duration::from_millis(250);
const LONGEST_NIGHT: Duration = Duration::from_secs(3600);

struct Night {
    time: Duration,
    dark_workloads: usize,
    /// The longest that a pod had no node.
    longest_pending: Duration,
}

pub fn compare(plugin: &Path, nodes: usize, runs: usize) -> Result<()> {
    for seed in 1..=runs as u64 {
        let kubectl = play(nodes, seed, in_batches)?;
        let flags = "--yes -l pool=workers --max-unavailable auto -- sh -c";
        let ours = play(nodes, seed, |lab, _| lab.program(plugin).args(flags).arg(REBOOT))?;
        for (label, Night { time, dark_workloads, longest_pending }) in [("kubectl", &kubectl), ("safe-drain", &ours)] {
            println!(
                "  cluster {seed}, {label:<10} {time:>6.0?}, {dark_workloads} workloads dark, Pending for at most {longest_pending:.1?}"
            );
        }
        println!("  cluster {seed}, {:.1}x", kubectl.time.div_duration_f64(ours.time));
    }
    Ok(())
}

/// A fifth of the nodes at a time, as Kubespray does by default.
fn in_batches(lab: &Lab, names: &[String]) -> Invocation {
    let one = format!("kubectl drain $NODE_NAME && {REBOOT} && kubectl uncordon $NODE_NAME");
    let start = |name: &String| format!("(NODE_NAME={name}; {one}) & jobs=\"$jobs $!\"\n");
    let batch = |names: &[String]| {
        format!("jobs=\n{}for job in $jobs; do wait $job; done\n", String::from_iter(names.iter().map(start)))
    };
    lab.program("sh").arg("-ec").arg(String::from_iter(names.chunks(names.len().div_ceil(5)).map(batch)))
}

fn play(nodes: usize, seed: u64, roll: impl Fn(&Lab, &[String]) -> Invocation) -> Result<Night> {
    let lab = Lab::start()?;
    let names = fill(&lab, nodes, &mut Rng::with_seed(seed));
    let (started, mut run) = (Instant::now(), roll(&lab, &names).start());
    let (mut pending_since, mut longest_pending) = (HashMap::new(), Duration::ZERO);
    while run.is_running() && started.elapsed() < LONGEST_NIGHT {
        for pod in lab.pods_on("") {
            let since = pending_since.entry(pod.uid().to_owned()).or_insert_with(Instant::now);
            longest_pending = longest_pending.max(since.elapsed() + LOOK_EVERY);
        }
        sleep(LOOK_EVERY);
    }
    let outcome = run.kill();
    ensure!(outcome.is(Exit::Done), "the roll failed: {outcome}");
    wait_until("recovery", || lab.kubelets().seen_so_far().has_recovered());
    Ok(Night { time: started.elapsed(), dark_workloads: lab.history().outages().len(), longest_pending })
}

fn fill(lab: &Lab, nodes: usize, rng: &mut Rng) -> Vec<String> {
    let names: Vec<_> = (0..nodes).map(|index| format!("node-{index:02}")).collect();
    lab.add(names.iter().enumerate().map(|(index, name)| {
        lab.write(name, REBOOT_SECONDS[rng.usize(..REBOOT_SECONDS.len())].to_string());
        node(name).capacity("cpu", "8").labelled("pool", "workers").labelled(ZONE, &format!("z{}", index % 3))
    }));
    let sized = |workload: Object, cpu| workload.requesting("cpu", cpu).starts_in(2.0).stops_in(1.0);
    lab.add((0..nodes / 8).map(|index| format!("db{index}")).flat_map(|name| {
        let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": name}}});
        let apart =
            json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
        [sized(stateful_set(&name, 3), "2").pod_spec(apart), pdb(&name).max_unavailable(1)]
    }));
    let apps = (0..nodes * 5 / 4).flat_map(|index| {
        let name = format!("app{index}");
        let guard = (index % 2 == 0).then(|| pdb(&name).max_unavailable(1));
        guard.into_iter().chain([sized(deployment(&name, rng.usize(3..=6)), "600m")])
    });
    lab.add(apps.chain((0..nodes / 4).map(|index| sized(deployment(&format!("single{index}"), 1), "500m"))));
    names
}

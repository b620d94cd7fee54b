//! A small shop's cluster with each kind of blocker, and a drain of one of its nodes.

use std::io::{IsTerminal, stdin, stdout};

use anyhow::{Result, ensure};
use lab::*;
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;

const TARGET: &str = "worker-1";
const TARGET_ADDRESS: &str = "198.51.100.11";
/// The answers that a careful operator would give at the prompts.
const UNATTENDED: &str = "--yes --surge --allow duplicate-ip,local-scratch,unmanaged-pod,do-not-disrupt \
    --leave local-storage,local-volume,no-capacity,pdb-overlap";

#[derive(clap::Args)]
pub struct Options {
    /// Leave the cluster up afterwards, until Ctrl-C
    #[arg(long)]
    keep: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let plugin = build_plugin(Profile::Debug)?;
    eprintln!("Starting a real control plane on loopback, with simulated kubelets...");
    let lab = Lab::start()?;
    populate(&lab);

    let is_attended = stdin().is_terminal() && stdout().is_terminal();
    let arguments = if is_attended { TARGET.to_owned() } else { format!("{TARGET} {UNATTENDED}") };
    eprintln!("\n$ kubectl safe-drain {arguments}\n");
    let appearance = std::env::vars_os()
        .filter(|(name, _)| ["TERM", "COLORTERM", "NO_COLOR", "LANG"].iter().any(|kept| name == kept));
    // Ctrl-C is for the plugin, which needs the cluster to clean up.
    let mut interrupts = Signals::new([SIGINT])?;
    let status = lab.program(&plugin).args(&arguments).command().envs(appearance).status()?;

    if options.keep {
        let folders = plugin.parent().into_iter().chain([lab.programs()]);
        eprintln!("\nThe cluster stays up until you press Ctrl-C. In another terminal:\n");
        eprintln!("  export KUBECONFIG=\"{}\"", lab.kubeconfig(User::Operator).display());
        eprintln!("  export PATH=\"{}:$PATH\"", std::env::join_paths(folders)?.display());
        eprintln!("  kubectl get pods --all-namespaces -o wide");
        eprintln!("  kubectl safe-drain --audit");
        interrupts.pending().for_each(drop);
        interrupts.forever().next();
    }
    let was_turned_down =
        [Exit::Blocked, Exit::Declined, Exit::Interrupted].iter().any(|exit| status.code() == Some(*exit as i32));
    ensure!(status.success() || is_attended && was_turned_down, "the drain ended with {status}");
    Ok(())
}

fn worker(name: &str) -> Object {
    node(name).labelled("pool", "workers").capacity("cpu", "8").capacity("memory", "32Gi")
}

/// Everything starts while the target is the only node, so that all of it lands there.
fn populate(lab: &Lab) {
    let target = worker(TARGET).internal_ip(TARGET_ADDRESS).capacity("memory", "128Gi");
    lab.add([target, namespace("monitoring"), namespace("data")]);
    lab.add(local_disk("search-index", TARGET));
    lab.add([
        deployment("storefront", 4).starts_in(2.0).stops_in(1.0),
        pdb("storefront").max_unavailable(1),
        deployment("checkout", 1).starts_in(3.0).stops_in(1.0),
        deployment("payments", 2).starts_in(2.0).stops_in(1.0),
        pdb("payments").min_available("100%"),
        stateful_set("queue", 3).starts_in(1.5).stops_in(1.0),
        stateful_set("search", 1).claiming("search-index"),
        deployment("mailer", 1),
        pdb("mailer").max_unavailable(1),
        pdb("mailer-old").selecting("mailer").max_unavailable(1),
        deployment("monitoring/grafana", 1).empty_dir("/var/lib/grafana").starts_in(2.0),
        deployment("monitoring/dashboard", 1).empty_dir("/tmp").starts_in(1.0),
        daemon_set("monitoring/node-exporter"),
        deployment("data/recommender", 1).requesting("memory", "48Gi"),
        deployment("data/importer", 1).pod_annotation("karpenter.sh/do-not-disrupt", "true").starts_in(1.0),
        pod("data/debug-shell", TARGET).stops_in(2.0),
        deployment("kube-system/coredns", 2).critical().starts_in(1.0),
    ]);
    lab.add([worker("worker-2"), worker("worker-3")]);
    // The machine was reinstalled under a new name, and its old Node was never deleted.
    lab.kubelets().power_off("worker-1-old");
    lab.create(worker("worker-1-old").internal_ip(TARGET_ADDRESS));
    lab.kubelets().lose("worker-1-old");
}

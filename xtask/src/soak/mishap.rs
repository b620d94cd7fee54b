//! What goes wrong during a run.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use lab::*;
use strum::VariantArray;

pub const LONGER_THAN_A_LOCK: Duration = Duration::from_secs(17);

#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Mishap {
    Nothing,
    ServerRestart,
    ServerFreeze,
    /// Requests are throttled or refused, answers are lost and watches are dropped.
    BadNetwork,
    Kill,
    KillThenRestore,
    Interrupt,
    Uncordon,
    /// This and the next three strike the first app.
    Rollout,
    ScaleUp,
    ScaleDown,
    CrashingReplacements,
    LatePod,
    DeadNode,
    /// Another user drains a spare node at the same time.
    Colleague,
    /// The process stands still for longer than its lock lasts, while a colleague drains.
    Sleep,
}

pub fn signal(run: &mut Run, signal: Signal) {
    if run.is_running() {
        run.signal(signal);
    }
}

pub fn freeze_api_server(lab: &Lab, seed: u64) {
    lab.freeze_api_server();
    sleep(Duration::from_secs(Rng::with_seed(seed).u64(2..20)));
    lab.thaw_api_server();
}

pub fn bad_network(lab: &Lab, seed: u64) -> Proxy {
    let mut rng = Rng::with_seed(seed);
    let faults = [Fault::LoseAnswer, Fault::Throttle, Fault::Refuse(503)];
    lab.proxy(move |_, _| faults.get(rng.usize(..faults.len() * 8)).copied())
}

pub fn admit_colleague(lab: &Lab) {
    lab.grant(cluster_role("colleague").allowing(&["*"], "*", &["*"]));
}

pub fn as_colleague(lab: &Lab, run: Invocation) -> Invocation {
    run.kubeconfig(lab.kubeconfig(User::Limited)).env("USER", "colleague")
}

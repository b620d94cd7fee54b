//! The machines under the kubelets: heartbeats, power cuts and reboots.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Kubelets;
use super::pods::Step;
use crate::kind::Kind;
use crate::objects::{Object, object};
use crate::wait::{Task, lock};

/// Ten times a real kubelet's rate, so that a short `--settle` sees renewals.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A real kubelet reports its new boot ID this long before it corrects its pods' status.
const STALE_AFTER_BOOT: Duration = Duration::from_millis(800);

impl Kubelets {
    /// Gives the node a Lease, and renews it whenever the host is up.
    pub fn start_heartbeat(&self, node: &str) {
        let id = format!("kube-node-lease/{node}");
        let holder = json!({"holderIdentity": node, "leaseDurationSeconds": 40});
        self.shared.api.create(object(Kind::Lease, &id).spec(holder).with(renewal()));
        let (shared, node) = (Arc::clone(&self.shared), node.to_owned());
        lock(&self.heartbeats).push(Task::spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                if shared.is_up(&node) {
                    // A missed beat is made up by the next.
                    let _ = shared.api.send(Method::PATCH, &Kind::Lease.path_of(&id), Some(&renewal())).await;
                }
            }
        }));
    }

    /// The kubelet falls silent. The node still looks Ready, as a real one does for most of a minute.
    pub fn power_off(&self, node: &str) {
        lock(&self.shared.state).down.insert(node.to_owned());
    }

    /// The kubelet falls silent, and the control plane has noticed.
    pub fn lose(&self, node: &str) {
        self.power_off(node);
        self.shared.api.patch_status(Kind::Node, node, json!({"conditions": [{"type": "Ready", "status": "Unknown"}]}));
    }

    /// The host comes up Ready with a new boot ID, while its pods still show their old status. Its
    /// kubelet then reports them dead, and starts them again.
    pub fn boot(&self, node: &str) {
        self.power_off(node);
        let status = json!({
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": Timestamp::now()}],
            "nodeInfo": {"bootID": format!("boot-{:x}", fastrand::u64(..))},
        });
        self.shared.api.patch_status(Kind::Node, node, status);
        self.history();
        let mut state = lock(&self.shared.state);
        let was_running = |pod: &&Object| pod.node_name() == Some(node) && pod["status"]["phase"] == "Running";
        for pod in state.observer.pods.values().filter(was_running).cloned().collect::<Vec<_>>() {
            state.reported.remove(pod.uid());
            let step = if pod.is_terminating() { Step::Exit } else { Step::DieInReboot };
            self.shared.schedule(&mut state, step, STALE_AFTER_BOOT, &pod);
        }
        state.down.remove(node);
    }

    /// The kubelet takes up its work again, with no reboot.
    pub fn power_on(&self, node: &str) {
        lock(&self.shared.state).down.remove(node);
    }
}

fn renewal() -> Value {
    json!({"spec": {"renewTime": format!("{:.6}", Timestamp::now())}})
}

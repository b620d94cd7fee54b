//! The settings and command lines of containerd, kubelet and kube-proxy. They run in their host's folder.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::ProxyMode;
use super::image::IMAGE;
use super::network::{CLUSTER_RANGE, LAB_RANGE, Port};

pub(super) const RUNTIME: &str = "containerd";
pub(super) const CONTAINERD: &str = "containerd --config=containerd.toml";
/// It waits for containerd to listen.
pub(super) const IMPORT_IMAGE: &str =
    "ctr --connect-timeout=60s --namespace=k8s.io images import --snapshotter=native ../image.tar";

pub(super) fn kubelet(node: &str, port: Port) -> String {
    format!(
        "kubelet --kubeconfig=../kubeconfig --config=kubelet.json --hostname-override={node} --node-ip={} \
         --container-runtime-endpoint=unix:///run/containerd/containerd.sock",
        port.address()
    )
}

/// Conntrack's limits are the whole machine's, and 0 leaves each alone. It syncs at its default rate.
pub(super) fn kube_proxy(node: &str, mode: ProxyMode) -> String {
    format!(
        "kube-proxy --kubeconfig=../kubeconfig --hostname-override={node} --proxy-mode={mode} \
         --cluster-cidr={CLUSTER_RANGE} --oom-score-adj=0 --conntrack-min=0 --conntrack-max-per-core=0 \
         --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0"
    )
}

/// A node has no cgroups of its own, so it enforces no limits and evicts nothing under pressure.
pub(super) fn write_settings(folder: &Path, port: Port, cni_plugins: &Path, runc: &Path) -> Result<()> {
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "featureGates": {"KubeletInUserNamespace": true},
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "evictionHard": {"memory.available": "1Mi"},
        "failCgroupV1": false,
        "failSwapOn": false,
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": false,
        "oomScoreAdj": 0,
        // Nothing can call it, so there are no logs and no exec.
        "enableServer": false,
        "healthzPort": 0,
        "makeIPTablesUtilChains": false,
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    });
    let ipam = json!({"type": "host-local", "subnet": port.pod_range(), "routes": [{"dst": LAB_RANGE}]});
    let network = json!({"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": ipam}]});
    let cni = folder.join("cni");
    // A JSON string is a TOML string too.
    let [cni_settings, cni_plugins, runc] = [&cni, cni_plugins, runc].map(|path| json!(path));
    let containerd = format!(
        r#"version = 2
# The first would write to the machine's /opt, and the others probe for kernel modules.
disabled_plugins = [
  "io.containerd.internal.v1.opt",
  "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.overlayfs",
]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true
cni = {{ conf_dir = {cni_settings}, bin_dir = {cni_plugins} }}

[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = {runc}, NoNewKeyring = true }}
"#
    );
    fs::create_dir_all(&cni)?;
    fs::write(cni.join("lab.conflist"), network.to_string())?;
    fs::write(folder.join("kubelet.json"), kubelet.to_string())?;
    Ok(fs::write(folder.join("containerd.toml"), containerd)?)
}

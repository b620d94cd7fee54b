//! NodeDeclaredFeatures: some fields of a pod need a kubelet that says it knows them.

use crate::snapshot::{Container, Node, PodSpec};

type IsUsedBy = fn(&PodSpec) -> bool;

const FEATURES: [(&str, IsUsedBy); 3] = [
    ("RestartAllContainersOnContainerExits", |spec| spec.all_containers().any(restarts_all)),
    ("UserNamespacesHostNetworkSupport", |spec| spec.host_network && spec.host_users == Some(false)),
    ("VolumeBindMountOptions", |spec| spec.all_containers().any(has_bind_mount_options)),
];

fn restarts_all(container: &Container) -> bool {
    container.restart_policy_rules.iter().any(|rule| rule.action == "RestartAllContainers")
}

fn has_bind_mount_options(container: &Container) -> bool {
    container.volume_mounts.iter().any(|mount| !mount.bind_mount_options.is_empty())
}

pub fn required_by(spec: &PodSpec) -> Vec<&'static str> {
    FEATURES.into_iter().filter(|(_, is_used_by)| is_used_by(spec)).map(|(name, _)| name).collect()
}

pub fn are_declared(required: &[&str], node: &Node) -> bool {
    required.iter().all(|feature| node.status.declared_features.iter().any(|declared| declared == feature))
}

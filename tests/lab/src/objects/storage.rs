//! Volumes, their claims and their attachments.

use serde_json::{Value, json};

use super::{HOSTNAME, NAMESPACE, Object, object};
use crate::kind::Kind;

const CSI_DRIVER: &str = "disk.example.com";

/// A ReadWriteOnce network disk, and the claim of that name that is bound to it.
pub fn disk(name: &str) -> [Object; 2] {
    bound_volume(name, json!({"csi": {"driver": CSI_DRIVER, "volumeHandle": name}}))
}

/// A disk that exists on one node only, and the claim of that name that is bound to it.
pub fn local_disk(name: &str, node: &str) -> [Object; 2] {
    let on_node = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]});
    bound_volume(
        name,
        json!({"local": {"path": "/mnt/disk"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}}}),
    )
}

/// A PersistentVolume with these spec fields, and a claim bound to it. Both have that name.
pub fn bound_volume(name: &str, source: Value) -> [Object; 2] {
    let size = json!({"storage": "1Gi"});
    let shared = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": ""});
    let volume = object(Kind::PersistentVolume, name)
        .spec(json!({"capacity": size, "claimRef": {"namespace": NAMESPACE, "name": name}}))
        .spec(source);
    let claim =
        object(Kind::PersistentVolumeClaim, name).spec(json!({"volumeName": name, "resources": {"requests": size}}));
    [volume, claim].map(|half| half.spec(shared.clone()))
}

/// The attachment of a [`disk`] to a node, named after the disk.
pub fn attachment(disk: &str, node: &str) -> Object {
    object(Kind::VolumeAttachment, disk)
        .spec(json!({"attacher": CSI_DRIVER, "nodeName": node, "source": {"persistentVolumeName": disk}}))
}

impl Object {
    /// Gives the pods a volume, such as `{"emptyDir": {}}`, and mounts it.
    pub fn volume(self, name: &str, path: &str, mut source: Value) -> Self {
        source["name"] = name.into();
        self.pod_spec(json!({"volumes": [source]}))
            .container(json!({"volumeMounts": [{"name": name, "mountPath": path}]}))
    }

    /// Mounts an emptyDir that is named after the last part of the path.
    pub fn empty_dir(self, path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path);
        self.volume(name, path, json!({"emptyDir": {}}))
    }

    pub fn claiming(self, claim: &str) -> Self {
        self.volume(claim, &format!("/mnt/{claim}"), json!({"persistentVolumeClaim": {"claimName": claim}}))
    }
}

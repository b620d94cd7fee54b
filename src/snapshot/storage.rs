//! Volumes: a pod's own, the claims and volumes behind them, and their attachments to nodes.

use std::sync::Arc;

use compact_str::format_compact;
use serde::Deserialize;

use super::{List, Meta, NodeSelector, Object, Pod, Present, Snapshot, Store, Str, Tag};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: Str,
    pub empty_dir: Option<EmptyDir>,
    pub host_path: Option<Box<HostPath>>,
    pub persistent_volume_claim: Option<ClaimSource>,
    pub ephemeral: Option<Present>,
    #[serde(rename = "iscsi", alias = "rbd", alias = "gcePersistentDisk", alias = "awsElasticBlockStore")]
    pub disk: Option<Box<InlineDisk>>,
    /// A block device that the scheduler knows nothing of.
    #[serde(rename = "fc", alias = "azureDisk", alias = "cinder", alias = "vsphereVolume", alias = "portworxVolume")]
    #[serde(alias = "photonPersistentDisk", alias = "scaleIO", alias = "storageos")]
    pub other_disk: Option<Present>,
}

/// A disk that the pod names itself, without a claim, or the iSCSI disk of a PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InlineDisk {
    #[serde(rename = "iqn", alias = "image", alias = "pdName")]
    pub name: Str,
    pub pool: Str,
    pub lun: Option<i32>,
    #[serde(rename = "volumeID")]
    pub ebs_volume: Str,
    pub read_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct EmptyDir {
    pub medium: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct HostPath {
    pub path: Str,
    #[serde(rename = "type")]
    pub kind: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSource {
    pub claim_name: Str,
    pub read_only: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub metadata: Meta,
    pub spec: ClaimSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub access_modes: List<Str>,
    pub volume_mode: Str,
    pub volume_name: Str,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PersistentVolume {
    pub metadata: Meta,
    pub spec: PersistentVolumeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PersistentVolumeSpec {
    pub node_affinity: Option<VolumeAffinity>,
    pub csi: Option<CsiSource>,
    pub local: Option<Present>,
    pub host_path: Option<HostPath>,
    pub(super) iscsi: Option<Box<InlineDisk>>,
    pub(super) fc: Option<Box<FibreChannel>>,
    pub(super) nfs: Option<Present>,
    aws_elastic_block_store: Option<Present>,
    azure_disk: Option<Present>,
    cinder: Option<Present>,
    gce_persistent_disk: Option<Present>,
    vsphere_volume: Option<Present>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct FibreChannel {
    #[serde(rename = "targetWWNs")]
    pub targets: List<Str>,
    pub lun: Option<i32>,
    pub wwids: List<Str>,
}

impl PersistentVolume {
    pub fn node_affinity(&self) -> Option<&NodeSelector> {
        self.spec.node_affinity.as_ref()?.required.as_ref()
    }

    /// The CSI driver that serves it, which may have taken over from a built-in one, and its handle there.
    pub fn csi(&self) -> Option<CsiSource> {
        let spec = &self.spec;
        let successors = [
            (spec.aws_elastic_block_store, "ebs.csi.aws.com"),
            (spec.azure_disk, "disk.csi.azure.com"),
            (spec.cinder, "cinder.csi.openstack.org"),
            (spec.gce_persistent_disk, "pd.csi.storage.gke.io"),
            (spec.vsphere_volume, "csi.vsphere.vmware.com"),
        ];
        spec.csi.clone().or_else(|| {
            let (_, driver) = successors.into_iter().find(|(source, _)| source.is_some())?;
            Some(CsiSource { driver: driver.into(), volume_handle: self.metadata.name.clone() })
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VolumeAffinity {
    pub required: Option<NodeSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsiSource {
    pub driver: Str,
    pub volume_handle: Str,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Attachment {
    pub metadata: Meta,
    pub spec: AttachmentSpec,
    pub status: AttachmentStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSpec {
    pub node_name: Str,
    pub source: AttachmentSource,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSource {
    pub persistent_volume_name: Option<Str>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AttachmentStatus {
    pub attached: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CsiNode {
    pub metadata: Meta,
    pub spec: CsiNodeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CsiNodeSpec {
    pub drivers: List<CsiDriver>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CsiDriver {
    pub name: Str,
    pub allocatable: Option<AttachLimit>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AttachLimit {
    pub count: Option<u32>,
}

impl Pod {
    /// The claims that it mounts, those made for its ephemeral volumes included.
    pub fn claim_names(&self) -> impl Iterator<Item = Str> {
        self.spec.volumes.iter().filter_map(|volume| match &volume.persistent_volume_claim {
            Some(source) => Some(source.claim_name.clone()),
            None => volume.ephemeral.map(|_| format_compact!("{}-{}", self.metadata.name, volume.name)),
        })
    }
}

impl Snapshot {
    pub fn claims_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Claim>> {
        pod.claim_names().filter_map(|name| self.claims.get(&pod.metadata.namespace, &name))
    }

    pub fn volume_of(&self, claim: &Claim) -> Option<&Arc<PersistentVolume>> {
        self.volumes.named(&claim.spec.volume_name)
    }
}

impl Store<Attachment> {
    pub fn on_node<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Arc<Attachment>> {
        self.tagged(Tag::of(&[node])).filter(move |attachment| attachment.spec.node_name == node)
    }
}

impl Object for Attachment {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn tags(&self) -> Vec<Tag> {
        vec![Tag::of(&[&self.spec.node_name])]
    }
}

untagged_objects!(Claim, PersistentVolume, CsiNode);

//! The volumes that are attached to a node. A CSI volume has a VolumeAttachment and goes by the name of its
//! PersistentVolume. Any other shows only in the Node's status, under a name that its plugin makes up.

use std::collections::HashSet;

use itertools::Itertools;

use super::{InlineDisk, Node, PersistentVolume, Pod, Snapshot, Str, Volume};

const CSI: &str = "kubernetes.io/csi/";
const ISCSI: &str = "kubernetes.io/iscsi/";
const FIBRE_CHANNEL: &str = "kubernetes.io/fc/";

impl Snapshot {
    /// The volumes attached to a node that no pod on it uses. A DaemonSet's never detach.
    pub fn unused_volumes(&self, node: &str) -> Vec<&Str> {
        let pods = self.pods.on_node(node).filter(|pod| !pod.is_finished()).collect_vec();
        if !self.claims.is_known() && pods.iter().any(|pod| pod.claim_names().next().is_some()) {
            return Vec::new();
        }
        let Some(node) = self.nodes.named(node) else { return Vec::new() };
        let claimed: HashSet<_> =
            pods.iter().flat_map(|pod| self.claims_of(pod)).map(|claim| &claim.spec.volume_name).collect();
        let listed = self.only_listed(node).filter(|name| !pods.iter().any(|pod| self.may_use(pod, name)));
        self.with_attachment(node).filter(|name| !claimed.contains(name)).chain(listed).collect()
    }

    /// The volumes that may have to detach once this pod has left its node.
    pub fn volumes_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Str> {
        let claimed = self.claims_of(pod).map(|claim| &claim.spec.volume_name).filter(|name| !name.is_empty());
        let listed = self.nodes.named(pod.node()).into_iter().flat_map(|node| self.only_listed(node));
        claimed.chain(listed.filter(|name| self.may_use(pod, name)))
    }

    fn with_attachment<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Str> {
        let attached = self.attachments.on_node(node.name()).filter(|attachment| attachment.status.attached);
        attached.filter_map(|attachment| attachment.spec.source.persistent_volume_name.as_ref())
    }

    /// Those of the Node's status that no VolumeAttachment stands for.
    fn only_listed<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Str> {
        let handles = self.with_attachment(node).filter_map(|name| self.volumes.named(name)?.spec.csi.as_ref());
        let covered: HashSet<_> = handles.map(|csi| format!("{CSI}{}^{}", csi.driver, csi.volume_handle)).collect();
        node.status
            .volumes_attached
            .iter()
            .map(|volume| &volume.name)
            .filter(move |name| !covered.contains(name.as_str()))
    }

    /// True where it cannot be told, since waiting for a volume that stays in use would never end.
    fn may_use(&self, pod: &Pod, name: &str) -> bool {
        pod.spec.volumes.iter().any(|volume| volume.may_be(name))
            || self.claims_of(pod).any(|claim| match self.volume_of(claim) {
                Some(volume) => volume.may_be(name),
                None => !claim.spec.volume_name.is_empty(),
            })
    }
}

impl Volume {
    fn may_be(&self, name: &str) -> bool {
        self.disk.as_ref().is_some_and(|disk| disk.may_be(name))
            || (self.other_disk.is_some() && !name.starts_with(ISCSI))
    }
}

impl InlineDisk {
    /// Only an iSCSI disk has a LUN. Its name is `PORTAL:IQN:LUN`.
    fn may_be(&self, name: &str) -> bool {
        match self.lun {
            Some(lun) => name.starts_with(ISCSI) && name.ends_with(&format!(":{}:{lun}", self.name)),
            None => {
                name.contains(self.name.as_str())
                    && name.contains(self.ebs_volume.rsplit('/').next().unwrap_or_default())
            }
        }
    }
}

impl PersistentVolume {
    fn may_be(&self, name: &str) -> bool {
        let spec = &self.spec;
        if let Some(csi) = &spec.csi {
            name.strip_prefix(CSI).and_then(|rest| rest.split_once('^')) == Some((&csi.driver, &csi.volume_handle))
        } else if let Some(disk) = &spec.iscsi {
            disk.may_be(name)
        } else if let Some(disk) = &spec.fc {
            // Go prints a list as `[a b]`.
            let by_target = disk
                .lun
                .filter(|_| !disk.targets.is_empty())
                .map(|lun| format!("[{}]:{lun}", disk.targets.iter().join(" ")));
            name.strip_prefix(FIBRE_CHANNEL)
                == Some(&by_target.unwrap_or_else(|| format!("[{}]", disk.wwids.iter().join(" "))))
        } else if let Some(successor) = self.csi().filter(|_| name.starts_with(CSI)) {
            name.starts_with(&format!("{CSI}{}^", successor.driver))
        } else {
            let needs_no_attaching = spec.local.is_some() || spec.host_path.is_some() || spec.nfs.is_some();
            !needs_no_attaching && ![ISCSI, FIBRE_CHANNEL].iter().any(|plugin| name.starts_with(plugin))
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::fixtures::Cluster;

    const ISCSI: &str = "iscsi: {targetPortal: 'p:3260', iqn: 'iqn.x:data', lun: 1}";
    const CLAIM: &str = "persistentVolumeClaim: {claimName: data}";

    /// A node that lists `name`, and a pod there whose one volume is `source`.
    fn cluster(name: &str, source: &str, volume: &str) -> Cluster {
        Cluster::of("")
            .node("a", &format!("status: {{volumesAttached: [{{name: 'kubernetes.io/{name}'}}]}}"))
            .add(|s| &mut s.claims, "data", "spec: {volumeName: pv}")
            .add(|s| &mut s.volumes, "pv", &format!("metadata: {{namespace: ''}}, spec: {{{volume}}}"))
            .bare("db", 'a', &format!("spec: {{volumes: [{{name: data, {source}}}]}}"))
    }

    #[test]
    fn a_listed_volume_is_matched_to_its_pod() {
        let cases = [
            ("iscsi/p:3260:iqn.x:data:1", CLAIM, ISCSI, true),
            ("iscsi/p:3260:iqn.x:data:11", CLAIM, ISCSI, false),
            ("iscsi/p:3260:iqn.x:data:1", ISCSI, "", true),
            ("iscsi/p:3260:iqn.x:data:2", ISCSI, "", false),
            ("iscsi/p:3260:iqn.x:data:1", CLAIM, "nfs: {}", false),
            ("fc/[w1 w2]:3", CLAIM, "fc: {targetWWNs: [w1, w2], lun: 3}", true),
            ("fc/[w1 w2]:4", CLAIM, "fc: {targetWWNs: [w1, w2], lun: 3}", false),
            ("fc/[id]", CLAIM, "fc: {wwids: [id]}", true),
            ("csi/disks^one", CLAIM, "csi: {driver: disks, volumeHandle: one}", true),
            ("csi/disks^two", CLAIM, "csi: {driver: disks, volumeHandle: one}", false),
            ("csi/ebs.csi.aws.com^vol-1", CLAIM, "awsElasticBlockStore: {}", true),
            ("csi/ebs.csi.aws.com^vol-1", "awsElasticBlockStore: {volumeID: 'aws://z/vol-1'}", "", true),
            ("rbd/[mon]:image", CLAIM, "rbd: {}", true),
        ];
        for (name, source, volume, is_used) in cases {
            let snapshot = cluster(name, source, volume).0;
            let is_awaited = snapshot.volumes_of(snapshot.pods.get("shop", "db").unwrap()).any(|it| it.ends_with(name));
            assert_eq!(
                (snapshot.unused_volumes("a").is_empty(), is_awaited),
                (is_used, is_used),
                "{name} {source} {volume}"
            );
        }
    }

    #[test]
    fn a_volume_with_an_attachment_is_named_once() {
        let attachment = "spec: {nodeName: a, source: {persistentVolumeName: pv}}, status: {attached: true}";
        let cluster = cluster("csi/disks^one", "emptyDir: {}", "csi: {driver: disks, volumeHandle: one}");
        assert_eq!(cluster.add(|s| &mut s.attachments, "va", attachment).0.unused_volumes("a"), ["pv"]);
    }
}

//! The rows. Above each project's is where in its source they can be checked.

use super::Fact::*;
use super::Label::{self, *};
use super::OnDrain::*;
use super::Which::*;
use super::{DISPOSABLE_VOLUMES, DRAIN_LABEL, ISTIO_STATUS, Row, SAFE_TO_EVICT};

const CNPG_CLUSTER: &str = "cnpg.io/cluster";
const SPILO: Label = OneOf("application", &["spilo"]);
const OSD: Label = OneOf("app", &["rook-ceph-osd"]);
const TO_BE_DELETED: &str = "ToBeDeletedByClusterAutoscaler";
const DELETION_CANDIDATE: &str = "DeletionCandidateOfClusterAutoscaler";

pub static TABLE: &[Row] = &[
    // cloudnative-pg/cloudnative-pg: pkg/specs/poddisruptionbudget.go, internal/controller/replicas.go
    Row {
        project: "CloudNativePG",
        fact: Pdb {
            pods: &[Has(CNPG_CLUSTER), OneOf("cnpg.io/instanceRole", &["primary"])],
            pdb: Any,
            on_drain: SwitchesOver(CNPG_CLUSTER),
        },
        reason: "After a cordon it promotes a standby on another node, and the PDB follows the new primary.",
    },
    Row {
        project: "CloudNativePG",
        fact: Pdb {
            pods: &[Has(CNPG_CLUSTER), OneOf("role", &["primary"])],
            pdb: Any,
            on_drain: SwitchesOver(CNPG_CLUSTER),
        },
        reason: "Older releases mark the primary with the label `role`, and switch over in the same way.",
    },
    Row {
        project: "CloudNativePG",
        fact: Pdb { pods: &[Has(CNPG_CLUSTER)], pdb: Any, on_drain: Holds },
        reason: "The standbys' PDB lets one of them be down, and a cordon does not change that.",
    },
    // zalando/postgres-operator: pkg/cluster/k8sres.go, pkg/controller/node.go
    Row {
        project: "Zalando's Postgres operator",
        fact: Pdb { pods: &[SPILO], pdb: Selecting("critical-operation"), on_drain: Holds },
        reason: "Its critical-operation PDB holds every member until that operation is over.",
    },
    Row {
        project: "Zalando's Postgres operator",
        fact: Pdb {
            pods: &[SPILO, OneOf("spilo-role", &["master", "primary"])],
            pdb: Any,
            on_drain: SwitchesOver("cluster-name"),
        },
        reason: "After a cordon it moves the primary role off the node.",
    },
    // rook/rook: pkg/operator/ceph/disruption/clusterdisruption/osd.go, pkg/operator/ceph/cluster/{mon,mgr}/drain.go
    // and pkg/operator/ceph/cluster/nodedaemon
    Row {
        project: "Rook",
        fact: Pdb { pods: &[OSD], pdb: Named("rook-ceph-osd"), on_drain: OpensForOneNode },
        reason: "Once one OSD of a cordoned node is down, it deletes the PDB rook-ceph-osd and guards the other \
                 failure domains instead.",
    },
    Row {
        project: "Rook",
        fact: Pdb { pods: &[OSD], pdb: Any, on_drain: Holds },
        reason: "Its PDB for a host or a zone means that another one is down, and stays until Ceph is healthy \
                 again.",
    },
    Row {
        project: "Rook",
        fact: Pdb { pods: &[OneOf("app", &["rook-ceph-mon"])], pdb: Any, on_drain: Holds },
        reason: "The monitors' PDB guards their quorum, and a cordon does not change that.",
    },
    Row {
        project: "Rook",
        fact: ReplicatedAcrossDeployments(OneOf(
            "app",
            &["rook-ceph-osd", "rook-ceph-mon", "rook-ceph-mgr", "rook-ceph-mds"],
        )),
        reason: "Each OSD, monitor, manager and metadata server is a Deployment of one pod, so their PDB says how \
                 many may be down.",
    },
    Row {
        project: "Rook",
        fact: ServesItsNode(OneOf("app", &["rook-ceph-crashcollector", "rook-ceph-exporter"])),
        reason: "It pins a crash collector and an exporter to each node that runs a Ceph daemon.",
    },
    // longhorn/longhorn-manager: controller/{instance_manager,share_manager,backing_image_manager}_controller.go
    Row {
        project: "Longhorn",
        fact: Pdb { pods: &[OneOf("longhorn.io/component", &["instance-manager"])], pdb: Any, on_drain: Opens },
        reason: "On a cordoned node it deletes the instance manager's PDB once the volumes' users have left, if its \
                 node drain policy allows.",
    },
    Row {
        project: "Longhorn",
        fact: NeverFinishes(Has("longhorn.io/component")),
        reason: "Its instance, share and backing image managers have `restartPolicy: Never`, and run until they are \
                 removed.",
    },
    // kubevirt/kubevirt: pkg/virt-api/webhooks/validating-webhook/admitters/pod-eviction-admitter.go and
    // pkg/virt-controller/services/template.go
    Row {
        project: "KubeVirt",
        fact: Pdb { pods: &[OneOf("kubevirt.io", &["virt-launcher"])], pdb: Any, on_drain: Opens },
        reason: "Its webhook refuses the eviction, and that request starts the live migration.",
    },
    Row {
        project: "KubeVirt",
        fact: NeverFinishes(OneOf("kubevirt.io", &["virt-launcher", "hotplug-disk", "virt-exporter"])),
        reason: "A virtual machine's pods are not jobs, whatever their `restartPolicy`.",
    },
    // strimzi/drain-cleaner: src/main/java/io/strimzi/ValidatingWebhook.java
    Row {
        project: "Strimzi",
        fact: Pdb {
            pods: &[OneOf("strimzi.io/kind", &["Kafka"]), EndsWith("strimzi.io/name", &["-kafka", "-zookeeper"])],
            pdb: Any,
            on_drain: Opens,
        },
        reason: "Its Drain Cleaner, which must be installed, answers the eviction and has the operator roll the \
                 pod.",
    },
    // istio/istio: manifests/charts/istio-control/istio-discovery/files/injection-template.yaml
    Row {
        project: "Istio",
        fact: Mesh {
            containers: &["istio-proxy", "istio-init", "istio-validation"],
            volumes: &["istio-envoy", "istio-data", "workload-socket", "workload-certs", "credential-socket"],
            annotation: Some(ISTIO_STATUS),
        },
        reason: "Its emptyDirs hold the proxy's configuration, sockets and certificates, which a new pod is given \
                 again.",
    },
    Row { project: "Istio", fact: Injects("istio-"), reason: "Its webhook adds the proxy to every new pod." },
    // linkerd/linkerd2: pkg/k8s/labels.go
    Row {
        project: "Linkerd",
        fact: Mesh {
            containers: &["linkerd-proxy", "linkerd-init"],
            volumes: &["linkerd-identity-end-entity", "linkerd-proxy-init-xtables-lock"],
            annotation: Some("linkerd.io/proxy-version"),
        },
        reason: "Its emptyDirs hold the proxy's identity and a lock file.",
    },
    Row { project: "Linkerd", fact: Injects("linkerd-"), reason: "Its webhook adds the proxy to every new pod." },
    // hashicorp/consul-k8s: control-plane/connect-inject
    Row {
        project: "Consul",
        fact: Mesh {
            containers: &["consul-dataplane", "consul-connect-inject-init"],
            volumes: &["consul-connect-inject-data"],
            annotation: Some("consul.hashicorp.com/connect-inject-status"),
        },
        reason: "Its emptyDir passes data from its init container to the proxy.",
    },
    Row { project: "Consul", fact: Injects("consul-"), reason: "Its webhook adds the proxy to every new pod." },
    // kumahq/kuma: the injector
    Row {
        project: "Kuma",
        fact: Mesh { containers: &["kuma-sidecar", "kuma-init"], volumes: &[], annotation: None },
        reason: "A volume that only its containers mount is the proxy's own.",
    },
    Row { project: "Kuma", fact: Injects("kuma-"), reason: "Its webhook adds the proxy to every new pod." },
    // hashicorp/vault-k8s: the agent injector
    Row { project: "Vault", fact: Injects("vault-agent"), reason: "Its webhook adds the agent to every new pod." },
    // dapr/dapr: pkg/injector/consts/consts.go
    Row { project: "Dapr", fact: Injects("daprd"), reason: "Its webhook adds the sidecar to every new pod." },
    // kubernetes/autoscaler: vertical-pod-autoscaler/pkg, cluster-autoscaler/FAQ.md, cluster-autoscaler/utils/taints
    Row {
        project: "Vertical Pod Autoscaler",
        fact: Resizes(&["vpaUpdates", "vpaInPlaceUpdated"]),
        reason: "It sets the requests of each new pod, so one that it has grown, in place too, comes back at that \
                 size.",
    },
    Row {
        project: "cluster-autoscaler",
        fact: ScalesWorkers("cluster-autoscaler"),
        reason: "Its Deployment or its status ConfigMap shows that it runs. Its node groups cannot be read, so \
                 every worker counts. On OpenShift only the Deployment's pod template carries the name.",
    },
    Row {
        project: "cluster-autoscaler",
        fact: MarksItsNodes(&[TO_BE_DELETED, DELETION_CANDIDATE, "cluster.x-k8s.io/cluster-api-autoscaler-"]),
        reason: "Only nodes of its node groups get its taints, or its Cluster API provider's annotations.",
    },
    Row {
        project: "cluster-autoscaler",
        fact: PassingTaints(&[
            TO_BE_DELETED,
            DELETION_CANDIDATE,
            "startup-taint.cluster-autoscaler.kubernetes.io/",
            "status-taint.cluster-autoscaler.kubernetes.io/",
        ]),
        reason: "It leaves its deletion, startup and status taints out when it works out what a new node would \
                 take.",
    },
    Row {
        project: "cluster-autoscaler",
        fact: KeepsNode("cluster-autoscaler.kubernetes.io/scale-down-disabled"),
        reason: "It does not remove a node that is annotated `scale-down-disabled`.",
    },
    Row {
        project: "cluster-autoscaler",
        fact: Declares(&[SAFE_TO_EVICT, DISPOSABLE_VOLUMES]),
        reason: "With `safe-to-evict` and `safe-to-evict-local-volumes`, a pod says whether it and its emptyDirs \
                 may be lost.",
    },
    // kubernetes-sigs/karpenter: pkg/apis/v1/{labels,taints}.go
    Row {
        project: "Karpenter",
        fact: MarksItsNodes(&["karpenter.sh/nodepool", "karpenter.sh/provisioner-name"]),
        reason: "It labels each of its nodes with its node pool.",
    },
    Row {
        project: "Karpenter",
        fact: PassingTaints(&["karpenter.sh/disrupt", "karpenter.sh/unregistered"]),
        reason: "It taints a node while it registers or removes it.",
    },
    Row {
        project: "Karpenter",
        fact: KeepsNode("karpenter.sh/do-not-disrupt"),
        reason: "It does not consolidate a node that is annotated `do-not-disrupt`.",
    },
    Row {
        project: "Karpenter",
        fact: DoNotDisrupt(&["karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict"]),
        reason: "It leaves a pod alone that is annotated `do-not-disrupt`, or `do-not-evict` in older releases.",
    },
    // kubernetes-sigs/cluster-api: the drain filters of the machine controller
    Row {
        project: "Cluster API",
        fact: Declares(&[DRAIN_LABEL]),
        reason: "Its own drain skips or awaits a pod by the label `cluster.x-k8s.io/drain`.",
    },
    // Not open source. Its documentation, and users' FailedScheduling events, which have the default filters' words.
    Row {
        project: "GKE",
        fact: DefaultFilters("gke.io/optimize-utilization-scheduler"),
        reason: "Its `optimize-utilization` profile prefers fuller nodes, and refuses a pod for the default \
                 scheduler's reasons.",
    },
];

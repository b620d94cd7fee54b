# A made-up cluster, trimmed to the fields that matter, to try the planner on.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: node-a, labels: {kubernetes.io/hostname: node-a}}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
    addresses: [{type: InternalIP, address: 198.51.100.11}]
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata: {name: node-b, labels: {kubernetes.io/hostname: node-b}}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
    addresses: [{type: InternalIP, address: 198.51.100.12}]
    conditions: [{type: Ready, status: "True"}]
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: web
    namespace: shop
  spec:
    replicas: 3
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        containers: [{name: web, resources: {requests: {memory: 256Mi}}}]
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: web-7d9c
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]
  spec:
    replicas: 3
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        containers: [{name: web, resources: {requests: {memory: 256Mi}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-7d9c-k2x4z
    namespace: shop
    labels: {app: web, pod-template-hash: 7d9c}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-7d9c, controller: true}]
  spec:
    nodeName: node-a
    containers: [{name: web, resources: {requests: {memory: 256Mi}}}]
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-7d9c-m8q7t
    namespace: shop
    labels: {app: web, pod-template-hash: 7d9c}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-7d9c, controller: true}]
  spec:
    nodeName: node-a
    containers: [{name: web, resources: {requests: {memory: 256Mi}}}]
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-7d9c-w5r9b
    namespace: shop
    labels: {app: web, pod-template-hash: 7d9c}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-7d9c, controller: true}]
  spec:
    nodeName: node-b
    containers: [{name: web, resources: {requests: {memory: 256Mi}}}]
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: web, namespace: shop}
  spec: {selector: {matchLabels: {app: web}}, maxUnavailable: 1}
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: checkout
    namespace: shop
  spec:
    replicas: 1
    selector: {matchLabels: {app: checkout}}
    template:
      metadata: {labels: {app: checkout}}
      spec:
        containers: [{name: checkout, resources: {requests: {memory: 256Mi}}}]
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: checkout-6b4f
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: checkout, controller: true}]
  spec:
    replicas: 1
    selector: {matchLabels: {app: checkout}}
    template:
      metadata: {labels: {app: checkout}}
      spec:
        containers: [{name: checkout, resources: {requests: {memory: 256Mi}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: checkout-6b4f-p3n6d
    namespace: shop
    labels: {app: checkout, pod-template-hash: 6b4f}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-6b4f, controller: true}]
  spec:
    nodeName: node-a
    containers: [{name: checkout, resources: {requests: {memory: 256Mi}}}]
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: ledger
    namespace: shop
  spec:
    replicas: 2
    selector: {matchLabels: {app: ledger}}
    template:
      metadata: {labels: {app: ledger}}
      spec:
        containers: [{name: ledger, resources: {requests: {memory: 256Mi}}}]
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: ledger-58cd
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: ledger, controller: true}]
  spec:
    replicas: 2
    selector: {matchLabels: {app: ledger}}
    template:
      metadata: {labels: {app: ledger}}
      spec:
        containers: [{name: ledger, resources: {requests: {memory: 256Mi}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: ledger-58cd-h7v2c
    namespace: shop
    labels: {app: ledger, pod-template-hash: 58cd}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: ledger-58cd, controller: true}]
  spec:
    nodeName: node-a
    containers: [{name: ledger, resources: {requests: {memory: 256Mi}}}]
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata:
    name: ledger-58cd-s4j8l
    namespace: shop
    labels: {app: ledger, pod-template-hash: 58cd}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: ledger-58cd, controller: true}]
  spec:
    nodeName: node-b
    containers: [{name: ledger, resources: {requests: {memory: 256Mi}}}]
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: ledger, namespace: shop}
  spec: {selector: {matchLabels: {app: ledger}}, minAvailable: 2}
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: grafana
    namespace: shop
  spec:
    replicas: 1
    selector: {matchLabels: {app: grafana}}
    template:
      metadata: {labels: {app: grafana}}
      spec:
        containers: [{name: grafana, resources: {requests: {memory: 256Mi}}, volumeMounts: [{name: data, mountPath: /var/lib/grafana}]}]
        volumes: [{name: data, emptyDir: {}}]
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: grafana-9f6b
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: grafana, controller: true}]
  spec:
    replicas: 1
    selector: {matchLabels: {app: grafana}}
    template:
      metadata: {labels: {app: grafana}}
      spec:
        containers: [{name: grafana, resources: {requests: {memory: 256Mi}}, volumeMounts: [{name: data, mountPath: /var/lib/grafana}]}]
        volumes: [{name: data, emptyDir: {}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: grafana-9f6b-t6g5w
    namespace: shop
    labels: {app: grafana, pod-template-hash: 9f6b}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: grafana-9f6b, controller: true}]
  spec:
    nodeName: node-a
    containers: [{name: grafana, resources: {requests: {memory: 256Mi}}, volumeMounts: [{name: data, mountPath: /var/lib/grafana}]}]
    volumes: [{name: data, emptyDir: {}}]
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
{apiVersion: v1, kind: ServiceList, items: []}
---
{apiVersion: v1, kind: ResourceQuotaList, items: []}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicyList, items: []}

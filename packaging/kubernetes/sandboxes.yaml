# The namespace in which sandboxes run, and all that box may do there; see docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: box-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: box
  namespace: box-sandboxes
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: box
  namespace: box-sandboxes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: box
subjects:
  - kind: ServiceAccount
    name: langbot-box
    namespace: langbot
---
# A second wall, where the cluster enforces it. box needs none of a pod's network, except under --network on.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: no-network
  namespace: box-sandboxes
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]

apiVersion: v1
kind: Namespace
metadata:
  name: tailrace
  labels:
    pod-security.kubernetes.io/enforce: privileged  # no other level allows hostPath volumes
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tailrace
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailrace
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tailrace
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tailrace}
subjects:
  - {kind: ServiceAccount, name: tailrace, namespace: tailrace}

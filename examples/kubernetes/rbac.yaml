# All that KUBE_PING needs: the right to list the pods of its own namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: covey
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: covey-discovery
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: covey-discovery
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: covey-discovery
subjects:
  - kind: ServiceAccount
    name: covey

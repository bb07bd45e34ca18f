apiVersion: v1
kind: ServiceAccount
metadata:
  name: corepy
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: corepy
rules:
  # Add pods here for `pods verified`, `autopath` or `control`.
  - apiGroups: [""]
    resources: [namespaces, services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: corepy
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: corepy
subjects:
  - kind: ServiceAccount
    name: corepy

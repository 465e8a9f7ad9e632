apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: volprime-view
  labels:
    app.kubernetes.io/name: volprime
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [volprime.io]
  resources: [volumesources]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: volprime-edit
  labels:
    app.kubernetes.io/name: volprime
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [volprime.io]
  resources: [volumesources]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# Like StorageClasses, the entries of the catalog are there to be chosen from.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: volprime-catalog-reader
  labels:
    app.kubernetes.io/name: volprime
rules:
- apiGroups: [volprime.io]
  resources: [clustervolumesources]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: volprime-catalog-reader
  labels:
    app.kubernetes.io/name: volprime
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: volprime-catalog-reader}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

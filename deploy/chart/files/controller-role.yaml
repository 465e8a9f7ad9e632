apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: volprime
  labels:
    app.kubernetes.io/name: volprime
rules:
# Users' claims get a finalizer, state and a condition. Temporary claims are made and removed.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [persistentvolumeclaims/status]
  verbs: [patch]
# The mark and the handover. No volume is ever deleted directly.
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [get, list, watch, patch]
# Workers, and the progress that they print. A patch takes off the owner where a gate must outlast the claim's deletion.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
# Hooks, which wait as PodTemplates and run as Jobs.
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, patch, delete]
# Whether a volume's node is gone or unreachable.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
# Warnings about temporaries are repeated on the user's claim.
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch, create]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list, watch]
# A source with a cache gets a finalizer and a status.
- apiGroups: [volprime.io]
  resources: [volumesources, clustervolumesources]
  verbs: [get, list, watch, patch]
- apiGroups: [volprime.io]
  resources: [volumesources/status, clustervolumesources/status]
  verbs: [update]
# A revision's snapshot, for the classes that restore faster than they clone.
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshots]
  verbs: [list, watch, create, delete]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotclasses]
  verbs: [list]
# Their labels, for a ClusterVolumeSource's namespaceSelector.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [referencegrants]
  verbs: [list, watch]
- apiGroups: [populator.storage.k8s.io]
  resources: [volumepopulators]
  verbs: [list, create]

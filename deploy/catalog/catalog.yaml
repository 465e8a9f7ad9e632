# The Secrets, pods and golden volumes of every ClusterVolumeSource are here. Give tenants no right in it.
apiVersion: v1
kind: Namespace
metadata:
  name: volprime-catalog
  labels:
    app.kubernetes.io/name: volprime
    pod-security.kubernetes.io/enforce: baseline

# The image of the controller and of its workers.
image:
  repository: ghcr.io/volprime/volprime
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For the controller. Workers run in the claims' namespaces: see workerDefaults.imagePullSecrets.
imagePullSecrets: []

# One works and the others stand by. With more than one there is a PodDisruptionBudget.
replicaCount: 2

# More flags for the controller, such as -v=2 or --max-concurrent-populations=50.
extraArgs: []

# The labels of a claim that its temporary claim, pods and Jobs get too, as for --copy-labels. A key may end in *.
copyLabels: []

# The content of --worker-defaults: env, caCertificates, resources, tolerations and so on.
workerDefaults: {}

crds:
  # Install and upgrade the CRDs. They are kept on uninstall, and all sources with them.
  install: true

# Where ClusterVolumeSources have their Secrets, pods and golden volumes. It is kept on uninstall.
catalogNamespace: volprime-catalog
createCatalogNamespace: true

# Where the cluster serves MutatingAdmissionPolicy, install one that keeps a claim from binding an existing volume.
mutatingPolicy: true

# A Service for the metrics, and a ServiceMonitor for the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# The controller's pod.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 1Gi}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

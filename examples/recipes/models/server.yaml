apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  replicas: 3
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
    spec:
      tolerations:
      - {key: nvidia.com/gpu, operator: Exists}
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: server
        # Your model server goes here, with its request for a GPU.
        image: busybox:1.37
        command: [sh, -ec, "cd /model; sha256sum *.*; exec httpd -f -p 8080"]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts:
        - {name: model, mountPath: /model, readOnly: true}
      volumes:
      - name: model
        ephemeral:
          volumeClaimTemplate:
            spec:
              storageClassName: models
              accessModes: [ReadWriteOnce]
              resources: {requests: {storage: 20Gi}}
              dataSourceRef: {apiGroup: volprime.io, kind: VolumeSource, name: model}

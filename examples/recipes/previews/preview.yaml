apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: postgres
        image: postgres:18
        command: [sh, -ec, 'chmod 0700 "$PGDATA"; exec postgres']
        env:
        - {name: PGDATA, value: /data/pgdata}
        readinessProbe:
          exec: {command: [pg_isready]}
          periodSeconds: 2
          timeoutSeconds: 5
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts:
        - {name: data, mountPath: /data}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 1Gi}}
      dataSourceRef: {apiGroup: volprime.io, kind: ClusterVolumeSource, name: shop}

{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: volprime
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: volprime
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      app.kubernetes.io/name: volprime
  template:
    metadata:
      labels:
        app.kubernetes.io/name: volprime
      annotations:
        volprime.io/worker-image: {{ quote $image }}
        {{- with .Values.workerDefaults }}
        checksum/worker-defaults: {{ toYaml . | sha256sum | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: volprime
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: volprime
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
      - name: controller
        image: {{ quote $image }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - controller
        - --worker-image=$(WORKER_IMAGE)
        - --leader-election
        - --http-endpoint=:8080
        {{- if .Values.workerDefaults }}
        - --worker-defaults=/etc/volprime/worker-defaults.yaml
        {{- end }}
        {{- if ne (.Values.catalogNamespace | default "volprime-catalog") "volprime-catalog" }}
        - --catalog-namespace={{ .Values.catalogNamespace }}
        {{- end }}
        {{- with .Values.copyLabels }}
        - {{ printf "--copy-labels=%s" (join "," .) | quote }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - name: WORKER_IMAGE
          valueFrom:
            fieldRef:
              fieldPath: metadata.annotations['volprime.io/worker-image']
        ports:
        - {name: http, containerPort: 8080}
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 20
          timeoutSeconds: 10
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
      {{- if .Values.workerDefaults }}
        volumeMounts:
        - {name: worker-defaults, mountPath: /etc/volprime}
      volumes:
      - name: worker-defaults
        configMap: {name: volprime-worker-defaults}
      {{- end }}

{{- $repository := required "image.repository is required: build the image with the Dockerfile, push it, and pass --set image.repository=REGISTRY/warmpod" .Values.image.repository }}
{{- range $service := include "warmpod.services" . | splitList " " }}
{{- $values := get $.Values $service }}
{{- $this := list $ $service }}
{{- $secrets := include "warmpod.secretFiles" $this | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "warmpod.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  # A new cache migrates the schema before it is ready, and old replicas serve until then.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "warmpod.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "warmpod.selector" $this | fromYaml) ($.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $.Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "warmpod.name" $ }}-{{ $service }}
      automountServiceAccountToken: {{ ne $service "prober" }}
      terminationGracePeriodSeconds: {{ add 30 ($values.shutdownDelaySeconds | default 0) }}
      {{- include "warmpod.podSettings" (list $ 65532) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "warmpod.selector" $this | nindent 14 }}
      containers:
        - name: {{ $service }}
          image: "{{ $repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [serve, {{ $service }}]
          env:
            {{- include "warmpod.natsEnv" $ | trim | nindent 12 }}
            {{- if ne $service "watcher" }}
            {{- include "warmpod.postgresEnv" $ | trim | nindent 12 }}
            {{- else if $.Values.namespaces }}
            - {name: WARMPOD_NAMESPACES, value: {{ join "," $.Values.namespaces | quote }}}
            {{- end }}
            {{- if eq $service "cache" }}
            {{- include "warmpod.cacheEnv" $ | trim | nindent 12 }}
            {{- end }}
            {{- with concat ($.Values.env | default list) ($values.env | default list) }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 9090}
            {{- if eq $service "cache" }}
            - {name: api, containerPort: 7070}
            {{- end }}
          livenessProbe:
            httpGet: {port: admin, path: /livez}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {port: admin, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson $values.resources }}
          {{- include "warmpod.containerSecurity" $ | nindent 10 }}
      {{- with $secrets }}
          volumeMounts:
            {{- range $name, $_ := . }}
            - {name: {{ $name }}, mountPath: /etc/warmpod/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $name, $source := . }}
        - name: {{ $name }}
          secret:
            secretName: {{ quote $source.secret }}
            defaultMode: 0440
            items:
              {{- range $source.files }}
              - {key: {{ quote . }}, path: {{ quote . }}}
              {{- end }}
        {{- end }}
      {{- end }}
{{- end }}

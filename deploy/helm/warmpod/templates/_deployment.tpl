{{/*
One service or adapter. Takes (list $ COMPONENT OWN), where OWN is YAML that says what sets it apart:
  args, env, ports  added to its container
  volumes           volume sources, by their folder under /etc/warmpod
  annotations       on its pods
  kubernetes        whether it calls the Kubernetes API
  stopSeconds       how long it may take to stop, after its shutdown delay
  stopsFirst        whether its old replicas are told to stop before new ones start
*/}}
{{- define "warmpod.deployment" }}
{{- $ := first . }}
{{- $component := index . 1 }}
{{- $own := last . | fromYaml }}
{{- with $own.Error }}{{ fail (printf "%s: %s" $component .) }}{{ end }}
{{- $values := get $.Values (include "warmpod.valuesKey" $component) }}
{{- $this := list $ $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "warmpod.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    {{- if $own.stopsFirst }}
    rollingUpdate: {maxUnavailable: 100%, maxSurge: 0}
    {{- else }}
    # A new cache migrates the schema before it is ready, and old replicas serve until then.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {{- include "warmpod.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "warmpod.selector" $this | fromYaml) ($.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with merge dict ($own.annotations | default dict) ($.Values.podAnnotations | default dict) }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "warmpod.name" $ }}-{{ $component }}
      automountServiceAccountToken: {{ $own.kubernetes }}
      terminationGracePeriodSeconds: {{ add ($own.stopSeconds | default 30) ($values.shutdownDelaySeconds | default 0) }}
      {{- include "warmpod.podSettings" (list $ 65532) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "warmpod.selector" $this | nindent 14 }}
      containers:
        - name: {{ $component }}
          image: {{ include "warmpod.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: {{ concat (list "serve" $component) ($own.args | default list) ($values.extraArgs | default list) | toJson }}
          env: {{- concat $own.env ($.Values.env | default list) ($values.env | default list) | toYaml | nindent 12 }}
          ports:
            - {name: admin, containerPort: 9090}
            {{- range $name, $port := $own.ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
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
      {{- with $own.volumes }}
          volumeMounts:
            {{- range $name, $_ := . }}
            - {name: {{ $name }}, mountPath: /etc/warmpod/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $name, $source := . }}
        - {{ merge (dict "name" $name) $source | toJson }}
        {{- end }}
      {{- end }}
{{- end }}

{{- define "warmpod.image" -}}
{{- $repository := required "image.repository is required: build the image with the Dockerfile, push it, and pass --set image.repository=REGISTRY/warmpod" .Values.image.repository -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Takes (list SECRET KEY...). Only the named keys are mounted, so a client never sees its server's private key. */}}
{{- define "warmpod.secretVolume" -}}
{{- $items := list }}
{{- range rest . }}{{ $items = append $items (dict "key" . "path" .) }}{{ end }}
{{- dict "secret" (dict "secretName" (first .) "defaultMode" 0440 "items" $items) | toJson }}
{{- end }}

{{- define "warmpod.functionRunner" }}
{{- $values := .Values.functionRunner }}
{{- if and .Values.namespaces (not (has $values.podNamespace .Values.namespaces)) }}
{{- fail (printf "functionRunner.podNamespace is %s, which is not served: add it to namespaces" $values.podNamespace) }}
{{- end }}
{{- if eq $values.podNamespace .Release.Namespace }}
{{- fail "functionRunner.podNamespace must not be the release's namespace: a pool there could mount warmpod's Secrets" }}
{{- end }}
kubernetes: true
ports: {grpc: 9445}
args:
  - --pod-namespace={{ $values.podNamespace }}
  - {{ printf "--default-image-prefix=%s" $values.defaultImagePrefix | quote }}
  {{- if $values.podCacheConfig }}
  - --pod-cache-config=/etc/warmpod/settings/pod-cache-config.yaml
  {{- end }}
  {{- if $values.binariesConfig }}
  - --config=/etc/warmpod/settings/config.yaml
  {{- end }}
  {{- if $values.registry.credentialsSecretName }}
  - --enable-private-registries=true
  - --registry-auth-secret-path=/etc/warmpod/registry-credentials/.dockerconfigjson
  {{- end }}
  {{- if $values.registry.caSecretName }}
  - --enable-private-registries-tls=true
  - --tls-secret-path=/etc/warmpod/registry-ca
  {{- end }}
env:
  {{- include "warmpod.clientEnv" . | nindent 2 }}
  - {name: WARMPOD_WRAPPER_IMAGE, value: {{ include "warmpod.image" . | quote }}}
  - {name: WARMPOD_MAX_POOLS, value: {{ $values.maxPools | int | quote }}}
  - {name: WARMPOD_SHUTDOWN_DELAY, value: {{ $values.shutdownDelaySeconds }}s}
  {{- with $values.allowedImagePrefixes }}
  - {name: WARMPOD_ALLOWED_IMAGE_PREFIXES, value: {{ join "," . | quote }}}
  {{- end }}
  {{- with $values.registry.plainHttp }}
  - {name: WARMPOD_PLAIN_HTTP_REGISTRIES, value: {{ join "," . | quote }}}
  {{- end }}
volumes:
  {{- include "warmpod.clientVolumes" . | nindent 2 }}
  {{- with $values.registry.credentialsSecretName }}
  registry-credentials: {{ include "warmpod.secretVolume" (list . ".dockerconfigjson") }}
  {{- end }}
  {{- with $values.registry.caSecretName }}
  registry-ca: {{ include "warmpod.secretVolume" (list . "ca.crt") }}
  {{- end }}
  {{- with print ($values.podCacheConfig | default "") ($values.binariesConfig | default "") }}
  settings: {configMap: {name: {{ include "warmpod.name" $ }}-function-runner}}
annotations: {checksum/settings: {{ sha256sum . | quote }}}
  {{- end }}
{{- end }}

{{- if (.Values.functionRunner).enabled }}
{{- $values := .Values.functionRunner }}
{{- $this := list . "function-runner" }}
{{- include "warmpod.deployment" (append $this (include "warmpod.functionRunner" .)) }}
---
apiVersion: v1
kind: Service
metadata: {{- include "warmpod.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "warmpod.selector" $this | nindent 4 }}
  ports:
    - {name: grpc, port: 9445, targetPort: grpc}
{{- if or $values.podCacheConfig $values.binariesConfig }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "warmpod.metadata" $this | nindent 2 }}
{{- $files := dict "pod-cache-config.yaml" $values.podCacheConfig "config.yaml" $values.binariesConfig }}
data:
  {{- range $name, $text := $files }}
  {{- with $text }}{{ dict $name . | toYaml | nindent 2 }}{{ end }}
  {{- end }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
# Porch's protocol has no authentication, so this is all that keeps others out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "warmpod.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "warmpod.selector" $this | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9445}]
      from: {{ toJson $values.callers }}
    - ports: [{port: 9090}]
{{- end }}
{{- end }}

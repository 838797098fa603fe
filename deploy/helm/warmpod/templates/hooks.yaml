{{- /* Takes a dict of root, name, events, namespaced, rules and args: a Job of `warmpod hook`, with its rights. */}}
{{- define "warmpod.hook" }}
{{- $ := .root }}
{{- $this := list $ .name }}
{{- $metadata := include "warmpod.metadata" $this | fromYaml }}
{{- $_ := set $metadata "annotations" (dict "helm.sh/hook" .events "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded") }}
{{- $kind := ternary "Role" "ClusterRole" .namespaced }}
{{- $ofRights := ternary $metadata (omit $metadata "namespace") .namespaced }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $ofRights | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- merge (dict "annotations" (dict "helm.sh/hook-weight" "1")) $ofRights | toYaml | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $metadata.name }}, namespace: {{ quote $.Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata: {{- merge (dict "annotations" (dict "helm.sh/hook-weight" "2" "helm.sh/hook-output-log-policy" "hook-failed")) $metadata | toYaml | nindent 2 }}
spec:
  # The program retries by itself, and a refusal is final.
  backoffLimit: 0
  # For tools that apply hooks as they are, and could not replace a finished Job.
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      # A mesh's sidecar would keep the Job from ending.
      labels: {{- merge (include "warmpod.selector" $this | fromYaml) (dict "sidecar.istio.io/inject" "false") ($.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations: {linkerd.io/inject: disabled}
    spec:
      serviceAccountName: {{ $metadata.name }}
      restartPolicy: Never
      {{- include "warmpod.podSettings" (list $ 65532) | nindent 6 }}
      containers:
        - name: {{ .name }}
          image: {{ include "warmpod.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: {{ concat (list "hook" .name) .args | toJson }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $.Values.provisioner.resources }}
          {{- include "warmpod.containerSecurity" $ | nindent 10 }}
{{- end }}

{{- /* Secrets are made in the cluster, because `helm template` would render new ones each time. */}}
{{- define "warmpod.prepareHook" }}
{{- $name := include "warmpod.name" . }}
{{- $secrets := list (printf "%s-ca" $name) }}
args:
  - --authority={{ $name }}-ca
  {{- range $link := list "api" "gateway" "e2b" "postgres" "nats" }}
  {{- with include "warmpod.generatedTlsSecret" (list $ $link) }}
  {{- $secrets = append $secrets . }}
  {{- $listens := has $link (list "api" "gateway" "e2b") }}
  - {{ printf "--%s-certificate=%s=%s" (ternary "listener" "server" $listens) . (include "warmpod.tlsHosts" (list $ $link)) | quote }}
  {{- if and $listens (not (get $.Values $link).tls.enabled) }}
  - --expect-tls={{ include "warmpod.listener" (list $ $link) }}={{ $link }}.tls.enabled
  {{- end }}
  {{- end }}
  {{- end }}
  {{- with include "warmpod.generatedPreviewsTlsSecret" . }}
  {{- $secrets = append $secrets . }}
  - {{ printf "--listener-certificate=%s=*.%s" . (urlParse $.Values.gateway.previews.url).hostname | quote }}
  {{- end }}
  {{- if not (or .Values.postgres.external.secretName .Values.postgres.passwordSecretName) }}
  {{- $secrets = append $secrets (printf "%s-postgres" $name) }}
  - --passwords={{ $name }}-postgres=password
  {{- end }}
  {{- if not .Values.nats.external.secretName }}
  {{- $secrets = append $secrets (printf "%s-nats-users" $name) }}
  - --passwords={{ $name }}-nats-users={{ include "warmpod.services" . | replace " " "," }}
  {{- end }}
  {{- if include "warmpod.exceptNamespace" . }}
  - --expect-no-pools
  {{- end }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson $secrets }}, verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-ca], verbs: [create, patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [warmpod.dev], resources: [warmpools], verbs: [list]}
{{- end }}

{{- /* Its rights are cluster-wide, because a listed namespace may be gone by then. */}}
{{- define "warmpod.leavePoolsHook" }}
{{- $provisioner := printf "%s-provisioner" (include "warmpod.name" .) }}
args:
  - --provisioner={{ $provisioner }}
  {{- range .Values.namespaces }}
  - --namespace={{ . }}
  {{- end }}
rules:
  - {apiGroups: [apps], resources: [deployments], resourceNames: [{{ $provisioner }}], verbs: [get]}
  - {apiGroups: [warmpod.dev], resources: [warmpools], verbs: [list, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, delete]}
{{- end }}

{{- $prepare := dict "name" "prepare" "events" "pre-install,pre-upgrade" "namespaced" true }}
{{- include "warmpod.hook" (set (include "warmpod.prepareHook" . | fromYaml | merge $prepare) "root" .) }}
{{- $leave := dict "name" "leave-pools" "events" "post-delete" "namespaced" false }}
{{- include "warmpod.hook" (set (include "warmpod.leavePoolsHook" . | fromYaml | merge $leave) "root" .) }}

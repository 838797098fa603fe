{{- define "warmpod.sandboxClaims" }}
{{- $values := .Values.sandboxClaims }}
kubernetes: true
# Replicas of two versions, or with other settings, would undo each other's writes.
stopsFirst: true
env:
  {{- include "warmpod.clientEnv" . | nindent 2 }}
  {{- include "warmpod.namespacesEnv" . | nindent 2 }}
  {{- with include "warmpod.exceptNamespace" . }}
  - {name: WARMPOD_EXCEPT_NAMESPACE, value: {{ quote . }}}
  {{- end }}
  - {name: WARMPOD_SYSTEM_NAMESPACE, value: {{ quote .Release.Namespace }}}
  - {name: WARMPOD_ROUTER_NAMESPACE, value: {{ quote $values.routerNamespace }}}
  - {name: WARMPOD_LABEL_DOMAINS, value: {{ join "," $values.labelDomains | quote }}}
  - {name: WARMPOD_DNS_SERVERS, value: {{ join "," $values.dnsServers | quote }}}
  - {name: WARMPOD_CLUSTER_DOMAIN, value: {{ quote $values.clusterDomain }}}
volumes:
  {{- include "warmpod.clientVolumes" . | nindent 2 }}
{{- end }}

{{- if (.Values.sandboxClaims).enabled }}
{{- include "warmpod.deployment" (list . "sandbox-claims" (include "warmpod.sandboxClaims" .)) }}
{{- end }}

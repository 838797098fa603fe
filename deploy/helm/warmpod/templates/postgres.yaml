{{- if not .Values.postgres.external.secretName }}
{{- $this := list . "postgres" }}
{{- $name := printf "%s-postgres" (include "warmpod.name" .) }}
{{- $tls := include "warmpod.tlsSecret" $this }}
{{- $access := "local all postgres peer\nhostssl warmpod warmpod all scram-sha-256\n" }}
{{- $files := dict "pg_hba.conf" $access "start.sh" (.Files.Get "files/start-postgres.sh") }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "warmpod.metadata" $this | nindent 2 }}
data: {{- toYaml $files | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "warmpod.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "warmpod.selector" $this | nindent 4 }}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "warmpod.metadata" $this | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{- include "warmpod.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "warmpod.selector" $this | nindent 8 }}
      annotations:
        checksum/config: {{ toJson $files | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      {{- include "warmpod.podSettings" (list . .Values.postgres.uid) | nindent 6 }}
      containers:
        - name: postgres
          image: {{ quote .Values.postgres.image }}
          command: [sh, /etc/warmpod/config/start.sh]
          args:
            - --listen_addresses=*
            - --unix_socket_directories=/tmp
            - --hba_file=/etc/warmpod/config/pg_hba.conf
            - --max_connections={{ int .Values.postgres.maxConnections }}
            - --ssl=on
            - --ssl_cert_file=/etc/warmpod/tls/tls.crt
            - --ssl_key_file=/etc/warmpod/tls/tls.key
          env:
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
            - {name: PGHOST, value: /tmp}
            - name: PASSWORD
              valueFrom: {{- include "warmpod.postgresPassword" . | nindent 16 }}
          ports:
            - {name: postgres, containerPort: 5432}
          # No liveness probe: a restart would only make a long crash recovery begin again.
          readinessProbe:
            exec: {command: [pg_isready, --quiet]}
            periodSeconds: 3
            timeoutSeconds: 5
          # On SIGTERM, PostgreSQL would wait for its clients to leave.
          lifecycle:
            preStop:
              exec: {command: [pg_ctl, stop, --mode=fast, --no-wait]}
          resources: {{ toJson .Values.postgres.resources }}
          {{- include "warmpod.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: config, mountPath: /etc/warmpod/config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/warmpod/tls, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: {{ quote $tls }}, defaultMode: 0440}}
        {{- include "warmpod.dataVolume" .Values.postgres.persistence }}
{{- end }}

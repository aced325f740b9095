{{- define "triage.publicUrl" -}}
{{- with .Values.gateway -}}
{{- if .publicUrl -}}
{{ .publicUrl }}
{{- else if and .ingress.enabled .ingress.host .ingress.tlsSecret (not (hasPrefix "*" .ingress.host)) -}}
https://{{ .ingress.host }}
{{- end -}}
{{- end -}}
{{- end }}
{{- define "triage.gateway" -}}
container:
  args: [gateway]
  {{- /* Keeps serving until the Service has stopped sending it requests. */}}
  lifecycle: {preStop: {sleep: {seconds: 3}}}
env:
  - name: TRIAGE_NAMESPACE
    valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
  - {name: TRIAGE_LISTEN, value: "0.0.0.0:8080"}
  - {name: TRIAGE_TOKENS_FILE, value: /etc/triage/gateway/tokens.yaml}
  - {name: TRIAGE_WEBHOOKS_FILE, value: /etc/triage/gateway/webhooks.yaml}
  - {name: TRIAGE_FORMATS_FILE, value: /etc/triage/formats/formats.yaml}
  {{- with include "triage.publicUrl" . }}
  - {name: TRIAGE_PUBLIC_URL, value: {{ quote . }}}
  {{- end }}
  {{- if (.Values.gateway.signOn).issuer }}
  {{- $_ := required "gateway.signOn needs gateway.publicUrl" (include "triage.publicUrl" .) }}
  - {name: TRIAGE_SIGN_ON, value: {{ toJson .Values.gateway.signOn | replace "$" "$$" | quote }}}
  - {name: TRIAGE_CLIENT_SECRET_FILE, value: /etc/triage/gateway/client-secret}
  {{- end }}
  {{- with .Values.gateway.retention }}
  - {name: TRIAGE_RETENTION, value: {{ quote . }}}
  {{- end }}
ports:
  - {name: http, containerPort: 8080}
volumeMounts:
  - {name: gateway, mountPath: /etc/triage/gateway, readOnly: true}
  - {name: formats, mountPath: /etc/triage/formats, readOnly: true}
volumes:
  - name: gateway
    secret: {secretName: {{ quote .Values.gateway.existingSecret }}, optional: true}
  - name: formats
    configMap: {name: triage-formats}
{{- end }}
{{- if .Values.gateway.enabled }}
{{ include "triage.deployment" (list . "gateway" (include "triage.gateway" .)) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "triage.metadata" (list . "formats") | nindent 2 }}
data:
  formats.yaml: {{ .Values.gateway.formats | default list | toYaml | quote }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "triage.metadata" (list . "gateway") | nindent 2 }}
  {{- with .Values.gateway.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector:
    {{- include "triage.selector" (list . "gateway") | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.gateway.service.port }}
      targetPort: http
{{- end }}

{{- define "triage.operator" -}}
annotations:
  checksum/worker-template: {{ include "triage.workerTemplate" . | sha256sum | quote }}
container:
  args: [operator]
env:
  - name: TRIAGE_NAMESPACE
    valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
  - name: TRIAGE_WORKER_TEMPLATE
    value: /etc/triage/worker/template.yaml
  - name: TRIAGE_WORKER_IMAGE
    valueFrom: {configMapKeyRef: {name: triage-worker, key: image}}
  - name: TRIAGE_MAX_WORKER_CONNECTIONS
    value: {{ int .Values.database.maxWorkerConnections | quote }}
volumeMounts:
  - {name: worker, mountPath: /etc/triage/worker, readOnly: true}
volumes:
  - {name: worker, configMap: {name: triage-worker}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "triage.metadata" (list . "worker") | nindent 2 }}
data:
  {{- /* Kustomize can rewrite this key, but not the image inside the template. */}}
  image: {{ include "triage.image" . | quote }}
  template.yaml: |
    {{- include "triage.workerTemplate" . | nindent 4 }}
---
{{ include "triage.deployment" (list . "operator" (include "triage.operator" .)) }}

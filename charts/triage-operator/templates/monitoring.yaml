{{- with .Values.monitoring }}
{{- if .podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "triage.metadata" (list $ "monitoring" "triage-operator" .podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: triage-operator
  podTargetLabels: [app.kubernetes.io/component]
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .podMonitor.interval }}
{{- end }}
{{- if .rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "triage.metadata" (list $ "monitoring" "triage-operator" .rules.labels) | nindent 2 }}
spec:
  {{- $.Files.Get "monitoring/rules.yaml"
    | replace "$NAMESPACE" $.Release.Namespace
    | replace "$LIVE_QUEUES" .rules.liveQueues
    | replace "$MAX_WAIT" (int .rules.maxWaitSeconds | toString)
    | replace "$GATEWAYS" (ternary (int $.Values.gateway.replicas) 0 $.Values.gateway.enabled | toString)
    | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "triage.metadata" (list $ "monitoring" "triage-dashboard" .dashboard.labels) | nindent 2 }}
data:
  triage-operator.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}

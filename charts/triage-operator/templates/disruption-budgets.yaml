{{- if .Values.disruptionBudgets.enabled }}
{{- range include "triage.roles" . | splitList " " }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "triage.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: {{ eq . "worker" | ternary "25%" 1 }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "triage.selector" (list $ .) | nindent 6 }}
{{- end }}
{{- end }}

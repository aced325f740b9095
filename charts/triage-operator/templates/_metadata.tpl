{{/*
Templates that describe one role take (list $ "ROLE").
Names are fixed, because a namespace holds one release.
*/}}

{{- define "triage.selector" -}}
app.kubernetes.io/name: triage-operator
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* (list $ "COMPONENT" "NAME" LABELS), where the last two are optional. */}}
{{- define "triage.metadata" -}}
{{- $ := first . }}
{{- $component := index . 1 }}
{{- $optional := concat (slice . 2) (list nil nil) -}}
name: {{ index $optional 0 | default (print "triage-" $component) }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "triage.selector" (list $ $component) | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
  helm.sh/chart: {{ print $.Chart.Name "-" $.Chart.Version | replace "+" "_" | trunc 63 | quote }}
  {{- with index $optional 1 }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "triage.image" -}}
{{- /* A values file turns an unquoted numeric tag into a float. */ -}}
{{ .Values.image.repository }}:{{ kindIs "float64" .Values.image.tag | ternary (int64 .Values.image.tag) .Values.image.tag }}
{{- end }}

{{- define "triage.roles" -}}
operator worker{{ if .Values.gateway.enabled }} gateway{{ end }}
{{- end }}

{{- define "triage.worker" -}}
{{- $ca := include "triage.caSource" .Values.model.ca -}}
env:
  {{- with .Values.model.proxy.url }}
  - {name: HTTPS_PROXY, value: {{ quote . }}}
  - {name: HTTP_PROXY, value: {{ quote . }}}
  - {name: NO_PROXY, value: {{ quote $.Values.model.proxy.noProxy }}}
  {{- end }}
  - {name: TRIAGE_INSTALL_FILE, value: /etc/triage/install/image}
  {{- if $ca }}
  - {name: TRIAGE_MODEL_CA_FILE, value: /etc/triage/model-ca/ca.crt}
  {{- end }}
volumeMounts:
  - {name: install, mountPath: /etc/triage/install, readOnly: true}
  {{- if $ca }}
  - {name: model-ca, mountPath: /etc/triage/model-ca, readOnly: true}
  {{- end }}
volumes:
  {{- /* The kubelet empties an optional volume once its ConfigMap is gone, and workers then stop. */}}
  - {name: install, configMap: {name: triage-worker, optional: true}}
  {{- if $ca }}
  - name: model-ca
    projected:
      sources:
        {{- $ca | nindent 8 }}
  {{- end }}
{{- end }}

{{/* What the operator builds each queue's pods from. A TriageQueue cannot change its image, env or volumes. */}}
{{- define "triage.workerTemplate" -}}
{{ include "triage.pod" (list . "worker" (include "triage.worker" .)) }}
{{- end }}

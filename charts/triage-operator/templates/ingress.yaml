{{- if and .Values.gateway.enabled .Values.gateway.ingress.enabled }}
{{- with .Values.gateway.ingress }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "triage.metadata" (list $ "gateway") | nindent 2 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ quote .tlsSecret }}
  {{- end }}
  rules:
    - host: {{ required "set gateway.ingress.host" .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: triage-gateway
                port: {name: http}
{{- end }}
{{- end }}

# A webhook receiver that writes each delivery to a file. The tests also make requests from it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: receiver
data:
  hook: |
    #!/bin/sh
    body=$(head -c "$CONTENT_LENGTH")
    printf '%s %s.%s.%s\n' "$HTTP_WEBHOOK_SIGNATURE" "$HTTP_WEBHOOK_ID" "$HTTP_WEBHOOK_TIMESTAMP" "$body" >>/tmp/deliveries
    printf 'Content-Type: text/plain\r\n\r\n'
---
apiVersion: v1
kind: Pod
metadata:
  name: receiver
  labels: {app.kubernetes.io/name: receiver}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: receiver
      image: docker.io/library/busybox:1.37
      command: [httpd, -f, -p, "0.0.0.0:8000", -h, /www]
      volumeMounts: [{name: hook, mountPath: /www/cgi-bin}]
      securityContext:
        {runAsUser: 65534, runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
  volumes: [{name: hook, configMap: {name: receiver, defaultMode: 0555}}]
---
apiVersion: v1
kind: Service
metadata:
  name: receiver
spec:
  selector: {app.kubernetes.io/name: receiver}
  ports: [{port: 8000}]

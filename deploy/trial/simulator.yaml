apiVersion: apps/v1
kind: Deployment
metadata:
  name: triage-simulator
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: triage-simulator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: triage-simulator}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: simulator
          image: localhost/triage-operator:dev
          args: [simulate, --listen=0.0.0.0:8089, --latency=5s]
          readinessProbe:
            tcpSocket: {port: 8089}
            periodSeconds: 1
            timeoutSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 32Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: triage-simulator
spec:
  selector: {app.kubernetes.io/name: triage-simulator}
  ports:
    - port: 8089

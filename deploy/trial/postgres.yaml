apiVersion: v1
kind: Secret
metadata:
  name: triage-database
stringData:
  password: trial-only
  uri: postgres://triage:trial-only@triage-postgres/triage
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: triage-postgres
spec:
  strategy:
    type: Recreate
  selector:
    matchLabels: {app.kubernetes.io/name: triage-postgres}
  template:
    metadata:
      labels: {app.kubernetes.io/name: triage-postgres}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: docker.io/library/postgres:18
          env:
            - {name: PGDATA, value: /var/lib/postgresql/trial}
            - {name: POSTGRES_USER, value: triage}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: triage-database, key: password}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=triage]
            periodSeconds: 3
            timeoutSeconds: 10
          resources:
            requests: {cpu: 200m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
      volumes:
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: triage-postgres
spec:
  selector: {app.kubernetes.io/name: triage-postgres}
  ports:
    - port: 5432
---
# The password above is public, so keep other pods out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: triage-postgres
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: triage-postgres}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: triage-operator}

# Applied only once the release, and so the CRDs, are ready. `wait` reads each queue's Ready condition.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: triage-queues
  namespace: flux-system
spec:
  dependsOn:
    - name: triage-operator
  path: triage
  targetNamespace: triage
  sourceRef: {kind: GitRepository, name: triage}
  interval: 10m
  retryInterval: 1m
  prune: true
  wait: true
  timeout: 5m

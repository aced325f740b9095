# A Kustomization cannot depend on a HelmRelease, so this one wraps the release and waits for it.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: triage-operator
  namespace: flux-system
spec:
  sourceRef:
    kind: GitRepository
    name: triage
  path: deploy/flux/release
  interval: 10m
  retryInterval: 1m
  prune: true
  wait: true

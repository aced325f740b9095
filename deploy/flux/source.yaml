# Your repository: a copy of this chart under charts/, and your models and queues under triage/.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: triage
  namespace: flux-system
spec:
  url: https://git.example.com/security/triage.git
  ref:
    branch: main
  interval: 1m

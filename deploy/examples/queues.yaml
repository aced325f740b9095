# Live incidents go to `default`. Alerts over an hour old go to `backlog`,
# which uses whatever model capacity `default` leaves.
apiVersion: triagequeue.dev/v1alpha1
kind: TriageQueue
metadata:
  name: default
spec:
  modelRef:
    name: main
  priority: 10
  # openai.yaml's 200,000 tokens a minute are about 100 calls. At 17 s each, that is 28 at once.
  valve:
    concurrency: 32
  backlog:
    queue: backlog
    olderThan: 1h
---
apiVersion: triagequeue.dev/v1alpha1
kind: TriageQueue
metadata:
  name: backlog
spec:
  modelRef:
    name: main
  valve:
    concurrency: 32
  scaling:
    minReplicas: 0

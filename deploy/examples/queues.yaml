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
  valve:
    concurrency: 3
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
    concurrency: 2
  scaling:
    minReplicas: 0

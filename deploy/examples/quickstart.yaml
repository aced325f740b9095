# One queue with a valve wide enough for 16 pods, and timers short enough to watch it scale.
# For production, start from queues.yaml.
apiVersion: triagequeue.dev/v1alpha1
kind: TriageQueue
metadata:
  name: default
spec:
  modelRef:
    name: main
  valve:
    concurrency: 64
  grouping:
    wait: 1s
  scaling:
    minReplicas: 0
    maxReplicas: 16
    consecutiveSamples: 2
    sampleInterval: 1s
    hold: 10s
    halfLife: 5s
  worker:
    slots: 4

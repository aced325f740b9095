# The stand-in provider of deploy/trial. Its verdicts are made up, and marked as simulated.
apiVersion: triagequeue.dev/v1alpha1
kind: TriageModel
metadata:
  name: main
spec:
  api: OpenAI
  baseUrl: http://triage-simulator:8089/v1
  model: simulator

# A throwaway Postgres and a simulated model, for trying the operator. The data ends with the pod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - postgres.yaml
  - simulator.yaml

# shellcheck shell=bash disable=SC2154 # tests/e2e/run sets work and background.

# As a GitOps tool would.
sync_fallback() {
  kubectl apply --server-side --force-conflicts --field-manager kustomize-controller -f - <<YAML
apiVersion: triagequeue.dev/v1alpha1
kind: TriageModel
metadata: {name: spare}
spec: {baseUrl: "http://triage-spare:8089/v1", model: spare}
---
apiVersion: triagequeue.dev/v1alpha1
kind: TriageQueue
metadata: {name: failover}
spec:
  modelRef: {name: main}
  fallback: {modelRefs: [{name: spare}]}
  emergencyStop: {probeAfter: 2s}
YAML
}

# decided_by MODEL TENANT: five new incidents are all decided by that model, at their first attempt.
decided_by() {
  enqueue "$2" 5 failover
  decided "$2" 5
  check is "$1|1" sql "SELECT DISTINCT model_ref, attempts FROM triage.verdicts WHERE tenant = '$2'"
}

is_out() { kubectl get "triagemodel/$1" -o jsonpath='{.status.conditions[?(@.type=="OutOfService")].status}'; }

a_failover_and_its_return_happen_under_gitops() {
  local before syncing queue=triagequeue.dev/queue=failover
  sed "s/triage-simulator/triage-spare/; s|localhost/triage-operator:dev|$IMAGE|; s/latency=5s/latency=100ms/" \
    deploy/trial/simulator.yaml | kubectl apply -f -
  rolled_out triage-spare app.kubernetes.io/name=triage-spare
  sync_fallback
  ready failover
  rolled_out failover-worker "$queue"
  before=$(lives "$queue")
  while sleep 1 && [[ ! -e $work/synced ]]; do sync_fallback; done &
  syncing=$!
  background+=("$syncing")

  simulate --outage
  decided_by spare outage
  eventually is True is_out main
  simulate --latency=100ms
  eventually is False is_out main
  decided_by main recovered

  kubectl exec deployment/triage-gateway -- triage model pause main --reason e2e
  decided_by spare model-held
  kubectl exec deployment/triage-gateway -- triage model resume main
  check is "$before" lives "$queue"
  # Killing it could leave an apply running, which would bring the queue back.
  touch "$work/synced"
  wait "$syncing"
  kubectl delete triagequeue/failover triagemodel/spare deployment/triage-spare service/triage-spare
  eventually is 0 count_pods "$queue"
}

healthy_operators_log_no_error() {
  refute grep 'LeaseManager' <<<"$(kubectl logs --selector "$(role operator)" --tail -1)"
}

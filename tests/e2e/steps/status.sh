# shellcheck shell=bash disable=SC2154 # tests/e2e/run and lib.sh set the shared variables.

pods_that_cannot_start_show_in_status() {
  kubectl create quota no-pods --hard pods=0
  eventually is 0 kubectl get quota/no-pods -o jsonpath='{.status.hard.pods}'
  apply_queue refused
  eventually is PodRefused why_unready refused
  kubectl delete quota/no-pods triagequeue/refused

  kubectl set env deployment/triage-operator TRIAGE_WORKER_IMAGE=localhost/triage-operator:no-such-tag
  eventually is ImagePullFailed why_unready default
}

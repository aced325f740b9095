# shellcheck shell=bash disable=SC2154 # tests/e2e/run and lib.sh set the shared variables.

a_backlog_scales_from_zero_to_eight_and_back() {
  local used
  patch_queue '{"scaling": {"hold": "5s", "halfLife": "2s"}}'
  simulate --latency=600ms
  eventually is 0 count_pods "$(role worker)"
  enqueue backlog 2000
  decided backlog 2000
  used=$(sql "SELECT count(DISTINCT split_part(worker, '/', 1)) FROM triage.calls WHERE tenant = 'backlog'")
  note "$used pods gave verdicts, with up to $(provider .peak_in_flight) calls at once"
  # More calls at once than 7 pods have slots.
  check at_least 29 provider .peak_in_flight
  check at_least 8 echo "$used"
  check grep -q PWQD <<<"$(kubectl get events --field-selector reason=ScaledUp)"
  eventually is 0 count_pods "$(role worker)"
}

rollouts_and_scale_downs_cut_no_call_off() {
  local old
  # The pods have twice the valve's slots, and more while they surge.
  patch_queue '{"valve": {"concurrency": 4}}'
  workers 2
  simulate --latency=8s --latency-spread=0
  enqueue slow 8
  eventually is 4 provider .in_flight

  old=$(pods "$(role worker)")
  kubectl rollout restart deployment/default-worker
  rolled_out default-worker "$(role worker)"
  refute grep -Fx "$old" <<<"$(pods "$(role worker)")"
  decided slow 8

  # Nothing waits now, so only the last call can keep a pod alive.
  enqueue last 1
  eventually is 1 provider .in_flight
  patch_queue '{"scaling": {"minReplicas": 0, "hold": "1s", "halfLife": "1s"}}'
  eventually is 0 kubectl get deployment/default-worker -o jsonpath='{.spec.replicas}'
  check is 0 provider .in_flight
  decided last 1
  check is '9 0 4' provider '"\(.calls) \(.abandoned) \(.peak_in_flight)"'
}

deleted_pods_and_an_upgrade_lose_nothing() {
  local leader
  patch_queue '{"valve": {"concurrency": 6}}'
  workers 2
  simulate --latency=1s
  serve_postgres_over_tls
  enqueue upgrade 600
  eventually at_least 1 verdicts upgrade

  leader=$(leader)
  kubectl delete pods --selector "$(role worker)" --wait=false
  kubectl delete pod "$leader" --wait=false
  eventually leader_is_not "$leader"

  # A database CA changes the pods of every role.
  helm upgrade triage charts/triage-operator --reuse-values --wait --timeout "${patience}s" \
    --set database.ca.secret=database-ca,networkPolicy.enabled=true,monitoring.dashboard.enabled=true
  eventually grep_workers TRIAGE_DATABASE_CA_FILE
  rolled_out default-worker "$(role worker)"
  note "$(verdicts upgrade) of 600 were decided when the upgrade ended"
  check is 6 provider .peak_in_flight

  patch_queue '{"valve": {"concurrency": 64}, "worker": {"slots": 32}}'
  decided upgrade 600
  check is '600 0' provider '"\(.calls) \(.abandoned)"'
  eventually is t sql 'SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE client_addr IS NOT NULL'
}

leader() { kubectl get lease/triage-operator -o jsonpath='{.spec.holderIdentity}'; }
leader_is_not() { [[ $(leader) =~ ^triage-operator- && $(leader) != "$1" ]]; }
grep_workers() { grep -q "$1" <<<"$(kubectl get deployment/default-worker -o yaml)"; }

workers_go_on_without_an_operator() {
  kubectl scale deployment/triage-operator --replicas 0
  eventually is 0 count_pods "$(role operator)"
  enqueue orphaned 20
  decided orphaned 20

  patch_queue '{"priority": 1}'
  apply_queue unseen
  refute ready default 1
  refute ready unseen 1
  kubectl delete triagequeue/unseen
  kubectl scale deployment/triage-operator --replicas 2
  ready default
}

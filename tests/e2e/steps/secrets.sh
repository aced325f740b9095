# shellcheck shell=bash disable=SC2154 # tests/e2e/run and lib.sh set the shared variables.

put_secret() { kubectl create secret generic "$@" --dry-run=client -o yaml | kubectl apply --server-side --force-conflicts -f -; }

apply_model_with_key() {
  { cat deploy/examples/simulator.yaml && echo '  apiKeySecretRef: {name: model, key: api-key}'; } | kubectl apply -f -
}

serve_postgres_over_tls() {
  local file new=(openssl req -x509 -newkey rsa:2048 -nodes -days 2)
  "${new[@]}" -subj /CN=e2e-ca -keyout "$work/ca.key" -out "$work/ca.crt" 2>/dev/null
  "${new[@]}" -subj /CN=triage-postgres -keyout "$work/server.key" -out "$work/server.crt" -CA "$work/ca.crt" -CAkey "$work/ca.key" \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:triage-postgres 2>/dev/null
  # Not through standard input: containerd may close it early once a command redirects its output.
  for file in server.key server.crt; do
    kubectl exec deployment/triage-postgres -- sh -c "umask 077 && echo '$(<"$work/$file")' >\$PGDATA/$file"
  done
  sql 'ALTER SYSTEM SET ssl = on'
  sql 'SELECT pg_reload_conf()'
  put_secret database-ca --from-file "$work/ca.crt"
}

rotated_secrets_need_no_restart() {
  local before everyone=app.kubernetes.io/name=triage-operator
  patch_queue '{"retry": {"backoff": "1s"}, "emergencyStop": {"probeAfter": "1s"}}'
  workers 1
  apply_model_with_key
  eventually is SecretMissing why_unready default
  put_secret model --from-literal api-key=first-key
  rolled_out default-worker "$(role worker)"
  ready default
  before=$(lives "$everyone")

  simulate --latency=100ms --api-key=second-key
  enqueue rotated 5
  eventually at_least 1 provider .calls
  check is 0 verdicts rotated
  sql "ALTER ROLE triage PASSWORD 'second-password'"
  sql 'SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE client_addr IS NOT NULL'

  put_secret model --from-literal api-key=second-key
  put_secret triage-database --from-literal password=second-password \
    --from-literal uri=postgres://triage:second-password@triage-postgres/triage
  refresh_secrets
  decided rotated 5
  eventually post /v1/queues/default/concurrency '{"concurrency": 12}'
  check is "$before" lives "$everyone"

  { kubectl logs --selector "$everyone" --tail -1 && kubectl get triagequeues,triagemodels,events -o yaml; } >"$work/visible"
  refute grep -E "(first|second)-(key|password)|trial-only|$token" "$work/visible"
}

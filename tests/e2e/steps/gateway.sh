# shellcheck shell=bash disable=SC2154 # tests/e2e/run and lib.sh set the shared variables.

token=$(openssl rand -hex 24)
webhook_key=$(openssl rand -hex 16)

create_gateway_secret() {
  kubectl create secret generic triage-gateway \
    --from-literal "tokens.yaml=[{name: e2e, token: '$token', roles: [ingest, read, operate]}]" \
    --from-literal "webhooks.yaml=[{name: e2e, url: 'http://receiver:8000/cgi-bin/hook', tenants: [hooked],
                     secret: 'whsec_$(printf %s "$webhook_key" | openssl base64 -A)'}]"
}

post() {
  fetch --header "Authorization: Bearer $token" --header 'Content-Type: application/json' \
    --post-data "$2" "http://triage-gateway:8080$1"
}

an_alert_reaches_the_webhook() {
  local signature signed
  refute fetch http://triage-gateway:8080/v1/queues
  check is 1 jq .accepted <<<"$(post '/v1/alerts?tenant=hooked' "$(head -n 1 deploy/examples/alerts.ndjson)")"
  decided hooked 1
  eventually kubectl exec receiver -- test -s /tmp/deliveries
  read -r signature signed <<<"$(kubectl exec receiver -- cat /tmp/deliveries)"
  check is "$signature" echo "v1,$(printf %s "$signed" | openssl dgst -sha256 -hmac "$webhook_key" -binary | openssl base64 -A)"
  check is "$(sql "SELECT verdict FROM triage.verdicts WHERE tenant = 'hooked'")" jq -r .data.verdict <<<"${signed#*.*.}"
}

the_command_line_works_through_kubectl_exec() {
  local triage=(kubectl exec -i deployment/triage-gateway -- triage)
  tail -n 1 deploy/examples/alerts.ndjson | "${triage[@]}" ingest - --tenant piped
  decided piped 1
  check grep -q piped <<<"$("${triage[@]}" verdicts --tenant piped </dev/null)"
  check grep -q default <<<"$("${triage[@]}" status </dev/null)"
  "${triage[@]}" pause default --reason exec --yes </dev/null
  check is exec kubectl get triagequeue/default -o jsonpath='{.status.hold.reason}'
  "${triage[@]}" resume default </dev/null
}

a_valve_turned_in_the_console_shows_in_kubectl() {
  local port
  kubectl label triagequeue/default kustomize.toolkit.fluxcd.io/name=e2e
  kubectl port-forward service/triage-gateway :8080 >"$work/forwarded" &
  background+=($!)
  eventually grep -q 127.0.0.1 "$work/forwarded"
  port=$(sed -n 's/.*127.0.0.1:\([0-9]*\).*/\1/p' "$work/forwarded")
  check env GATEWAY="http://127.0.0.1:$port" TOKEN="$token" node tests/browser/cluster.js
  kubectl label triagequeue/default kustomize.toolkit.fluxcd.io/name-
  check is 'analyst|Seen in a browser' sql "SELECT source, rationale FROM triage.verdicts WHERE tenant = 'piped'"
  check is 37 kubectl get triagequeue/default -o jsonpath='{.spec.valve.concurrency}'
  eventually table_shows '[ /]37 '

  eventually post /v1/queues/default/pause '{"reason": "e2e", "confirm": true}'
  eventually table_shows Paused
  eventually post /v1/queues/default/resume '{}'
}

table_shows() { grep -E "$1" <<<"$(kubectl get tq default --no-headers)"; }

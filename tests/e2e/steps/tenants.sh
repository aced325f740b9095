# shellcheck shell=bash

declared_post() {
  fetch --header "Authorization: Bearer $1" --post-data "{\"title\": \"Alert $RANDOM\", \"host\": \"h$RANDOM\"}" \
    http://triage-gateway:8080/v1/alerts
}

is_refused() { [[ $(fetch --header "Authorization: Bearer $1" http://triage-gateway:8080/v1/me 2>&1) == *401* ]]; }

one_resource_onboards_a_tenant() {
  local made token deleted
  made=$(kubectl exec deployment/triage-gateway -- triage tenant token siem -o json)
  token=$(jq -r .token <<<"$made")
  kubectl apply -f - <<YAML
apiVersion: triagequeue.dev/v1alpha1
kind: TriageTenant
metadata: {name: declared}
spec:
  note: jump-1 is the admins' host
  budget: {tokensPerDay: 3000}
  tokens: [$(jq -c .entry <<<"$made")]
YAML
  kubectl wait triagetenant/declared --for condition=Ready --timeout 60s
  check declared_post "$token"
  refute is_refused "$token"
  decided declared 1
  check is t sql "SELECT prompt LIKE '%jump-1 is the admins%' FROM triage.calls WHERE tenant = 'declared'"

  enqueue declared 10
  kubectl wait triagetenant/declared --for condition=OverBudget --timeout 90s
  check is t sql "SELECT DISTINCT sum(input_tokens + output_tokens) <= 3000 FROM triage.calls WHERE tenant = 'declared'
                  GROUP BY triage.utc_day(ended_at)"

  kubectl delete triagetenant/declared
  deleted=$SECONDS
  eventually is_refused "$token"
  note "the token was refused $((SECONDS - deleted)) s after the deletion"
  decided declared 11
}

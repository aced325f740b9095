# shellcheck shell=bash disable=SC2154 # tests/e2e/run sets work and namespace.

# Only a failing test waits this long.
readonly patience=180

fail() { echo "e2e: FAILED: $*" >&2 && exit 1; }
note() { echo "e2e:     $*" >&2; }

# is VALUE COMMAND...: the command prints exactly VALUE.
is() {
  local got
  got=$("${@:2}") || return
  [[ $got == "$1" ]] || { echo "got '$got'" >&2 && return 1; }
}

# at_least NUMBER COMMAND...
at_least() {
  local got
  got=$("${@:2}") || return
  ((got >= $1)) || { echo "got '$got'" >&2 && return 1; }
}

check() { "$@" || fail "$*"; }
refute() { ! "$@" 2>/dev/null || fail "should have failed: $*"; }

eventually() {
  local deadline=$((SECONDS + patience))
  until "$@" 2>"$work/last-try"; do
    ((SECONDS < deadline)) || fail "timed out: $*: $(cat "$work/last-try")"
    sleep 0.5
  done
}

sql() { kubectl exec deployment/triage-postgres -- psql -U triage -XAtq -v ON_ERROR_STOP=1 -c "$1"; }

# Makes a request from inside the cluster, with wget's arguments.
fetch() { kubectl exec receiver -- wget -qO- "$@"; }

# enqueue TENANT COUNT [QUEUE]: each step has a tenant of its own, by which it counts verdicts.
enqueue() {
  sql "SELECT count(triage.enqueue('${3:-default}', '$1', n::text, jsonb_build_object('title', 'Failed login ' || n)))
       FROM generate_series(1, $2) n"
}

verdicts() { sql "SELECT count(*) FROM triage.verdicts WHERE tenant = '$1'"; }

# decided TENANT COUNT: every incident gets exactly one verdict, from the model.
decided() {
  eventually at_least "$2" verdicts "$1"
  check is "$2|$2|$2" sql "SELECT count(*), count(DISTINCT incident_id), count(*) FILTER (WHERE source = 'model')
                           FROM triage.verdict_log WHERE tenant = '$1'"
}

role() { echo "app.kubernetes.io/component=$1"; }
pods() { kubectl get pods --selector "$1" -o name; }
count_pods() { pods "$1" | awk 'END {print NR}'; }

# Prints what changes when a pod is replaced or restarted.
lives() { kubectl get pods --selector "$1" -o jsonpath='{range .items[*]}{.metadata.uid} {.status.containerStatuses[0].restartCount} {end}'; }

# A changed Secret reaches a pod within 90 s, or at once when the pod changes.
refresh_secrets() { kubectl annotate pods --overwrite --selector app.kubernetes.io/name=triage-operator "e2e/refreshed=$RANDOM"; }

# rolled_out DEPLOYMENT SELECTOR: the new pods are ready and the old ones are gone.
rolled_out() {
  kubectl rollout status "deployment/$1" --timeout "${patience}s"
  eventually is "$(kubectl get "deployment/$1" -o jsonpath='{.spec.replicas}')" count_pods "$2"
}

ready() { kubectl wait "triagequeue/$1" --for condition=Ready --timeout "${2:-$patience}s"; }
why_unready() { kubectl get "triagequeue/$1" -o jsonpath='{.status.conditions[?(@.type=="Ready")].reason}'; }
patch_queue() { kubectl patch triagequeue/default --type merge --patch "{\"spec\": $1}"; }
apply_queue() { sed "s/name: default/name: $1/; s/minReplicas: 0/minReplicas: 1/" deploy/examples/quickstart.yaml | kubectl apply -f -; }

# workers COUNT: fixes the default queue's number of pods and waits for it.
workers() {
  patch_queue "{\"scaling\": {\"minReplicas\": $1, \"maxReplicas\": $1}}"
  eventually is "$1" kubectl get deployment/default-worker -o jsonpath='{.spec.replicas}'
  rolled_out default-worker "$(role worker)"
}

# Restarts the simulator with these arguments, which also clears its counters.
simulate() {
  local args
  args=$(printf '%s\n' simulate --listen=0.0.0.0:8089 "$@" | jq -Rn '[inputs]')
  kubectl patch deployment/triage-simulator --type json \
    --patch "[{\"op\": \"replace\", \"path\": \"/spec/template/spec/containers/0/args\", \"value\": $args}]"
  rolled_out triage-simulator app.kubernetes.io/name=triage-simulator
  eventually is 0 provider .in_flight
}

provider() { fetch http://triage-simulator:8089/stats | jq -r "$1"; }

# overlay FOLDER: applies a folder of deploy/ as a user's overlay would, with the image under test.
overlay() {
  mkdir -p "$work/overlay"
  cp -R crds deploy "$work/overlay"
  cat >"$work/overlay/kustomization.yaml" <<YAML
namespace: $namespace
resources: [$1]
images: [{name: localhost/triage-operator, newName: "${IMAGE%:*}", newTag: "${IMAGE##*:}"}]
YAML
  kubectl apply --server-side --kustomize "$work/overlay"
}

diagnose() {
  kubectl get triagequeues,deployments,pods -o wide
  kubectl get triagequeues -o jsonpath='{range .items[*]}{.metadata.name}: {.status}{"\n"}{end}'
  kubectl get events --sort-by .lastTimestamp | tail -n 15
  kubectl logs --selector app.kubernetes.io/name --prefix --tail 5
} >&2

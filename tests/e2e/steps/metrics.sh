# shellcheck shell=bash disable=SC2154 # tests/e2e/run and lib.sh set the shared variables.

prometheus_address=127.0.0.1:$((20000 + RANDOM % 10000))

# Scrapes the pods that the chart's PodMonitor selects, through the API server.
start_prometheus() {
  local proxy
  kubectl proxy --port 0 >"$work/proxy" 2>"$work/proxy.log" &
  background+=($!)
  eventually grep -q serve "$work/proxy"
  proxy=$(grep -oE '127.0.0.1:[0-9]+' "$work/proxy")
  cat >"$work/prometheus.yaml" <<YAML
global: {scrape_interval: 3s}
scrape_configs:
  - job_name: triage
    kubernetes_sd_configs: [{role: pod, api_server: "http://$proxy", namespaces: {names: [$namespace]}}]
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: triage-operator;metrics
      - {target_label: __address__, replacement: "$proxy"}
      - {target_label: namespace, replacement: $namespace}
      - {target_label: pod, source_labels: [__meta_kubernetes_pod_name]}
      - target_label: __metrics_path__
        source_labels: [pod]
        replacement: /api/v1/namespaces/$namespace/pods/\${1}:9090/proxy/metrics
YAML
  prometheus --config.file "$work/prometheus.yaml" --storage.tsdb.path "$work/tsdb" \
    --web.listen-address "$prometheus_address" >"$work/prometheus.log" 2>&1 &
  background+=($!)
}

# The query has had a value at some time during the test.
has_data() {
  local now
  now=$(date +%s)
  curl -fsS --noproxy '*' "http://$prometheus_address/api/v1/query_range" --data-urlencode "query=$1" \
    --data "start=$((now - SECONDS))&end=$now&step=3" | jq -e '[.data.result[].values[][1]] | any(. != "NaN")'
}

dashboard_and_rules_match_a_real_scrape() {
  local query monitoring=charts/triage-operator/monitoring
  # Only a model with a daily cap, and a tenant in trouble, have those metrics.
  kubectl patch triagemodel/main --type merge --patch '{"spec": {"limits": {"tokensPerDay": 1000000000}}}'
  kubectl apply -f - <<YAML
apiVersion: triagequeue.dev/v1alpha1
kind: TriageTenant
metadata: {name: troubled}
spec: {budget: {tokensPerDay: 1}, expectAlertsWithin: 1s}
YAML
  kubectl wait triagetenant/troubled --for condition=Ready --timeout "${patience}s"
  enqueue troubled 1
  {
    jq -r --arg namespace "$namespace" '.panels[].targets[].expr
      | gsub("[$]namespace"; $namespace) | gsub("[$]queue"; ".*") | gsub("[$]__rate_interval"; "1m")' "$monitoring/dashboard.json"
    grep -oE 'triage_[a-z_]+' "$monitoring/rules.yaml" | sort -u
    echo 'triage_webhook_deliveries_total{result="delivered"}'
  } >"$work/queries"
  check at_least 20 grep -c . "$work/queries"
  while read -r query; do eventually has_data "$query"; done <"$work/queries"
  note "$(grep -c . "$work/queries") queries have data"
  kubectl delete triagetenant/troubled
  decided troubled 1
  kill "${background[@]}"
  background=()
}

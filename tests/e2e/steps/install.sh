# shellcheck shell=bash disable=SC2154 # tests/e2e/run and lib.sh set the shared variables.

the_chart_installs_and_a_missing_database_heals() {
  kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=restricted
  create_gateway_secret
  helm install triage charts/triage-operator \
    --set "image.repository=${IMAGE%:*},image.tag=${IMAGE##*:},database.existingSecret=triage-database"
  kubectl wait crd/triagequeues.triagequeue.dev crd/triagemodels.triagequeue.dev --for condition=Established
  eventually kubectl apply -f tests/e2e/receiver.yaml -f deploy/examples/simulator.yaml -f deploy/examples/quickstart.yaml
  eventually is DatabaseUnavailable why_unready default

  overlay deploy/trial
  rolled_out triage-postgres app.kubernetes.io/name=triage-postgres
  refresh_secrets
  ready default
  rolled_out triage-operator "$(role operator)"
  rolled_out triage-gateway "$(role gateway)"
  check is '0 0 0 0' kubectl get pods --selector app.kubernetes.io/name=triage-operator \
    -o jsonpath='{.items[*].status.containerStatuses[0].restartCount}'
  start_prometheus
}

roles_grant_what_their_names_say() {
  local name
  for name in viewer valve-operator; do kubectl create rolebinding "$name" --role "triage-$name" --user "$name"; done
  eventually kubectl --as valve-operator annotate triagequeue/default e2e/touched=yes
  check kubectl --as viewer get triagequeues,triagemodels,events
  refute kubectl --as viewer annotate triagequeue/default e2e/viewed=yes
  refute kubectl --as valve-operator annotate triagemodel/main e2e/touched=yes
  refute kubectl auth can-i get secrets --as "system:serviceaccount:$namespace:triage-operator"
}

has_stopped_taking_work() {
  [[ $(kubectl logs deployment/default-worker) == *"the chart has been uninstalled"* ]]
}

uninstalling_keeps_the_data_and_kustomize_takes_over() {
  local before
  helm uninstall triage
  eventually is 0 count_pods "$(role operator)"
  eventually is 0 count_pods "$(role gateway)"
  refresh_secrets
  enqueue uninstalled 1
  eventually has_stopped_taking_work
  before=$(sql 'SELECT count(*) FROM triage.verdicts')
  check kubectl delete triagequeues,triagemodels --all --timeout "${patience}s"
  eventually is 0 count_pods "$(role worker)"
  check is "$before" sql 'SELECT count(*) FROM triage.verdicts'

  enqueue unattended 5
  overlay deploy/install
  apply_model_with_key
  apply_queue default
  decided unattended 5
}

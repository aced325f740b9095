# shellcheck shell=bash disable=SC2154 # tests/e2e/run and lib.sh set the shared variables.

readonly upgrade_valve=12

the_old_release_installs() {
  create_gateway_secret
  # Helm leaves CRDs that are already there to the release that made them.
  kubectl delete --ignore-not-found -f crds/
  overlay deploy/trial
  helm install triage "$OLD_RELEASE/charts/triage-operator" --wait --timeout "${patience}s" \
    --set "image.repository=${OLD_IMAGE%:*},image.tag=${OLD_IMAGE##*:},database.existingSecret=triage-database"
  eventually kubectl apply -f tests/e2e/receiver.yaml \
    -f "$OLD_RELEASE/deploy/examples/simulator.yaml" -f "$OLD_RELEASE/deploy/examples/quickstart.yaml"
  # With one attempt each, an attempt that the upgrade spent would show as a failure.
  patch_queue "{\"valve\": {\"concurrency\": $upgrade_valve}, \"retry\": {\"maxAttempts\": 1}, \"batch\": {\"itemTimeout\": \"10s\"}}"
  ready default
  workers 4
  check grep_workers "$OLD_IMAGE"
}

an_upgrade_under_load_costs_nothing() {
  simulate --latency=500ms
  enqueue upgrade 2000
  eventually at_least 200 verdicts upgrade

  helm upgrade triage charts/triage-operator --reuse-values --wait --timeout "${patience}s" \
    --set "image.repository=${IMAGE%:*},image.tag=${IMAGE##*:}"
  eventually grep_workers "$IMAGE"
  note "$(verdicts upgrade) of 2000 were decided when the workers began to roll"
  refute at_least 2000 verdicts upgrade

  decided upgrade 2000
  check is 2000 sql "SELECT count(*) FROM triage.verdicts WHERE attempts = 1"
  check is "$upgrade_valve" provider .peak_in_flight
  note "$(provider .calls) calls, with up to $(provider .peak_in_flight) at once"
  rolled_out default-worker "$(role worker)"
  ready default
}

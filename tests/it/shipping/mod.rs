//! The manifests in deploy/examples. tests/deploy and tests/e2e cover the chart.

use std::{fs, path::Path};

use triage_operator::api::Manifests;

fn examples(names: &[&str]) -> Manifests {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/examples");
    let mut manifests = Manifests::default();
    for name in names {
        let text = fs::read_to_string(folder.join(name).with_extension("yaml")).unwrap();
        manifests
            .add(&text)
            .unwrap_or_else(|error| panic!("{name}: {error}"));
    }
    manifests
}

#[test]
fn every_example_queue_works_with_every_example_model() {
    for queues in ["queues", "quickstart"] {
        for model in ["openai", "ollama", "simulator"] {
            let manifests = examples(&[queues, model]);
            assert!(manifests.queues.contains_key("default"));
            for queue in manifests.queues.values() {
                assert!(manifests.models.contains_key(&queue.model_ref.name));
            }
        }
    }
}

#[test]
fn old_alerts_go_to_a_queue_that_yields_to_the_live_one() {
    let queues = examples(&["queues"]).queues;
    let live = &queues["default"];
    let backlog = &queues[&live.backlog.as_ref().unwrap().queue];
    assert!(backlog.priority < live.priority);
}

#[test]
fn the_ollama_example_fits_its_default_context() {
    let model = &examples(&["ollama"]).models["main"];
    assert!(model.max_input_tokens + model.max_output_tokens <= 4096);
}

use clap::Parser;

use super::*;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: Args,
}

fn simulate(arguments: &[&str]) -> Result<Vec<Comparison>> {
    Command::parse_from([&["scaling", "--seeds", "3"], arguments].concat())
        .args
        .compare()
}

fn score(comparison: &Comparison, rule: Rule) -> Score {
    comparison
        .rules
        .iter()
        .find(|outcome| outcome.rule == rule)
        .unwrap()
        .mean
}

#[test]
fn the_scaler_costs_less_than_the_hpa_on_every_load_and_waits_about_as_long() {
    let comparisons = simulate(&[]).unwrap();
    assert_eq!(comparisons.len(), 5);
    for comparison in &comparisons {
        let (ours, hpa) = (score(comparison, Rule::Pwqd), score(comparison, Rule::Hpa));
        let context = format!("{}: {ours:?} against {hpa:?}", comparison.load);
        let allowance = (hpa.p95_wait_seconds * 0.06).max(5.0);
        assert!(ours.pod_minutes < hpa.pod_minutes, "{context}");
        assert!(
            ours.p95_wait_seconds <= hpa.p95_wait_seconds + allowance,
            "{context}"
        );
        assert!(
            comparison.load != "steady" || ours.reversals <= 2.0,
            "{context}"
        );
    }
    let svg = chart::draw(&comparisons).unwrap();
    assert!(svg.contains("provider-bound: pods") && svg.contains("HPA"));
}

#[test]
fn a_manifest_and_its_model_set_the_limits() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let object = |kind, name, spec| {
        format!(
            "---\n{{apiVersion: triagequeue.dev/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {spec}}}\n"
        )
    };
    let manifests = [
        object(
            "TriageModel",
            "m",
            "{baseUrl: 'http://m', model: m, limits: {concurrency: 12}}",
        ),
        object("TriageQueue", "narrow", "{modelRef: {name: m}}"),
        object(
            "TriageQueue",
            "wide",
            "{modelRef: {name: m}, valve: {concurrency: 64}}",
        ),
    ];
    std::fs::write(&file, manifests.concat()).unwrap();
    let path = file.path().to_str().unwrap();

    for (queue, most_pods) in [("narrow", 1), ("wide", 3)] {
        let spike = simulate(&["--load", "spike", "--queue", queue, "-f", path]).unwrap();
        let ours = spike[0].rules.last().unwrap();
        assert_eq!(
            ours.trace.iter().map(|second| second.pods).max(),
            Some(most_pods)
        );
    }
    let ambiguous = simulate(&["-f", path]).err().unwrap();
    assert_eq!(
        ambiguous.to_string(),
        "choose one of these with --queue: narrow, wide"
    );
}

//! The simulated provider, through the real client.

use std::time::Duration;

use triage_operator::api::{Dialect, TriageModelSpec};
use triage_operator::incident::Verdict;
use triage_operator::llm::{Ask, Client, FailureKind, Prompt};
use triage_operator::simulator::provider::{Behaviour, Outcome, Simulator, Stats};

use super::stub::{ask, endpoint, kind};
use crate::support::until;

const LONG_WINDOW: Duration = Duration::from_secs(3600);

async fn start(api: Dialect, behaviour: Behaviour) -> (Simulator, Client) {
    let simulator = Simulator::start(
        Behaviour {
            record: true,
            ..behaviour
        },
        ([127, 0, 0, 1], 0).into(),
    )
    .await
    .unwrap();
    let client = Client::new(endpoint(api, &simulator.base_url())).unwrap();
    (simulator, client)
}

#[tokio::test]
async fn both_routes_answer_record_and_charge_as_their_provider_does() {
    let alert = r#"{"process":"Mimikatz.exe","tag":"<<m:42>>"}"#;
    let prompt = Prompt::new("", alert, Ask::Full);
    for api in [Dialect::OpenAI, Dialect::Anthropic] {
        let (simulator, client) = start(api, Behaviour::default()).await;
        let reply = client.ask(&prompt, &TriageModelSpec::new("", "")).await;
        assert!(reply.simulated && reply.result.unwrap().rationale.starts_with("[simulated]"));
        let (call, usage) = (&simulator.calls()[0], reply.usage.unwrap());
        assert_eq!(call.outcome, Outcome::Answered(Verdict::TruePositive));
        assert_eq!(
            (
                call.markers.first().map(String::as_str),
                call.caller.as_deref()
            ),
            (Some("42"), Some("first-key"))
        );
        // Anthropic counts output against a limit of its own.
        let output = if api == Dialect::OpenAI { 2048 } else { 0 };
        assert_eq!(call.charged_tokens, u64::from(usage.input_tokens + output));
    }
}

#[tokio::test]
async fn a_spent_window_refuses_with_a_hint_and_its_limits() {
    for (requests, tokens, advertised) in [
        (Some(2), None, (None, None)),
        (None, Some(6000), (None, Some(100))),
    ] {
        let behaviour = Behaviour {
            requests,
            tokens,
            window: LONG_WINDOW,
            advertise: true,
            refusals_count: true,
            ..Behaviour::default()
        };
        let (simulator, client) = start(Dialect::OpenAI, behaviour).await;
        let replies = [ask(&client).await, ask(&client).await, ask(&client).await];
        let throttled = FailureKind::Throttled {
            retry_after: Some(Duration::from_secs(60)),
        };
        assert_eq!(replies.each_ref().map(kind), [None, None, Some(throttled)]);
        let limits = replies[0].advertised;
        assert_eq!(
            (limits.requests_per_minute, limits.tokens_per_minute),
            advertised
        );
        assert!(simulator.calls()[2].charged_tokens > 0);
    }
}

#[tokio::test]
async fn a_hung_call_holds_its_slot_until_the_client_gives_up() {
    let (simulator, client) = start(
        Dialect::OpenAI,
        Behaviour {
            concurrency: Some(1),
            hang_rate: 1.0,
            ..Behaviour::default()
        },
    )
    .await;
    let caller = client.clone();
    let hung = tokio::spawn(async move { ask(&caller).await });
    until("the call hangs", async || simulator.stats().in_flight == 1).await;
    assert_eq!(
        kind(&ask(&client).await),
        Some(FailureKind::Throttled { retry_after: None })
    );
    hung.abort();
    until("the slot is free", async || {
        simulator.stats().in_flight == 0
    })
    .await;
    let served: Stats = reqwest::get(format!("http://{}/stats", simulator.address()))
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!(
        (
            served.calls,
            served.refused,
            served.abandoned,
            served.peak_in_flight
        ),
        (2, 1, 1, 1)
    );
}

#[tokio::test]
async fn faults_apply_as_soon_as_they_are_set() {
    let plain = Behaviour::default;
    let (simulator, client) = start(Dialect::Anthropic, plain()).await;
    let faults = [
        (
            Behaviour {
                outage: true,
                ..plain()
            },
            Some(FailureKind::Transient),
        ),
        (
            Behaviour {
                error_rate: 1.0,
                ..plain()
            },
            Some(FailureKind::Transient),
        ),
        (
            Behaviour {
                poison: Some("backup".into()),
                ..plain()
            },
            Some(FailureKind::Transient),
        ),
        (
            Behaviour {
                poison: Some("arsenic".into()),
                ..plain()
            },
            None,
        ),
        (
            Behaviour {
                nonsense_rate: 1.0,
                ..plain()
            },
            Some(FailureKind::Malformed),
        ),
        (
            Behaviour {
                api_key: Some("another".into()),
                ..plain()
            },
            Some(FailureKind::Unavailable),
        ),
        (
            Behaviour {
                tokens: Some(10),
                ..plain()
            },
            Some(FailureKind::TooLarge),
        ),
    ];
    for (behaviour, outcome) in faults {
        simulator.set(behaviour.clone());
        assert_eq!(kind(&ask(&client).await), outcome, "{behaviour:?}");
    }
}

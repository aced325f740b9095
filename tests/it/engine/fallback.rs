//! A queue with two models, and real workers.

use std::time::Duration;

use tempfile::TempDir;
use triage_operator::{
    api::{FallbackWhen, Period},
    simulator::provider::Behaviour,
    status::scaling_input,
    store::QueueSample,
};

use crate::support::{Process, Rig, TestDb, at_once, recorded, to_spare, triage, until};

async fn rig(first: Behaviour, second: Behaviour, when: FallbackWhen) -> Rig {
    let timeout = if first.hang_rate > 0.0 { 3 } else { 60 };
    let mut rig = Rig::new(TestDb::new().await, first).await;
    rig.change_model(|model| model.limits = at_once(2)).await;
    rig.add_spare(second, at_once(3)).await;
    rig.queue("default", |spec| {
        (spec.fallback, spec.valve.concurrency) = (to_spare(when), 8);
        spec.batch.item_timeout = Period::secs(timeout);
        spec.emergency_stop.probe_after = Period::millis(200);
    })
    .await;
    rig
}

fn with(change: impl FnOnce(&mut Behaviour)) -> Behaviour {
    let mut behaviour = recorded(Duration::ZERO);
    change(&mut behaviour);
    behaviour
}

async fn sample(rig: &Rig) -> QueueSample {
    rig.db.store.sample_queue("default").await.unwrap().unwrap()
}

async fn decided_by(rig: &Rig, model: &str, tenant: &str) -> i64 {
    let at_first_attempt = "triage.verdicts WHERE source = 'model' AND attempts = 1";
    let rows = format!("{at_first_attempt} AND (model_ref, tenant) = ('{model}', '{tenant}')");
    rig.db.count(&rows).await
}

#[tokio::test]
async fn work_moves_to_the_next_model_and_comes_back_at_no_cost_in_attempts() {
    for failing in [
        with(|it| it.outage = true),
        with(|it| it.api_key = Some("another".into())),
        with(|it| it.hang_rate = 1.0),
        with(|it| it.overloaded = true),
    ] {
        let rig = rig(failing.clone(), with(|_| {}), FallbackWhen::Failing).await;
        rig.db.enqueue("default", "during", 30).await;
        let _workers = rig.workers("default", 2, 4);
        until("the spare has decided all", async || {
            decided_by(&rig, "spare", "during").await == 30
        })
        .await;
        until("status says so", async || {
            let sample = sample(&rig).await;
            sample.stop_cause().is_none()
                && sample
                    .explain()
                    .starts_with("Model spare stands in: main is out")
        })
        .await;

        rig.provider.set(with(|_| {}));
        until("the first is back", async || {
            sample(&rig).await.fallback_cause().is_none()
        })
        .await;
        rig.db.enqueue("default", "after", 10).await;
        rig.until_drained().await;
        assert_eq!(decided_by(&rig, "main", "after").await, 10, "{failing:?}");
    }
}

#[tokio::test]
async fn a_queue_stops_only_when_all_its_models_are_out_and_no_key_strays() {
    let out = || with(|it| it.outage = true);
    let rig = rig(out(), out(), FallbackWhen::Failing).await;
    rig.db.enqueue("default", "a", 3).await;
    let folder = TempDir::new().unwrap();
    let key = folder.path().join("key");
    std::fs::write(&key, "key-of-main").unwrap();
    let _worker = Process::start(
        rig.worker_command("default", 4)
            .arg("--api-key-file")
            .arg(key),
    );
    until("it stops", async || sample(&rig).await.state() == "Stopped").await;
    let said = sample(&rig).await.explain();
    assert!(
        said.contains("main is out") && said.contains("spare is out"),
        "{said}"
    );

    rig.spare().set(with(|_| {}));
    until("the spare decides", async || {
        decided_by(&rig, "spare", "a").await == 3
    })
    .await;
    assert_eq!(
        rig.provider.calls()[0].caller.as_deref(),
        Some("key-of-main")
    );
    assert!(rig.spare().calls().iter().all(|call| call.caller.is_none()));
}

#[tokio::test]
async fn busy_uses_both_quotas_and_prefers_the_first() {
    let slow = || recorded(Duration::from_millis(100));
    let rig = rig(slow(), slow(), FallbackWhen::Busy).await;
    let _worker = rig.workers("default", 1, 8);
    rig.db.enqueue("default", "few", 2).await;
    rig.until_drained().await;
    assert_eq!(decided_by(&rig, "main", "few").await, 2);

    rig.db.enqueue("default", "many", 40).await;
    rig.until_drained().await;
    let peaks = [&rig.provider, rig.spare()].map(|provider| provider.stats().peak_in_flight);
    assert_eq!(peaks, [2, 3]);
    assert_eq!(
        scaling_input(&sample(&rig).await).capacity.unwrap().calls,
        5.0
    );
}

#[tokio::test]
async fn an_incident_that_one_filter_refuses_tries_the_next_model() {
    let filtering = |text: &str| with(|it| it.filter = Some(text.into()));
    let rig = rig(
        filtering("exploit"),
        filtering("exploit kit"),
        FallbackWhen::Failing,
    )
    .await;
    for title in ["exploit", "exploit kit", "backup"] {
        let tenant = title.replace(' ', "-");
        rig.db
            .enqueue_payload(&tenant, serde_json::json!({"title": title}))
            .await;
    }
    let _worker = rig.workers("default", 1, 4);
    rig.until_drained().await;
    assert_eq!(decided_by(&rig, "spare", "exploit").await, 1);
    assert_eq!(decided_by(&rig, "main", "backup").await, 1);
    assert_eq!(
        rig.db
            .count("triage.verdicts WHERE (tenant, reason) = ('exploit-kit', 'refused')")
            .await,
        1
    );
}

#[tokio::test]
async fn a_hold_on_a_model_outlasts_its_manifest_being_applied() {
    let mut rig = rig(with(|_| {}), with(|_| {}), FallbackWhen::Failing).await;
    let url = rig.db.url.clone();
    let model = async |args: &[&str]| {
        let mut command = triage(&[&["model"], args].concat());
        let output = command.env("DATABASE_URL", &url).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let said = model(&["pause", "main", "--reason", "bad verdicts"]).await;
    assert!(
        said.contains("spare stands in") && said.contains("bad verdicts"),
        "{said}"
    );
    rig.change_model(|model| model.limits = at_once(4)).await;
    rig.db.enqueue("default", "held", 5).await;
    let _worker = rig.workers("default", 1, 4);
    rig.until_drained().await;
    assert_eq!(
        (
            decided_by(&rig, "spare", "held").await,
            rig.provider.stats().calls
        ),
        (5, 0)
    );

    model(&["pause", "spare", "--reason", "too"]).await;
    assert_eq!(sample(&rig).await.state(), "Paused");
    rig.db.enqueue("default", "back", 5).await;
    model(&["resume", "main"]).await;
    rig.until_drained().await;
    assert_eq!(decided_by(&rig, "main", "back").await, 5);
}

#[tokio::test]
async fn a_server_that_queues_costs_no_incident_an_attempt() {
    let queueing = Behaviour {
        room: Some(2),
        ..recorded(Duration::from_millis(500))
    };
    let rig = Rig::new(TestDb::new().await, queueing).await;
    rig.queue("default", |spec| {
        (spec.valve.concurrency, spec.batch.item_timeout) = (32, Period::millis(2500));
        spec.retry.backoff = Period::millis(10);
    })
    .await;
    rig.db.enqueue("default", "a", 80).await;
    let _worker = rig.workers("default", 1, 32);
    rig.until_drained().await;
    assert_eq!(decided_by(&rig, "main", "a").await, 80);
    assert!(sample(&rig).await.models[0].learned_concurrency < Some(10));
}

//! What is reserved against a model's limits, and when a learned one is forgotten.

use serde_json::json;
use triage_operator::store::{ModelSample, Obstacle, Outcome, Report};

use super::hand::{Hand, answered, ended, rig};
use crate::support::{Rig, until};

async fn model(rig: &Rig) -> ModelSample {
    rig.db.store.sample_models().await.unwrap().remove(0)
}

#[tokio::test]
async fn a_stray_refusal_is_soon_outgrown_and_an_idle_window_is_dropped() {
    let rig = rig(32, 32).await;
    rig.db.enqueue("default", "a", 1).await;
    let hand = Hand::new(&rig, "default", "w");
    let lease = hand.claim(1).await.remove(0);
    hand.exchange(&[ended(&lease, Outcome::Throttled)], 0).await;
    assert_eq!(model(&rig).await.learned_concurrency, Some(1));

    rig.db.enqueue("default", "a", 500).await;
    let mut leases = Vec::new();
    until("fifty are answered", async || {
        leases = hand.exchange(&answered(&leases), 32).await.leases;
        rig.db.count("triage.verdicts").await >= 50
    })
    .await;
    assert!(model(&rig).await.learned_concurrency >= Some(16));

    let night = "UPDATE triage.model_state
                 SET last_throttled_at = now() - interval '6 minutes', window_bound_at = now() - interval '6 minutes'";
    rig.db.execute(night).await;
    hand.claim(0).await;
    assert_eq!(model(&rig).await.learned_concurrency, None);
}

#[tokio::test]
async fn a_limit_that_answers_no_longer_state_is_dropped() {
    let rig = rig(3, 100).await;
    rig.db.enqueue("default", "a", 3).await;
    let hand = Hand::new(&rig, "default", "w");
    let leases = answered(&hand.claim(3).await);
    let stating = Report {
        advertised_requests: Some(30),
        ..leases[0].clone()
    };
    hand.exchange(&[stating, leases[1].clone()], 0).await;
    assert_eq!(model(&rig).await.requests_per_minute, Some(30));
    let later = "UPDATE triage.model_state SET advertised_at = now() - interval '6 minutes'";
    rig.db.execute(later).await;
    hand.exchange(&leases[2..], 0).await;
    assert_eq!(model(&rig).await.requests_per_minute, None);
}

#[tokio::test]
async fn the_output_cap_of_extra_body_and_the_tenants_note_are_reserved() {
    let mut rig = rig(3, 100).await;
    rig.change_model(|model| {
        model.limits.tokens_per_day = Some(1_000_000);
        model.max_output_tokens = 100;
        model.extra_body.insert("max_tokens".into(), json!(8000));
    })
    .await;
    let note = "x".repeat(3000);
    rig.db
        .store
        .set_tenant_note("a", Some(&note))
        .await
        .unwrap();
    rig.db.enqueue("default", "a", 1).await;
    Hand::new(&rig, "default", "w").claim(1).await;
    assert!((9000..9100).contains(&model(&rig).await.tokens_today));
}

#[tokio::test]
async fn a_backlog_leaves_part_of_the_daily_cap_to_live_work() {
    let mut rig = rig(3, 100).await;
    rig.change_model(|model| model.limits.tokens_per_day = Some(1_000_000))
        .await;
    let through_the_day: Vec<i64> = rig
        .db
        .scalar(
            "SELECT array_agg(triage.lower_priority_cap(1000, timestamptz 'epoch' + hour * interval '1 hour'))
             FROM unnest('{0, 12, 23.999}'::float8[]) hour",
        )
        .await;
    assert_eq!(through_the_day, [500, 750, 1000]);

    // Whatever the time of day.
    let at_midnight = "CREATE OR REPLACE FUNCTION triage.lower_priority_cap(cap bigint, at timestamptz)
                       RETURNS bigint LANGUAGE sql RETURN cap / 2;
                       UPDATE triage.model_state SET day = triage.utc_day(now()) + 1, day_tokens = 500000";
    rig.db.execute(at_midnight).await;
    rig.queue("backlog", |spec| spec.priority = -1).await;
    rig.db.enqueue("backlog", "a", 1).await;
    rig.db.enqueue("default", "b", 30).await;
    let (backlog, live) = (
        Hand::new(&rig, "backlog", "x"),
        Hand::new(&rig, "default", "y"),
    );
    let mut leases = Vec::new();
    for _ in 0..30 {
        let refused = backlog.exchange(&[], 1).await;
        assert_eq!(refused.blocked, Some(Obstacle::DailyTokens));
        leases = live.exchange(&answered(&leases), 1).await.leases;
        assert_eq!(leases.len(), 1);
    }
}

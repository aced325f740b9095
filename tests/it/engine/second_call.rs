//! `VerdictThenRationale`: the second call is admitted like any other, and the verdict does not depend on it.

use axum::{http::StatusCode, response::IntoResponse};
use triage_operator::{
    api::Calls,
    store::{Obstacle, Outcome, Report},
};

use super::hand::{Hand, ended, make_wants_last, rig};
use crate::models::stub::{Stub, completion, rig_on};
use crate::support::Rig;

/// Triages one incident. The rationale is asked for in vain the first `failures` times.
async fn triage(failures: usize, status: u16, code: &'static str) -> (Rig, Stub) {
    let asked = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let stub = Stub::start(move |seen| {
        let is_second = seen.body.contains("The verdict is true_positive");
        if is_second && asked.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < failures {
            let body = format!(r#"{{"error": {{"code": "{code}"}}}}"#);
            return (StatusCode::from_u16(status).unwrap(), body).into_response();
        }
        completion("true_positive")
    })
    .await;
    let rig = rig_on(&stub).await;
    rig.queue("default", |spec| {
        spec.prompt.calls = Calls::VerdictThenRationale
    })
    .await;
    rig.db.enqueue("default", "a", 1).await;
    let _worker = rig.workers("default", 1, 4);
    rig.until_drained().await;
    (rig, stub)
}

async fn purposes(rig: &Rig) -> String {
    let stored = "SELECT string_agg(purpose, ' ' ORDER BY lease) FROM triage.calls
                  WHERE incident_id IS NOT NULL AND prompt LIKE '%Failed login%' AND reply <> ''";
    rig.db.scalar(stored).await
}

#[tokio::test]
async fn both_calls_are_stored_and_the_first_is_not_repeated_when_the_second_fails() {
    let (rig, stub) = triage(1, 500, "server_error").await;
    assert_eq!(purposes(&rig).await, "verdict rationale rationale");
    let whole = "triage.verdict_log WHERE rationale = 'Because.' AND input_tokens = 180";
    assert_eq!(rig.db.count(whole).await, 1);
    let admitted: i64 = rig.db.scalar("SELECT starts FROM triage.model_state").await;
    assert_eq!(admitted as usize, stub.seen().len());
}

#[tokio::test]
async fn the_verdict_stands_with_a_note_when_no_rationale_is_to_be_had() {
    for (status, code, calls) in [
        (400, "content_filter", "verdict rationale"),
        (500, "server_error", "verdict rationale rationale"),
    ] {
        let (rig, _) = triage(usize::MAX, status, code).await;
        assert_eq!(purposes(&rig).await, calls);
        let kept = format!(
            "triage.verdicts WHERE verdict = 'true_positive' AND source = 'model' AND rationale LIKE '%no rationale%{code}%'"
        );
        assert_eq!(rig.db.count(&kept).await, 1);
    }
}

#[tokio::test]
async fn a_backlogs_second_calls_book_nothing_ahead_of_live_work() {
    let mut rig = rig(20, 100).await;
    make_wants_last(&rig).await;
    rig.queue("live", |spec| spec.priority = 10).await;
    rig.db.enqueue("default", "a", 9).await;
    rig.db.enqueue("live", "a", 1).await;
    let firsts = Hand::new(&rig, "default", "x").claim(9).await;
    rig.change_model(|model| model.limits.requests_per_minute = Some(1))
        .await;
    let (backlog, live) = (
        Hand::new(&rig, "default", "x"),
        Hand::new(&rig, "live", "y"),
    );
    let half_done = firsts.iter().map(|lease| Report {
        finished: false,
        ..ended(lease, Outcome::Answered)
    });
    assert_eq!(
        backlog
            .exchange(&Vec::from_iter(half_done), 9)
            .await
            .leases
            .len(),
        1
    );
    let soon = "triage.model_state WHERE next_request_at < now() + interval '62 seconds'";
    assert_eq!(rig.db.count(soon).await, 1);

    assert_eq!(
        live.exchange(&[], 1).await.blocked,
        Some(Obstacle::Requests)
    );
    rig.db
        .execute("UPDATE triage.model_state SET next_request_at = now()")
        .await;
    assert_eq!(
        backlog.exchange(&[], 8).await.blocked,
        Some(Obstacle::Priority)
    );
    assert_eq!(live.claim(1).await.len(), 1);
}

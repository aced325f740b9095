//! A later alert never slips under an earlier verdict.

use std::cell::Cell;
use std::collections::HashMap;

use triage_operator::api::Period;

use super::{Site, alert};

const WAITING: &str =
    "triage.waiting w JOIN triage.incidents i ON i.id = w.incident_id ORDER BY id";

#[tokio::test]
async fn an_alert_during_or_after_the_call_gets_a_verdict_of_its_own() {
    let site = Site::with(|queue| queue.grouping.repeat_after = Period::secs(0)).await;
    let send = async || site.send("a", &[alert("h", "r", "low", 0)]).await;
    send().await;
    let first = site.claim("default").await;
    send().await;
    site.answer("default", &first).await;
    site.answer("default", &site.claim("default").await).await;
    send().await;
    site.answer("default", &site.claim("default").await).await;

    let decided = "triage.incidents i JOIN triage.verdicts v ON v.incident_id = i.id ORDER BY id";
    assert_eq!(
        site.rows("id, alert_count, i.follows", decided).await,
        ["1 1", "2 1 1", "3 1 2"]
    );
}

#[tokio::test]
async fn a_repeat_waits_until_it_brings_a_new_rule_or_a_higher_severity() {
    let site = Site::new().await;
    for (host, rule, severity) in [("h1", "other", "low"), ("h2", "r", "high")] {
        site.send("a", &[alert(host, "r", "low", 1)]).await;
        site.answer("default", &site.claim("default").await).await;
        for _ in 0..2 {
            site.send("a", &[alert(host, "r", "low", 0)]).await;
        }
        let rested =
            "due_at = (SELECT first_event_at FROM triage.incidents WHERE id = i.follows) + '5 min'";
        assert_eq!(
            site.rows(&format!("alert_count, {rested}"), WAITING).await,
            ["2 t"]
        );

        site.send("a", &[alert(host, rule, severity, 0)]).await;
        assert_eq!(
            site.rows("alert_count, due_at <= now()", WAITING).await,
            ["3 t"]
        );
        site.answer("default", &site.claim("default").await).await;
    }
}

#[tokio::test]
async fn a_follow_up_in_a_replayed_backlog_does_not_wait() {
    let site = Site::with(|queue| queue.grouping.max_alerts = 1).await;
    site.send(
        "a",
        &[alert("h", "r", "low", 601), alert("h", "r", "low", 600)],
    )
    .await;
    assert_eq!(
        site.rows("follows, due_at <= now()", WAITING).await,
        ["t", "1 t"]
    );
}

#[tokio::test]
async fn no_alert_joins_an_incident_once_it_is_claimed() {
    let site = Site::with(|queue| queue.grouping.repeat_after = Period::secs(0)).await;
    let sending = Cell::new(3);
    let sender = async || {
        for _ in 0..25 {
            site.send("a", &[alert("h", "r", "low", 0)]).await;
        }
        sending.set(sending.get() - 1);
    };
    let worker = async {
        let mut judged = HashMap::new();
        while sending.get() > 0 || site.db.count("triage.waiting").await > 0 {
            for job in site.try_claim("default").await {
                let id = job.incident_id.unwrap();
                judged.insert(
                    id,
                    site.db
                        .count(&format!("triage.alerts WHERE incident_id = {id}"))
                        .await,
                );
                site.answer("default", &job).await;
            }
        }
        judged
    };
    let (judged, ..) = tokio::join!(worker, sender(), sender(), sender());
    assert_eq!(judged.values().sum::<i64>(), 75);
}

//! Databases that cannot hold every character.

use axum::{Json, response::IntoResponse};
use reqwest::Method;
use serde_json::json;
use triage_operator::simulator::provider::Behaviour;

use crate::engine::hand::rig;
use crate::gateway::harness::{ADMIN, Site, reply};
use crate::models::stub::Stub;
use crate::support::{Rig, Server, TestDb, until};
use crate::upgrade::written_by_0_1_0;

const ENCODINGS: [&str; 2] = ["LATIN1", "SQL_ASCII"];

fn options(encoding: &str) -> String {
    format!("ENCODING '{encoding}' TEMPLATE template0")
}

#[tokio::test]
async fn a_new_one_is_refused_by_name() {
    for encoding in ENCODINGS {
        let db = TestDb::at(Server::shared().create_database(&options(encoding)).await);
        let error = db.store.migrate().await.unwrap_err().to_string();
        assert!(
            error.contains(encoding) && error.contains("UTF8"),
            "{error}"
        );
        assert_eq!(db.count("pg_namespace WHERE nspname = 'triage'").await, 0);
    }
}

#[tokio::test]
async fn one_that_release_0_1_0_set_up_opens_and_keeps_any_answer() {
    let answer = json!({"rationale": "It’s an attack.", "verdict": "true_positive"}).to_string();
    let body = json!({"choices": [{"message": {"content": answer}}]});
    let stub = Stub::start(move |_| Json(body.clone()).into_response()).await;
    for encoding in ENCODINGS {
        let db = written_by_0_1_0(&options(encoding)).await;
        db.store.migrate().await.unwrap();
        db.execute("UPDATE triage.running SET lease_until = now(); UPDATE triage.waiting SET due_at = now()").await;
        let mut rig = Rig::new(db, Behaviour::default()).await;
        rig.change_model(|model| model.base_url.clone_from(&stub.url))
            .await;
        let _worker = rig.workers("default", 1, 4);
        let kept =
            "triage.verdicts WHERE verdict = 'true_positive' AND rationale LIKE 'It%s an attack.'";
        until("they are decided", async || rig.db.count(kept).await == 5).await;
    }
}

#[tokio::test]
async fn an_alert_that_it_cannot_hold_is_not_blamed_on_the_sender() {
    let site = Site::on(written_by_0_1_0(&options("LATIN1")).await);
    let gateway = site.gateway().await;
    let posting = gateway.request(Method::POST, ADMIN, "/v1/alerts?tenant=a");
    let (status, body) = reply(posting.body(r#"{"title": "It’s here"}"#)).await;
    assert!(
        status == 503 && body.to_string().contains("encoding"),
        "{body}"
    );
}

#[tokio::test]
async fn a_report_that_can_never_be_stored_jams_no_other() {
    let rig = rig(8, 100).await;
    rig.queue("default", |spec| spec.retry.max_attempts = 1)
        .await;
    rig.db
        .execute("ALTER TABLE triage.calls ADD CHECK (prompt NOT LIKE '%<<m:jam%')")
        .await;
    rig.db.enqueue("default", "jam", 1).await;
    rig.db.enqueue("default", "sound", 30).await;
    let _worker = rig.workers("default", 1, 8);
    rig.until_drained().await;
    assert_eq!(
        rig.db.count("triage.verdicts WHERE source = 'model'").await,
        30
    );
    let failed =
        "triage.verdicts WHERE verdict = 'needs_review' AND rationale LIKE '%cannot store%'";
    assert_eq!(rig.db.count(failed).await, 1);
}

//! Migrations, ownership and the SQL interface.

use futures::future::try_join_all;
use sqlx::Executor;
use triage_operator::{
    api::TriageQueueSpec,
    store::{Database, Error, Owner, Store},
};

use super::hand::{Hand, answered, incidents, rig};
use crate::support::{Server, TestDb};

#[tokio::test]
async fn many_can_migrate_at_once_and_only_the_triage_schema_is_touched() {
    let url = Server::shared().empty_database().await;
    let store = Store::open(Database::at(&url), 2).unwrap();
    assert!(matches!(store.check().await, Err(Error::NoSchema)));
    try_join_all((0..8).map(|_| store.migrate())).await.unwrap();
    store.check().await.unwrap();
    let db = TestDb { url, store };
    assert_eq!(
        db.count("pg_class WHERE relnamespace = 'public'::regnamespace")
            .await,
        0
    );
}

#[tokio::test]
async fn a_stale_writer_and_another_owner_are_refused() {
    let store = TestDb::new().await.store;
    let (ours, theirs, spec) = (
        Owner::namespace("soc"),
        Owner::namespace("restored"),
        TriageQueueSpec::new("main"),
    );
    let first = store
        .put_queue(&ours, "q", &spec, None, None)
        .await
        .unwrap();
    let second = store
        .put_queue(&ours, "q", &spec, None, Some(first))
        .await
        .unwrap();
    assert!(matches!(
        store.put_queue(&ours, "q", &spec, None, Some(first)).await,
        Err(Error::Stale(_))
    ));

    let refusal = store
        .put_queue(&theirs, "q", &spec, None, Some(second))
        .await
        .unwrap_err();
    assert!(
        refusal
            .to_string()
            .contains("triage adopt --namespace restored"),
        "{refusal}"
    );
    assert_eq!(store.adopt(&theirs).await.unwrap(), 1);
    let adopted = store.queue("q").await.unwrap().unwrap().version;
    store
        .put_queue(&theirs, "q", &spec, None, Some(adopted))
        .await
        .unwrap();
}

#[tokio::test]
async fn enqueue_is_idempotent_and_a_changed_payload_opens_a_follow_up() {
    let rig = rig(3, 100).await;
    let enqueue = async |queue: &str, tenant: &str, payload: &str| {
        let call =
            sqlx::query_scalar::<_, i64>("SELECT triage.enqueue($1, $2, 'INC-1', $3::jsonb)");
        call.bind(queue)
            .bind(tenant)
            .bind(payload)
            .fetch_one(rig.db.store.pool())
            .await
    };
    let first = enqueue("default", "a", r#"{"x": 1, "y": 2}"#)
        .await
        .unwrap();
    assert_eq!(
        enqueue("default", "a", r#"{"y":2,"x":1}"#).await.unwrap(),
        first
    );
    assert_ne!(
        enqueue("default", "b", r#"{"x": 1, "y": 2}"#)
            .await
            .unwrap(),
        first
    );
    let changed = enqueue("default", "a", r#"["not an object"]"#)
        .await
        .unwrap();
    assert_eq!(
        rig.db
            .scalar::<i64>(&format!(
                "SELECT follows FROM triage.incidents WHERE id = {changed}"
            ))
            .await,
        first
    );
    assert!(
        enqueue("nowhere", "a", "{}")
            .await
            .unwrap_err()
            .to_string()
            .contains(r#"unknown queue "nowhere""#)
    );
    assert!(
        enqueue("default", "", "{}")
            .await
            .unwrap_err()
            .to_string()
            .contains("tenant must be")
    );
    assert_eq!(rig.db.count("triage.waiting").await, 3);
}

#[tokio::test]
async fn an_open_application_transaction_delays_no_other_incident() {
    let rig = rig(3, 100).await;
    let mut application = rig.db.store.connect_alone().await.unwrap();
    application
        .execute("BEGIN; SELECT triage.enqueue('default', 'a', 'open', '{}')")
        .await
        .unwrap();

    let others = rig.db.enqueue("default", "a", 2).await;
    rig.queue("default", |spec| spec.valve.concurrency = 4)
        .await;
    let hand = Hand::new(&rig, "default", "w");
    let leases = hand.claim(4).await;
    assert_eq!(incidents(&leases), others);
    hand.exchange(&answered(&leases), 0).await;
    application.execute("ROLLBACK").await.unwrap();

    assert_eq!(rig.db.count("triage.incidents").await, 2);
    let row = "SELECT concat_ws(' ', tenant, queue, severity, verdict, rationale, source, model, attempts) FROM triage.verdicts LIMIT 1";
    assert_eq!(
        rig.db.scalar::<String>(row).await,
        "a default medium benign Routine. model by-hand 1"
    );
}

#[tokio::test]
async fn an_application_needs_only_the_documented_rights() {
    let rig = rig(3, 100).await;
    let mut application = rig.db.store.connect_alone().await.unwrap();
    let grants = "CREATE ROLE app; GRANT USAGE ON SCHEMA triage TO app; GRANT SELECT ON triage.verdicts TO app";
    application.execute(grants).await.unwrap();
    let enqueue = "SET ROLE app; SELECT triage.enqueue('default', 'a', '1', '{}'); SELECT * FROM triage.verdicts";
    assert!(application.execute(enqueue).await.is_err());
    rig.db
        .execute("GRANT EXECUTE ON FUNCTION triage.enqueue TO app")
        .await;
    application.execute(enqueue).await.unwrap();
    assert!(
        application
            .execute("SELECT * FROM triage.alerts")
            .await
            .is_err()
    );
}

#[tokio::test]
async fn it_works_with_the_schema_on_the_search_path_as_for_a_user_named_triage() {
    let mut rig = rig(3, 100).await;
    let url = format!("{}?options=-c%20search_path%3Dtriage", rig.db.url);
    rig.db.store = Store::open(Database::at(&url), 1).unwrap();
    rig.db.enqueue("default", "a", 1).await;
    let hand = Hand::new(&rig, "default", "w");
    hand.exchange(&answered(&hand.claim(1).await), 0).await;
    assert_eq!(rig.db.count("verdicts").await, 1);
}

#[tokio::test]
async fn errors_name_their_cause_and_never_the_password() {
    let url = TestDb::new().await.url;
    let mut wrong = url::Url::parse(&url).unwrap();
    wrong.set_password(Some("hunter2")).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let store = Store::open(
        Database {
            url_file: Some(file.path().into()),
            ..Database::default()
        },
        1,
    )
    .unwrap();
    for (text, cause) in [
        (wrong.as_str(), "password authentication failed"),
        (
            "mysql://root:hunter2@localhost/db",
            "must begin with postgres://",
        ),
        ("postgres://u:hunter2@localhost:port/db", "is not valid"),
    ] {
        std::fs::write(&file, text).unwrap();
        let error = store.check().await.unwrap_err().to_string();
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{error}"
        );
    }
    std::fs::write(&file, format!("{url}\n")).unwrap();
    crate::support::until("the pool follows the file", async || {
        store.queues().await.is_ok()
    })
    .await;
}

//! The queues page, and the changes that it can make.

use serde_json::{Value, json};

use super::harness::{Site, column};

#[tokio::test]
async fn valves_are_in_force_on_return_and_are_logged() {
    let site = Site::new().await;
    let gateway = site.gateway().await;
    let turn = async |path: &str, body| gateway.post(&format!("/v1/queues/{path}"), body).await;

    assert_eq!(
        turn("backlog/concurrency", json!({"concurrency": 7})).await,
        (200, json!({"reverted_by": null}))
    );
    assert_eq!(gateway.get("/v1/queues/backlog").await["valve"], 7);
    assert_eq!(
        turn(
            "backlog/concurrency",
            json!({"concurrency": 4_000_000_000u32})
        )
        .await
        .0,
        400
    );
    assert_eq!(turn("nightly/resume", Value::Null).await.0, 404);

    let (status, refusal) = turn("default/pause", json!({"reason": "drill"})).await;
    assert_eq!(
        (status, &refusal["confirmation_required"]),
        (409, &json!(true))
    );
    assert_eq!(gateway.get("/v1/queues/default").await["paused"], false);
    let confirmed = json!({"reason": "drill", "for_seconds": 600, "confirm": true});
    assert_eq!(turn("default/pause", confirmed).await.0, 200);
    let paused = gateway.get("/v1/queues/default").await;
    assert_eq!(
        (&paused["state"], &paused["hold"]["by"]),
        (&json!("Paused"), &json!("admin"))
    );
    assert_eq!(turn("default/resume", Value::Null).await.0, 200);
    assert_eq!(gateway.get("/v1/queues/default").await["hold"], Value::Null);

    let actions = &gateway.get("/v1/actions").await["actions"];
    assert_eq!(
        column(actions, "action"),
        json!(["resume", "pause", "concurrency"])
    );
    assert_eq!(column(actions, "actor"), json!(["admin", "admin", "admin"]));
}

#[tokio::test]
async fn the_queues_page_shows_the_work_and_connects_a_held_tenant() {
    let site = Site::new().await;
    let gateway = site.gateway().await;
    site.db.store.hold_tenant("new", "test").await.unwrap();
    site.db.enqueue("default", "new", 5).await;
    site.db.enqueue("default", "acme", 3).await;
    site.decided("acme", "benign", 2).await;

    let queues = &gateway.get("/v1/queues").await["queues"];
    assert_eq!(column(queues, "waiting"), json!([3, 0]));
    assert_eq!(column(queues, "highest_priority"), json!([true, false]));
    assert_eq!(
        gateway.get("/v1/models").await["models"][0]["queues"][0],
        json!({"queue": "default", "in_flight": 0, "requests_per_minute": 2, "tokens_per_minute": 1480})
    );
    let sample = site
        .db
        .store
        .sample_queue("default")
        .await
        .unwrap()
        .unwrap();
    site.db.store.record_history(&[(&sample, 2)]).await.unwrap();
    assert_eq!(
        gateway.get("/v1/history?hours=1").await["queues"][0]["points"][0]["replicas"],
        2
    );

    let tenants = &gateway.get("/v1/tenants").await["tenants"];
    assert_eq!(
        (
            column(tenants, "held_incidents"),
            column(tenants, "waiting")
        ),
        (json!([5, 0]), json!([0, 3]))
    );
    assert_eq!(
        gateway
            .get("/v1/tenants/preview?tenant=new&backlog_queue=backlog")
            .await["incidents"],
        5
    );
    let connect = json!({"tenant": "new", "backlog_queue": "backlog"});
    assert_eq!(
        gateway.post("/v1/tenants/connect", connect).await,
        (200, json!({"released": 5}))
    );
    assert_eq!(
        gateway.get("/v1/tenants").await["tenants"][0]["queues"],
        json!([{"queue": "backlog", "waiting": 5}])
    );
}

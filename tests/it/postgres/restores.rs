//! A reader of the feed, after the database went back to a backup.

use reqwest::Method;
use serde_json::json;

use crate::gateway::harness::{ADMIN, Site, column, reply};
use crate::support::{Server, TestDb};

/// Publishes some verdicts, and returns the cursor that a reader has after them.
async fn publish(site: &Site, count: i32) -> i64 {
    site.decided("a", "benign", count).await;
    site.db.store.publish_verdicts().await.unwrap();
    site.db
        .scalar("SELECT max(position) FROM triage.feed")
        .await
}

async fn assert_lost_future_is_refused(restored: TestDb, kept: i64, lost: i64) {
    let site = Site::on(restored);
    let gateway = site.gateway().await;
    let read = async |cursor: i64| {
        reply(gateway.request(Method::GET, ADMIN, &format!("/v1/feed?cursor={cursor}"))).await
    };
    // Before the feed grows, and after it has grown further than the lost one had.
    for grown in [0, 10] {
        if grown > 0 {
            publish(&site, grown).await;
        }
        let (status, body) = read(lost).await;
        assert!(
            status == 409 && body.to_string().contains(&format!("cursor {kept}")),
            "{body}"
        );
        let (status, body) = read(kept).await;
        assert_eq!(status, 200);
        assert_eq!(
            column(&body["verdicts"], "tenant"),
            json!(vec!["a"; grown as usize])
        );
    }
}

#[tokio::test]
async fn after_a_restore_from_a_dump() {
    let site = Site::new().await;
    let kept = publish(&site, 2).await;
    let restored = TestDb::at(Server::shared().empty_database().await);
    restored.restore(&site.db.dump(&["--inserts"])).await;
    let lost = publish(&site, 3).await;
    assert_lost_future_is_refused(restored, kept, lost).await;
}

#[tokio::test]
async fn after_a_restore_from_files_while_a_mere_restart_keeps_every_cursor() {
    let server = Server::start(&["fsync=off"]);
    let url = server.database().await.url;
    let kept = publish(&Site::with_queues(TestDb::at(url.clone())).await, 2).await;
    let backup = server.copy(&["fsync=off"]);
    server.postgres.resume().unwrap();
    let restarted = Site::on(TestDb::at(url.clone()));
    let lost = publish(&restarted, 3).await;
    assert_eq!(restarted.db.store.known_position(kept).await.unwrap(), kept);

    let url = url.replace(
        &format!(":{}/", server.port()),
        &format!(":{}/", backup.port()),
    );
    assert_lost_future_is_refused(TestDb::at(url), kept, lost).await;
}

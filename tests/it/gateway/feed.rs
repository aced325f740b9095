//! The cursor never skips, whatever the order of commits.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};

use super::harness::{ADMIN, Gateway, Site, column, decide, reply};
use crate::support::until;

/// A client that follows the cursor.
#[derive(Default)]
pub struct Follower {
    cursor: String,
    seen: Vec<Value>,
}

impl Follower {
    /// All that it has seen, once that is `count` entries.
    pub async fn read(&mut self, gateway: &Gateway, count: usize) -> Value {
        until("the feed has the entries", async || {
            let page = gateway
                .get(&format!("/v1/feed?limit=20&cursor={}", self.cursor))
                .await;
            self.cursor = page["next_cursor"].as_str().unwrap().into();
            self.seen
                .extend_from_slice(page["verdicts"].as_array().unwrap());
            self.seen.len() >= count
        })
        .await;
        self.seen.clone().into()
    }
}

#[tokio::test]
async fn a_verdict_that_commits_late_is_neither_skipped_nor_waited_for() {
    let site = Site::new().await;
    let gateway = site.gateway().await;
    let ids = site.db.enqueue("default", "acme", 2).await;
    let mut slow = site.db.store.pool().begin().await.unwrap();
    decide(&mut *slow, &ids[..1], "benign").await;
    decide(site.db.store.pool(), &ids[1..], "benign").await;

    let mut follower = Follower::default();
    assert_eq!(
        column(&follower.read(&gateway, 1).await, "incident_id"),
        json!([ids[1]])
    );
    slow.commit().await.unwrap();
    assert_eq!(
        column(&follower.read(&gateway, 2).await, "incident_id"),
        json!([ids[1], ids[0]])
    );
}

#[tokio::test]
async fn with_many_writers_and_publishers_each_verdict_is_read_once() {
    let site = Site::new().await;
    let gateway = site.gateway().await;
    let ids = site.db.enqueue("default", "acme", 240).await;
    let store = &site.db.store;
    let writers = ids.chunks(60).map(async |share| {
        for some in share.chunks(3) {
            let mut transaction = store.pool().begin().await.unwrap();
            decide(&mut *transaction, some, "benign").await;
            store.publish_verdicts().await.unwrap();
            transaction.commit().await.unwrap();
        }
    });
    let mut follower = Follower::default();
    let (_, seen) = tokio::join!(
        futures::future::join_all(writers),
        follower.read(&gateway, ids.len())
    );

    let seen: Vec<i64> = serde_json::from_value(column(&seen, "incident_id")).unwrap();
    assert_eq!(seen.len(), ids.len());
    assert_eq!(BTreeSet::from_iter(seen), BTreeSet::from_iter(ids));
}

#[tokio::test]
async fn a_cursor_from_before_a_restore_is_refused() {
    let site = Site::new().await;
    let gateway = site.gateway().await;
    assert_eq!(gateway.get("/v1/feed").await["next_cursor"], "0");
    let (status, _) = reply(gateway.request(Method::GET, ADMIN, "/v1/feed?cursor=1")).await;
    assert_eq!(status, 409);
}

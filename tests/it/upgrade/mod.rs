//! Opening what release 0.1.0 wrote, and going from one release to the next.

mod from_0_1_0;
mod next_release;

use crate::support::{Server, TestDb};

/// Not yet migrated. `options` are those of `CREATE DATABASE`.
pub async fn written_by_0_1_0(options: &str) -> TestDb {
    let db = TestDb::at(Server::shared().create_database(options).await);
    db.restore(include_str!("release-0.1.0.sql")).await;
    db
}

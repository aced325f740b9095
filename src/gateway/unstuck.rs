//! A connection can die without a word, and a loop that waited on it would never go round again.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::timeout;

const STUCK_AFTER: Duration = Duration::from_secs(60);

pub async fn unstuck<T, E: Into<anyhow::Error>>(
    step: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    let result = timeout(STUCK_AFTER, step)
        .await
        .context("the database does not answer")?;
    result.map_err(Into::into)
}

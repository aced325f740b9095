//! Whole incidents posted over HTTP take the same way in as those of an application.

use crate::database::{Error, IntakeError};
use crate::store::Store;

impl Store {
    /// Calls `triage.enqueue`, and returns the incident's id.
    pub async fn enqueue_posted(
        &self,
        queue: &str,
        tenant: &str,
        external_id: &str,
        payload_json: &str,
    ) -> Result<i64, IntakeError> {
        let query = sqlx::query_scalar("SELECT triage.enqueue($1, $2, $3, $4::jsonb)")
            .bind(queue)
            .bind(tenant)
            .bind(external_id)
            .bind(payload_json);
        let enqueued = query.fetch_one(&self.pool).await.map_err(Error::from);
        enqueued.map_err(|error| match error.cause() {
            // Only what the function itself raises is the sender's fault.
            Some(cause) if cause.code() == "22023" && cause.schema() == Some("triage") => {
                IntakeError::BadIncident(cause.message().into())
            }
            _ => error.into(),
        })
    }
}

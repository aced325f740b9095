//! Whole incidents posted over HTTP take the same way in as those of an application.

use crate::store::Store;

impl Store {
    /// Calls `triage.enqueue`, and returns the incident's id.
    pub async fn enqueue_posted(
        &self,
        queue: &str,
        tenant: &str,
        external_id: &str,
        payload_json: &str,
    ) -> sqlx::Result<i64> {
        sqlx::query_scalar("SELECT triage.enqueue($1, $2, $3, $4::jsonb)")
            .bind(queue)
            .bind(tenant)
            .bind(external_id)
            .bind(payload_json)
            .fetch_one(self.pool())
            .await
    }
}

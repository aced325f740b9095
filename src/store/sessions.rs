//! People who have signed on. Only a hash of each session's secret is kept.

use std::time::Duration;

use sqlx::FromRow;

use super::{Result, Store};

#[derive(FromRow)]
pub struct Session {
    pub name: String,
    pub groups: Vec<String>,
}

impl Store {
    pub async fn begin_session(
        &self,
        sha256: &[u8],
        session: &Session,
        lasts: Duration,
    ) -> Result<()> {
        let query = sqlx::query(
            "WITH ended AS (DELETE FROM triage.sessions WHERE expires_at < now())
             INSERT INTO triage.sessions VALUES ($1, $2, $3, now() + make_interval(secs => $4))",
        );
        let query = query.bind(sha256).bind(&session.name).bind(&session.groups);
        query.bind(lasts.as_secs_f64()).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn session(&self, sha256: &[u8]) -> Result<Option<Session>> {
        let query = sqlx::query_as(
            "SELECT * FROM triage.sessions WHERE sha256 = $1 AND expires_at > now()",
        );
        Ok(query.bind(sha256).fetch_optional(&self.pool).await?)
    }

    pub async fn end_session(&self, sha256: &[u8]) -> Result<()> {
        let query = sqlx::query("DELETE FROM triage.sessions WHERE sha256 = $1");
        query.bind(sha256).execute(&self.pool).await?;
        Ok(())
    }
}

//! Jobs of deferred models. Every change names the worker's turn, so one that was frozen changes nothing.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{FromRow, types::Json};

use super::{Exchange, Lease, Result, Store};
use crate::failure::jobs::{JobEnd, JobFacts};

#[derive(Clone, Copy, Debug, PartialEq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum JobState {
    Filling,
    Creating,
    Open,
    Collected,
}

#[derive(Clone, Debug, FromRow)]
pub struct Job {
    pub id: i64,
    pub turn: i32,
    pub key: String,
    pub model: String,
    #[sqlx(rename = "state_name")]
    pub state: JobState,
    pub opened_at: DateTime<Utc>,
    pub age_seconds: f64,
    /// How often it has been taken since its deadline.
    pub late_looks: i32,
    pub poll_seconds: f64,
    hold_seconds: f64,
    pub lines: i32,
    pub provider_id: Option<String>,
    pub files: Vec<String>,
    pub shared: Option<Vec<u8>>,
    /// Set once the provider has refused a job as too large.
    pub most_bytes: Option<i64>,
}

/// The part of an exchange that asks for lines of a job.
#[derive(Clone, Serialize)]
pub struct JobRequest<'a> {
    pub job_model: &'a str,
    /// `None` opens a job.
    pub job_id: Option<i64>,
    pub job_turn: Option<i32>,
    pub gather_seconds: f64,
    pub poll_seconds: f64,
    pub deadline_seconds: f64,
}

#[derive(Deserialize)]
pub struct Filled {
    pub job: Option<i64>,
    pub leases: Vec<Lease>,
}

/// A line that has not been reported.
#[derive(FromRow)]
pub struct Line {
    pub lease: i64,
    pub is_canary: bool,
    pub progress: Option<Value>,
    pub call: Option<Vec<u8>>,
}

macro_rules! job_columns {
    () => {
        "*, state::text AS state_name, triage.seconds(now() - opened_at) AS age_seconds,
         triage.seconds(poll) AS poll_seconds, (SELECT job_bytes FROM triage.state_of_model(jobs.model)) AS most_bytes,
         triage.seconds(triage.job_hold(poll)) AS hold_seconds"
    };
}

impl Job {
    /// How long it stays this worker's without [`Store::keep_job`].
    pub fn hold(&self) -> Duration {
        Duration::from_secs_f64(self.hold_seconds)
    }
}

impl Store {
    pub async fn fill_job(&self, request: &Exchange<'_>) -> Result<Filled> {
        Ok(self.call_exchange(request).await?.0)
    }

    /// A job that this worker has just opened, unless another has taken it since.
    pub async fn new_job(&self, id: i64) -> Result<Option<Job>> {
        let sql = concat!(
            "SELECT ",
            job_columns!(),
            " FROM triage.jobs WHERE id = $1 AND turn = 0"
        );
        Ok(sqlx::query_as(sql)
            .bind(id)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// The queue's job that has waited longest for a look, if one is due.
    pub async fn take_job(&self, queue: &str) -> Result<Option<Job>> {
        let query = sqlx::query_as(concat!(
            "UPDATE triage.jobs SET turn = turn + 1, look_at = now() + triage.job_hold(poll),
                                    late_looks = late_looks + (deadline <= now())::integer
             WHERE id = (SELECT id FROM triage.jobs WHERE queue = $1 AND look_at <= now()
                         ORDER BY look_at LIMIT 1 FOR UPDATE SKIP LOCKED)
             RETURNING ",
            job_columns!()
        ));
        Ok(query.bind(queue).fetch_optional(&self.pool).await?)
    }

    /// False if another worker has taken it.
    pub async fn keep_job(&self, job: &Job) -> Result<bool> {
        let sql = "UPDATE triage.jobs SET look_at = now() + triage.job_hold(poll) WHERE id = $1 AND turn = $2";
        Ok(sqlx::query(sql)
            .bind(job.id)
            .bind(job.turn)
            .execute(&self.pool)
            .await?
            .rows_affected()
            > 0)
    }

    /// Until its next poll.
    pub async fn leave_job(&self, job: &Job, error: Option<&str>) -> Result<()> {
        let sql = "UPDATE triage.jobs SET turn = turn + 1, look_at = now() + poll, error = $3 WHERE id = $1 AND turn = $2";
        sqlx::query(sql)
            .bind(job.id)
            .bind(job.turn)
            .bind(error)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Stores how far it has come. False if another worker has taken it.
    pub async fn save_job(&self, job: &Job, done: i32) -> Result<bool> {
        let query = sqlx::query(
            "UPDATE triage.jobs SET state = $3::triage.job_state, lines = $4, provider_id = $5, files = $6, shared = $7, done = $8
             WHERE id = $1 AND turn = $2",
        );
        let query = query
            .bind(job.id)
            .bind(job.turn)
            .bind(job.state)
            .bind(job.lines)
            .bind(&job.provider_id);
        Ok(query
            .bind(&job.files)
            .bind(&job.shared)
            .bind(done)
            .execute(&self.pool)
            .await?
            .rows_affected()
            > 0)
    }

    pub async fn end_job(&self, job: &Job, how: &JobEnd) -> Result<()> {
        let read = sqlx::query_as(
            "SELECT now(), triage.seconds(poll) AS poll_seconds, $2 AS lines, tokens, triage.enqueued(j.model) AS enqueued, failed_jobs
             FROM triage.jobs j, triage.state_of_model(j.model) WHERE id = $1",
        );
        let read = read.bind(job.id).bind(job.lines);
        let Some::<JobFacts>(facts) = read.fetch_optional(&self.pool).await? else {
            return Ok(());
        };
        let end = sqlx::query("SELECT triage.end_job($1, $2, $3, $4)")
            .bind(job.id)
            .bind(job.turn)
            .bind(&job.files)
            .bind(Json(how.changes(&facts)));
        end.execute(&self.pool).await?;
        Ok(())
    }

    pub async fn forget_job(&self, job: &Job) -> Result<()> {
        let sql = "DELETE FROM triage.jobs WHERE id = $1 AND state = 'collected'";
        sqlx::query(sql).bind(job.id).execute(&self.pool).await?;
        Ok(())
    }

    /// The providers' ids of all our jobs.
    pub async fn known_jobs(&self) -> Result<Vec<String>> {
        let sql = "SELECT provider_id FROM triage.jobs WHERE provider_id IS NOT NULL";
        Ok(sqlx::query_scalar(sql).fetch_all(&self.pool).await?)
    }

    pub async fn save_calls(&self, calls: Vec<(i64, Vec<u8>)>) -> Result<()> {
        let (leases, calls): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
        let query = sqlx::query(
            "UPDATE triage.running r SET call = made.call FROM unnest($1::bigint[], $2::bytea[]) made (lease, call)
             WHERE r.lease = made.lease AND r.lease = ANY ($1)",
        );
        query.bind(leases).bind(calls).execute(&self.pool).await?;
        Ok(())
    }

    /// The leases of the job's lines that have not been reported, in order.
    pub async fn open_lines(&self, job: &Job) -> Result<Vec<i64>> {
        let sql = "SELECT lease FROM triage.running WHERE job_id = $1 ORDER BY lease";
        Ok(sqlx::query_scalar(sql)
            .bind(job.id)
            .fetch_all(&self.pool)
            .await?)
    }

    /// Those of them that are still open.
    pub async fn lines(&self, job: i64, leases: &[i64]) -> Result<Vec<Line>> {
        let query = sqlx::query_as(
            "SELECT lease, incident_id IS NULL AS is_canary, progress, call
             FROM unnest($2::bigint[]) wanted, LATERAL (SELECT * FROM triage.running WHERE lease = wanted OFFSET 0) line
             WHERE job_id = $1 ORDER BY lease",
        );
        Ok(query.bind(job).bind(leases).fetch_all(&self.pool).await?)
    }
}

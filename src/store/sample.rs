//! What the queues and models are doing now.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use sqlx::FromRow;

use super::{ModelRow, Obstacle, Owner, QueueRow, Result, Store};
use crate::records::JobSample;

#[derive(Clone, Debug, PartialEq, FromRow)]
pub struct QueueSample {
    #[sqlx(flatten)]
    pub queue: QueueRow,
    /// Those of its models that have ever been applied, in order of preference, with their health for this queue.
    #[sqlx(skip)]
    pub models: Vec<ModelSample>,
    /// The database's clock.
    pub at: DateTime<Utc>,
    /// By `valve.paused` or by a hold.
    pub paused: bool,
    /// Due or not, without the incidents of held tenants.
    pub waiting: i64,
    /// Whether paused or not.
    pub due: i64,
    /// Whether the two counts passed their cap and are estimates.
    pub estimated: bool,
    pub oldest_due: Option<DateTime<Utc>>,
    /// Leases, including a canary's and any that ran out and await a worker to end them.
    pub in_flight: i64,
    /// As last recorded by [`Store::record_history`], if that is recent.
    pub replicas: Option<i32>,
    pub verdicts_per_minute: f64,
    /// Why each model that it names is out, if it is.
    stop_reasons: Vec<Option<String>>,
    /// What `waiting` was at a few times in the last minute, the oldest first, and how long ago that one was.
    pub waited: Vec<i64>,
    pub waited_seconds_ago: f64,
    /// Which of the model's limits turned a worker away in the last seconds.
    pub limited_by: Option<Obstacle>,
    /// Why its workers cannot report or claim, if they have said so in the last seconds.
    pub worker_fault: Option<String>,
    /// The oldest first.
    #[sqlx(json)]
    pub jobs: Vec<JobSample>,
    pub verdicts_total: i64,
    pub throttled_total: i64,
    pub stops_total: i64,
}

#[derive(Clone, Debug, PartialEq, FromRow)]
pub struct ModelSample {
    #[sqlx(flatten)]
    pub row: ModelRow,
    pub in_flight: i64,
    /// Calls at once, as learned from throttled or slow calls.
    pub learned_concurrency: Option<i32>,
    pub learned_requests_per_minute: Option<i32>,
    /// Set while it is out.
    pub stop_reason: Option<String>,
    /// A call timed out with nothing answered meanwhile, and nothing has been since.
    pub silent: bool,
    pub held: bool,
    /// The lower of what is declared and what the provider's headers say.
    pub requests_per_minute: Option<i32>,
    pub tokens_per_minute: Option<i64>,
    /// The limit on a deferred model's open jobs, declared or learned.
    pub enqueued_tokens: Option<i64>,
    pub tokens_today: i64,
    /// As the provider counts them. Zero if no limit is known.
    pub tokens_in_last_minute: i64,
    /// Of one call.
    pub mean_latency_seconds: Option<f64>,
    /// Of the limit a minute, and of the daily cap.
    pub mean_tokens: Option<f64>,
    pub mean_spending: Option<f64>,
    /// The provider throttled a call in the last minute.
    pub throttled: bool,
    /// It throttles calls, and has answered none since.
    pub throttles_all: bool,
}

impl Store {
    /// Every queue, by name. The cost does not grow with the backlog.
    pub async fn sample_queues(&self) -> Result<Vec<QueueSample>> {
        self.sample(None).await
    }

    pub async fn sample_queue(&self, name: &str) -> Result<Option<QueueSample>> {
        Ok(self.sample(Some(name)).await?.pop())
    }

    async fn sample(&self, only: Option<&str>) -> Result<Vec<QueueSample>> {
        let mut samples: Vec<QueueSample> = sqlx::query_as(
            "SELECT q.*, now() AS at, q.paused_until > now() AS paused,
                    d.waiting, d.due, d.estimated, d.oldest_due, coalesce(r.in_flight, 0) AS in_flight,
                    (SELECT h.replicas FROM triage.queue_history h
                     WHERE h.queue = q.name AND h.at > now() - interval '2 minutes'
                     ORDER BY h.at DESC LIMIT 1) AS replicas,
                    CASE WHEN q.paused_until > now() AND r.in_flight IS NULL THEN 0
                         ELSE triage.verdicts_per_minute(s, now()) END AS verdicts_per_minute,
                    ARRAY(SELECT (SELECT triage.stop_reason(q, triage.health_of(q.name, name), ms)
                                  FROM triage.state_of_model(name) ms)
                          FROM unnest(q.models) WITH ORDINALITY m (name, place) ORDER BY place) AS stop_reasons,
                    coalesce(past.waited, '{}') AS waited, coalesce(past.seconds_ago, 0) AS waited_seconds_ago,
                    CASE WHEN s.limited_at > now() - interval '2 seconds' THEN s.limited_by::text END AS limited_by,
                    (SELECT cause FROM triage.worker_faults f
                     WHERE f.queue = q.name AND f.at > now() - interval '15 seconds') AS worker_fault,
                    (SELECT coalesce(jsonb_agg(j ORDER BY id), '[]') FROM (
                        SELECT id, model, provider_id, opened_at, lines, done, error FROM triage.jobs WHERE queue = q.name) j) AS jobs,
                    s.verdicts_total, s.throttled_total, s.stops_total
             FROM triage.depths($1) d
             JOIN triage.queues q ON q.name = d.queue
             CROSS JOIN LATERAL triage.state_of_queue(q.name) s
             CROSS JOIN LATERAL (
                 SELECT array_agg(h.waiting ORDER BY h.at) AS waited, triage.seconds(now() - min(h.at)) AS seconds_ago
                 FROM triage.queue_history h
                 WHERE h.queue = q.name AND h.at BETWEEN now() - interval '45 seconds' AND now() - interval '3 seconds') past
             LEFT JOIN (SELECT queue, count(*) AS in_flight FROM triage.running GROUP BY queue) r ON r.queue = q.name
             ORDER BY q.name",
        )
        .bind(only)
        .fetch_all(&self.pool)
        .await?;
        let models = self.sample_every_model().await?;
        for sample in &mut samples {
            for (name, reason) in sample.queue.spec.models().iter().zip(&sample.stop_reasons) {
                let found = models.iter().find(|model| model.row.name == *name);
                sample.models.extend(found.map(|model| ModelSample {
                    stop_reason: reason.clone(),
                    ..model.clone()
                }));
            }
        }
        Ok(samples)
    }

    pub async fn sample_models(&self) -> Result<Vec<ModelSample>> {
        let mut models = self.sample_every_model().await?;
        models.retain(|model| model.row.owner != Owner::evaluation());
        Ok(models)
    }

    async fn sample_every_model(&self) -> Result<Vec<ModelSample>> {
        let query = sqlx::query_as(
            "SELECT m.name, m.owner, m.version, m.attended, m.spec, m.hold, m.held_until > now() AS held,
                    s.stop_reason, s.silent,
                    (SELECT count(*) FROM triage.running r WHERE r.model = m.name AND (r.lease_until > now()) IS NOT FALSE) AS in_flight,
                    floor(least(s.learned_window, s.queue_window))::integer AS learned_concurrency,
                    CASE WHEN s.learned_rate IS NOT NULL THEN least(s.rate_limit * 60, 1e9)::integer END
                        AS learned_requests_per_minute,
                    triage.request_limit(s, m) AS requests_per_minute,
                    triage.token_limit(s, m) AS tokens_per_minute, triage.enqueued_limit(m, s, now()) AS enqueued_tokens,
                    triage.tokens_on(s, now()) AS tokens_today, triage.tokens_in_last_minute(s, now()) AS tokens_in_last_minute,
                    s.mean_latency AS mean_latency_seconds, s.mean_tokens,
                    s.mean_tokens + s.mean_output - m.max_output_tokens * (m.counting = 'input_and_cap')::integer
                        AS mean_spending,
                    coalesce(s.last_throttled_at > now() - interval '1 minute' OR s.paused_until > now(), false) AS throttled,
                    coalesce(s.last_throttled_at > greatest(s.last_answered_at, now() - interval '2 minutes'), false) AS throttles_all
             FROM triage.models m CROSS JOIN LATERAL triage.state_of_model(m.name) s
             ORDER BY m.name",
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// Incidents in flight by pod name. Idle pods are absent.
    pub async fn in_flight_by_pod(&self, queue: &str) -> Result<HashMap<String, i64>> {
        let query = sqlx::query_as(
            "SELECT split_part(worker, '/', 1), count(*) FROM triage.running WHERE queue = $1 AND job_id IS NULL GROUP BY 1",
        );
        let rows = query.bind(queue).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().collect())
    }
}

//! Cost and waits over whole UTC days, from what is stored and what retention has left of the rest.

use chrono::NaiveDate;

use super::{Result, Store};
use crate::records::{CostReport, TenantReport};

impl Store {
    pub async fn cost_report(
        &self,
        (since, until): (NaiveDate, NaiveDate),
        tenant: Option<&str>,
    ) -> Result<CostReport> {
        let query = sqlx::query_as(
            "WITH span AS NOT MATERIALIZED (SELECT triage.utc_start($1) AS began, triage.utc_start($2) AS ended),
             opened AS (
                 SELECT tenant, count(*) AS incidents
                 FROM (SELECT tenant, created_at FROM triage.incidents
                       UNION ALL SELECT tenant, opened_at FROM triage.incident_archive) i, span
                 WHERE created_at >= began AND created_at < ended AND ($3::text IS NULL OR tenant = $3)
                 GROUP BY ROLLUP (tenant)
             ), firsts AS (
                 SELECT tenant, severity, verdict, triage.seconds(decided_at - opened_at) AS wait
                 FROM (SELECT * FROM triage.first_verdicts UNION ALL SELECT * FROM triage.incident_archive) f, span
                 WHERE decided_at >= began AND decided_at < ended AND ($3 IS NULL OR tenant = $3)
             ), decided AS (
                 SELECT tenant, count(*) FILTER (WHERE verdict = 'true_positive') AS true_positive,
                        count(*) FILTER (WHERE verdict = 'false_positive') AS false_positive,
                        count(*) FILTER (WHERE verdict = 'benign') AS benign,
                        count(*) FILTER (WHERE verdict = 'needs_review') AS needs_review
                 FROM firsts GROUP BY ROLLUP (tenant)
             ), waited AS (
                 SELECT tenant, jsonb_agg(jsonb_build_object(
                            'severity', triage.severity_name(severity), 'verdicts', verdicts,
                            'p50_seconds', seconds[1], 'p95_seconds', seconds[2]) ORDER BY severity DESC) AS waits
                 FROM (SELECT tenant, severity, count(*) AS verdicts,
                              percentile_disc('{0.5, 0.95}'::float8[]) WITHIN GROUP (ORDER BY wait) AS seconds
                       FROM firsts GROUP BY severity, ROLLUP (tenant)) by_severity
                 GROUP BY tenant
             ), used AS (
                 SELECT tenant, sum(calls)::bigint AS calls, sum(input_tokens)::bigint AS input_tokens,
                        sum(cached_tokens)::bigint AS cached_tokens, sum(output_tokens)::bigint AS output_tokens,
                        sum(cost) AS cost, sum(input_tokens + output_tokens - priced_tokens)::bigint AS unpriced_tokens
                 FROM (SELECT tenant, calls, input_tokens, cached_tokens, output_tokens, cost, priced_tokens
                       FROM triage.usage_archive WHERE day >= $1 AND day < $2
                       UNION ALL
                       SELECT coalesce(tenant, ''), calls, input_tokens, cached_tokens, output_tokens, cost,
                              CASE WHEN cost IS NULL THEN 0 ELSE input_tokens + output_tokens END
                       FROM triage.calls, span WHERE ended_at >= began AND ended_at < ended) c
                 WHERE $3 IS NULL OR tenant = $3 GROUP BY ROLLUP (tenant)
             )
             SELECT t.tenant, coalesce(incidents, 0) AS incidents, coalesce(true_positive, 0) AS true_positive,
                    coalesce(false_positive, 0) AS false_positive, coalesce(benign, 0) AS benign,
                    coalesce(needs_review, 0) AS needs_review, coalesce(calls, 0) AS calls,
                    coalesce(input_tokens, 0) AS input_tokens, coalesce(cached_tokens, 0) AS cached_tokens,
                    coalesce(output_tokens, 0) AS output_tokens, trim_scale(coalesce(cost, 0))::text AS cost,
                    coalesce(unpriced_tokens, 0) AS unpriced_tokens, coalesce(waits, '[]') AS waits
             FROM (SELECT tenant FROM opened UNION SELECT tenant FROM decided UNION SELECT tenant FROM used) t
             LEFT JOIN opened ON opened.tenant IS NOT DISTINCT FROM t.tenant
             LEFT JOIN decided ON decided.tenant IS NOT DISTINCT FROM t.tenant
             LEFT JOIN waited ON waited.tenant IS NOT DISTINCT FROM t.tenant
             LEFT JOIN used ON used.tenant IS NOT DISTINCT FROM t.tenant
             ORDER BY t.tenant NULLS LAST",
        );
        let query = query.persistent(false).bind(since).bind(until).bind(tenant);
        let mut tenants: Vec<TenantReport> = query.fetch_all(&self.pool).await?;
        let total = tenants.pop().expect("a roll-up always has its total");
        Ok(CostReport {
            since,
            until,
            tenants,
            total,
        })
    }
}

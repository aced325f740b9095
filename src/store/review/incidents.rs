//! The list of incidents.

use sqlx::AssertSqlSafe;

use crate::records::{Filter, Incident, ListPlace};
use crate::store::{Result, Store};

macro_rules! select_incidents {
    () => {
        "SELECT i.id, i.external_id, i.tenant, i.queue, i.title, i.group_key, i.alert_count,
                i.follows, i.created_at,
                triage.severity_name(i.severity) AS severity,
                coalesce((SELECT 'in_flight' FROM triage.running WHERE incident_id = i.id),
                         (SELECT CASE WHEN state = 'parked' THEN 'held' ELSE 'waiting' END
                          FROM triage.waiting WHERE incident_id = i.id),
                         CASE WHEN v.id IS NULL THEN 'stored' ELSE 'decided' END) AS state,
                v.verdict, v.confidence, v.source, v.reason, v.rationale, v.decided_at,
                coalesce(v.simulated, false) AS simulated
         FROM triage.incidents i
         LEFT JOIN LATERAL (SELECT * FROM triage.current_verdicts WHERE incident_id = i.id LIMIT 1) v
             ON true "
    };
}

impl Store {
    /// Newest first. The time that it takes does not grow with the number of incidents.
    pub async fn incident_page(
        &self,
        filter: &Filter,
        before: Option<ListPlace>,
        limit: i64,
    ) -> Result<Vec<Incident>> {
        let until = filter
            .until
            .map(|created_at| ListPlace { created_at, id: 0 });
        let before = before.into_iter().chain(until).min();
        let (rows, id) = match filter.verdict {
            Some(_) => (
                "triage.feed listed WHERE standing AND verdict = $3",
                "incident_id",
            ),
            None => ("triage.incidents listed WHERE true", "id"),
        };
        let of_tenant = filter.tenant.as_ref().map_or("", |_| "AND tenant = $1");
        let select = select_incidents!();
        let sql = format!(
            "{select} WHERE i.id = ANY (ARRAY(
                 SELECT newest.id
                 FROM triage.queues q,
                      unnest('{{0,1,2,3,4}}'::smallint[]) level,
                      LATERAL (SELECT created_at, {id} AS id FROM {rows} {of_tenant}
                               AND queue = q.name AND severity = level
                               AND created_at >= coalesce($5, '-infinity')
                               AND (created_at, {id}) < (coalesce($6, 'infinity'), $7)
                               AND (coalesce($9, $10, $11) IS NULL OR EXISTS (
                                   SELECT FROM triage.current_verdicts v WHERE v.incident_id = listed.{id}
                                      AND ($9 IS NULL OR model_ref = $9) AND ($10 IS NULL OR model_version = $10)
                                      AND ($11 IS NULL OR prompt_version = $11)))
                               ORDER BY 1 DESC, 2 DESC LIMIT $8) newest
                 WHERE q.name = coalesce($2, q.name) AND level = coalesce($4, level)
                 ORDER BY newest.created_at DESC, newest.id DESC LIMIT $8))
             ORDER BY i.created_at DESC, i.id DESC"
        );
        sqlx::query_as(AssertSqlSafe(sql))
            .persistent(false)
            .bind(&filter.tenant)
            .bind(&filter.queue)
            .bind(filter.verdict.map(<&str>::from))
            .bind(filter.severity.map(|severity| severity as i16))
            .bind(filter.since)
            .bind(before.map(|place| place.created_at))
            .bind(before.map_or(0, |place| place.id))
            .bind(limit)
            .bind(&filter.model_ref)
            .bind(&filter.model_version)
            .bind(&filter.prompt_version)
            .fetch_all(&self.pool)
            .await
            .map_err(Into::into)
    }

    /// `None` also if the incident is not that tenant's.
    pub async fn incident(&self, id: i64, tenant: Option<&str>) -> Result<Option<Incident>> {
        sqlx::query_as(concat!(
            select_incidents!(),
            "WHERE i.id = $1 AND i.tenant = coalesce($2, i.tenant)"
        ))
        .bind(id)
        .bind(tenant)
        .fetch_optional(&self.pool)
        .await
        .map_err(Into::into)
    }
}

//! The list of incidents.

use std::{fmt, str::FromStr};

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::{AssertSqlSafe, FromRow};
use utoipa::ToSchema;

use super::Filter;
use crate::store::Store;

/// An incident with its current verdict, if it has one.
#[derive(Clone, Debug, FromRow, Serialize, ToSchema)]
pub struct Incident {
    pub id: i64,
    pub external_id: Option<String>,
    pub tenant: String,
    pub queue: String,
    pub title: String,
    /// What its alerts were grouped by, such as a host or a user.
    pub group_key: Option<String>,
    pub severity: String,
    /// `held`, `waiting`, `in_flight`, `decided`, or `stored` when below the severity floor.
    pub state: String,
    pub alert_count: i32,
    /// The earlier incident that this one follows up.
    pub follows: Option<i64>,
    pub created_at: DateTime<Utc>,
    pub verdict: Option<String>,
    pub confidence: Option<String>,
    pub source: Option<String>,
    pub reason: Option<String>,
    pub rationale: Option<String>,
    pub decided_at: Option<DateTime<Utc>>,
    pub simulated: bool,
}

macro_rules! select_incidents {
    () => {
        "SELECT i.id, i.external_id, i.tenant, i.queue, i.title, i.group_key, i.alert_count,
                i.follows, i.created_at,
                triage.severity_name(i.severity) AS severity,
                coalesce((SELECT 'in_flight' FROM triage.running WHERE incident_id = i.id),
                         (SELECT CASE WHEN due_at IS NULL THEN 'held' ELSE 'waiting' END
                          FROM triage.waiting WHERE incident_id = i.id),
                         CASE WHEN v.id IS NULL THEN 'stored' ELSE 'decided' END) AS state,
                v.verdict, v.confidence, v.source, v.reason, v.rationale, v.decided_at,
                coalesce(v.simulated, false) AS simulated
         FROM triage.incidents i
         LEFT JOIN LATERAL (SELECT * FROM triage.current_verdicts WHERE incident_id = i.id LIMIT 1) v
             ON true "
    };
}

/// A place in the list, which is ordered by when incidents were opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListPlace {
    created_at: DateTime<Utc>,
    id: i64,
}

impl Incident {
    pub fn place(&self) -> ListPlace {
        let Self { created_at, id, .. } = *self;
        ListPlace { created_at, id }
    }
}

impl fmt::Display for ListPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.created_at.timestamp_micros(), self.id)
    }
}

impl FromStr for ListPlace {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let parse = || {
            let (micros, id) = text.split_once('_')?;
            Some(Self {
                created_at: DateTime::from_timestamp_micros(micros.parse().ok()?)?,
                id: id.parse().ok()?,
            })
        };
        parse().ok_or(())
    }
}

impl Store {
    /// Newest first. The time that it takes does not grow with the number of incidents.
    pub async fn incident_page(
        &self,
        filter: &Filter,
        before: Option<ListPlace>,
        limit: i64,
    ) -> sqlx::Result<Vec<Incident>> {
        let until = filter
            .until
            .map(|created_at| ListPlace { created_at, id: 0 });
        let before = before.into_iter().chain(until).min();
        let (rows, id) = match filter.verdict {
            Some(_) => ("triage.feed WHERE standing AND verdict = $3", "incident_id"),
            None => ("triage.incidents WHERE true", "id"),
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
            .fetch_all(self.pool())
            .await
    }

    /// `None` also if the incident is not that tenant's.
    pub async fn incident(&self, id: i64, tenant: Option<&str>) -> sqlx::Result<Option<Incident>> {
        sqlx::query_as(concat!(
            select_incidents!(),
            "WHERE i.id = $1 AND i.tenant = coalesce($2, i.tenant)"
        ))
        .bind(id)
        .bind(tenant)
        .fetch_optional(self.pool())
        .await
    }
}

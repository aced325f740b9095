//! Cost and waits by tenant.

use chrono::{Datelike, Months, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReportQuery {
    /// Such as 2026-01 [default: this month]
    #[arg(long, value_name = "YYYY-MM")]
    pub month: Option<String>,
    /// Instead of a month, from this UTC day on
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub since: Option<NaiveDate>,
    /// Up to the day before this one [default: tomorrow]
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub until: Option<NaiveDate>,
    /// Only this tenant
    #[arg(long)]
    pub tenant: Option<String>,
}

impl ReportQuery {
    /// The first day, and the one after the last.
    pub fn days(&self) -> Result<(NaiveDate, NaiveDate), &'static str> {
        let today = Utc::now().date_naive();
        let month_from =
            |first: NaiveDate| Some((first, first.checked_add_months(Months::new(1))?));
        let days = match (&self.month, self.since, self.until) {
            (Some(month), None, None) => (format!("{month}-01").parse().ok().and_then(month_from))
                .ok_or("month must be written as 2026-01")?,
            (None, None, None) => today.with_day(1).and_then(month_from).expect("a month"),
            (None, Some(since), until) => (since, until.or(today.succ_opt()).expect("a day")),
            _ => return Err("give either month, or since with an optional until"),
        };
        match days {
            (since, until) if since >= until => Err("until must be after since"),
            (since, until) if since.year() < 1970 || until.year() > 9999 => {
                Err("years must be from 1970 to 9999")
            }
            _ => Ok(days),
        }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CostReport {
    pub since: NaiveDate,
    /// The day after the last.
    pub until: NaiveDate,
    pub tenants: Vec<TenantReport>,
    pub total: TenantReport,
}

#[derive(Debug, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct TenantReport {
    /// Null in the total. Empty for canaries and evaluations.
    pub tenant: Option<String>,
    /// Those opened in the period.
    pub incidents: i64,
    /// These four count each incident's first verdict, if it came in the period.
    pub true_positive: i64,
    pub false_positive: i64,
    pub benign: i64,
    pub needs_review: i64,
    pub calls: i64,
    /// Cached ones included.
    pub input_tokens: i64,
    pub cached_tokens: i64,
    pub output_tokens: i64,
    /// A decimal number, at the prices in force as each call ended.
    pub cost: String,
    /// Tokens of models that had no price. They are not in the cost.
    pub unpriced_tokens: i64,
    /// The most severe first.
    #[sqlx(json)]
    pub waits: Vec<Wait>,
}

/// From an incident's opening to its first verdict.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Wait {
    pub severity: String,
    pub verdicts: i64,
    pub p50_seconds: f64,
    pub p95_seconds: f64,
}

impl TenantReport {
    pub fn label(&self) -> &str {
        match self.tenant.as_deref() {
            None => "(total)",
            Some("") => "(canaries and evaluations)",
            Some(tenant) => tenant,
        }
    }
}

//! What people did, and how often they agreed with the model.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::FromRow;
use utoipa::ToSchema;

#[derive(Clone, Debug, FromRow, Serialize, ToSchema)]
pub struct Action {
    /// The name of the token.
    pub actor: String,
    /// `pause`, `resume`, `concurrency`, `connect`, `review` or `retriage`.
    pub action: String,
    /// A queue, a tenant or an incident's id.
    pub target: String,
    /// The incident's tenant.
    pub tenant: Option<String>,
    pub detail: String,
}

#[derive(Clone, Debug, FromRow, Serialize, ToSchema)]
pub struct LoggedAction {
    pub id: i64,
    pub at: DateTime<Utc>,
    #[sqlx(flatten)]
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Clone, Debug, FromRow, Serialize, ToSchema)]
pub struct Agreement {
    /// The rule of the incident's most severe alert.
    pub rule: String,
    /// Incidents with both a model's and an analyst's verdict.
    pub reviewed: i64,
    pub agreed: i64,
    /// True positives that the model called `false_positive` or `benign`.
    pub missed: i64,
    /// How many of the reviewed verdicts came from the simulator.
    pub simulated: i64,
}

//! What a worker loads of an incident: a bounded amount, however large the incident.

use chrono::{DateTime, Utc};
use serde::Deserialize;

use super::Severity;

/// Alert JSON is dense in punctuation and hashes: it takes more tokens than prose does.
pub const BYTES_PER_TOKEN: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    /// The administrator's note on the incident's tenant.
    pub note: Option<String>,
    pub total_alerts: u32,
    /// Every distinct rule, the most severe first.
    pub rules: Vec<RuleSummary>,
    /// Some or all of the alerts, the first of each rule first.
    pub samples: Vec<Sample>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct RuleSummary {
    pub rule: String,
    pub title: String,
    pub severity: Severity,
    pub count: u32,
    pub first: DateTime<Utc>,
    pub last: DateTime<Utc>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Sample {
    pub rule: String,
    /// The alert's JSON text. Beyond 1 MiB its middle is cut out.
    pub payload: String,
}

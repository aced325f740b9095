//! A pause that Git does not undo.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// Who paused a queue or a model, and why. On a TriageQueue it is the JSON value of [`Hold::ANNOTATION`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Hold {
    /// Who placed the hold.
    pub by: String,
    /// Why it was placed.
    pub reason: String,
    /// When it was placed.
    #[schemars(with = "String")]
    pub since: DateTime<Utc>,
    /// When it lifts by itself. Absent if it lasts until `triage resume`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub until: Option<DateTime<Utc>>,
}

impl Hold {
    pub const ANNOTATION: &str = "triagequeue.dev/hold";
    /// The most characters in `by` or `reason`.
    pub const MAX_TEXT: usize = 500;

    /// Whether it is someone else's, and would last at least as long.
    pub fn outranks(&self, new: &Self) -> bool {
        let end = |hold: &Self| hold.until.unwrap_or(DateTime::<Utc>::MAX_UTC);
        self.by != new.by && end(self) >= end(new)
    }

    pub fn in_force(&self, now: DateTime<Utc>) -> bool {
        self.until.is_none_or(|until| now < until)
    }
}

//! What is decided about an incident. Each is stored as its name.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    TruePositive,
    FalsePositive,
    Benign,
    NeedsReview,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Confidence {
    Low,
    Medium,
    High,
}

/// Who or what gave a verdict.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Model,
    Failure,
    Analyst,
}

/// What to record if a triage ends now. With no verdict, that is a failure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    pub verdict: Option<Verdict>,
    pub confidence: Option<Confidence>,
    pub rationale: String,
    /// What evidence the model was not shown.
    pub omitted: Option<String>,
    /// The call that it rests on, and the provider's name for its model.
    pub lease: Option<i64>,
    pub model: Option<String>,
    pub simulated: bool,
    /// Over all calls of the triage.
    pub input_tokens: u32,
    pub output_tokens: u32,
}

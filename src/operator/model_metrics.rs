//! The leader's gauges for each TriageModel.

use std::sync::LazyLock;

use prometheus::{GaugeVec, register_gauge_vec};

use crate::store::ModelSample;

/// `None` leaves the series out.
type Reading = fn(&ModelSample) -> Option<f64>;

const SAMPLED: [(&str, &str, Reading); 5] = [
    ("out", "1 while it is failing.", |model| {
        Some((!model.held && model.outage().is_some()).into())
    }),
    ("held", "1 while it is on hold.", |model| {
        Some(model.held.into())
    }),
    (
        "tokens_today",
        "Tokens used or reserved since midnight UTC.",
        |model| Some(model.tokens_today as f64),
    ),
    ("daily_cap_tokens", "Its limits.tokensPerDay.", |model| {
        Some(model.row.spec.limits.tokens_per_day? as f64)
    }),
    (
        "daily_cap_spent",
        "1 while the daily cap has no room for a call.",
        |model| Some(model.is_spent().into()),
    ),
];

static GAUGES: LazyLock<[(GaugeVec, Reading); 5]> = LazyLock::new(|| {
    SAMPLED.map(|(name, help, reading)| {
        let gauge = register_gauge_vec!(format!("triage_model_{name}"), help, &["model"]);
        (gauge.expect("each metric is registered once"), reading)
    })
});

/// Drops the series of every other model.
pub fn set<'a>(models: impl Iterator<Item = &'a ModelSample> + Clone) {
    for (gauge, reading) in &*GAUGES {
        gauge.reset();
        for model in models.clone().filter(|model| model.row.attended) {
            if let Some(value) = reading(model) {
                gauge.with_label_values(&[&model.row.name]).set(value);
            }
        }
    }
}

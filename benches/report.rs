//! The benchmark's table.

use triage_operator::cli::common::print_table;

pub struct Row {
    pub scenario: String,
    pub measured: String,
    pub target: String,
    /// `None` for a figure that is only reported.
    pub met: Option<bool>,
}

impl Row {
    pub fn judged(scenario: &str, measured: String, target: &str, met: bool) -> Self {
        Self {
            target: target.into(),
            met: Some(met),
            ..Self::reported(scenario, measured)
        }
    }

    pub fn reported(scenario: &str, measured: String) -> Self {
        Self {
            scenario: scenario.into(),
            measured,
            target: String::new(),
            met: None,
        }
    }
}

pub fn print(rows: &[Row]) -> anyhow::Result<()> {
    print_table(
        &["SCENARIO", "MEASURED", "TARGET", ""],
        rows.iter().map(|row| {
            let verdict = row.met.map_or("", |met| if met { "met" } else { "MISSED" });
            [&row.scenario, &row.measured, &row.target, verdict].map(String::from)
        }),
    )
}

/// The value that this share of the values does not exceed.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let place = (values.len() as f64 * share).ceil() as usize;
    values
        .get(place.saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

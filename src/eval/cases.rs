//! Labelled cases. The label stays outside the evidence, so no prompt can contain it.

use std::collections::HashSet;
use std::io::Read;

use anyhow::{Context, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::alerts;
use crate::incident::{Evidence, RuleSummary, Sample, Verdict};
use crate::store::Store;
use crate::worker::CaseEvidence;

pub struct Case {
    pub id: String,
    pub label: Label,
    pub evidence: CaseEvidence,
    /// Of its evidence, from which a claim reserves tokens.
    pub bytes: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", try_from = "String")]
pub enum Label {
    Attack,
    Harmless,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with id, label and alert")]
struct Line {
    id: Option<Value>,
    label: Label,
    alert: Box<RawValue>,
}

impl Label {
    /// `needs_review` decides nothing, so it is no label.
    pub fn of(verdict: Verdict) -> Option<Self> {
        match verdict {
            Verdict::TruePositive => Some(Self::Attack),
            Verdict::FalsePositive | Verdict::Benign => Some(Self::Harmless),
            Verdict::NeedsReview => None,
        }
    }
}

impl TryFrom<String> for Label {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text
            .trim()
            .to_lowercase()
            .replace([' ', '-', '_'], "")
            .as_str()
        {
            "tp" | "truepositive" | "attack" => Ok(Self::Attack),
            "fp" | "falsepositive" | "benign" | "harmless" => Ok(Self::Harmless),
            _ => Err(format!(
                "unknown label {text:?} (use TP, FP, true_positive, false_positive or benign)"
            )),
        }
    }
}

/// Reads JSON lines, or one array. A bad record is an error: a score on part of a set would mislead.
pub fn read_cases(reader: impl Read) -> anyhow::Result<Vec<Case>> {
    let mut text = String::new();
    DecodeReaderBytes::new(reader)
        .read_to_string(&mut text)
        .context("cannot read it as UTF-8 text; unpack it first if it is compressed")?;
    let text = text.trim_start_matches('\u{feff}');
    let lines: Result<Vec<Line>, _> = if text.trim_start().starts_with('[') {
        serde_json::from_str(text)
    } else {
        serde_json::Deserializer::from_str(text)
            .into_iter()
            .collect()
    };
    let lines = lines.context("not JSON lines of {id, label, alert}")?;
    ensure!(!lines.is_empty(), "it holds no labelled alert");
    let mut ids = HashSet::new();
    let mut cases = Vec::new();
    for (number, line) in (1..).zip(lines) {
        let id = match line.id {
            Some(Value::String(id)) => id,
            Some(id) => id.to_string(),
            None => format!("#{number}"),
        };
        ensure!(
            ids.insert(id.clone()),
            "record {number}: the id {id:?} appears twice"
        );
        let evidence =
            evidence(&line.alert).with_context(|| format!("record {number} (id {id:?})"))?;
        cases.push(Case {
            id,
            label: line.label,
            evidence: CaseEvidence::Given(evidence),
            bytes: line.alert.get().len() as i32,
        });
    }
    Ok(cases)
}

/// The incidents that analysts decided last, with the evidence that a worker would load now.
pub async fn analyst_cases(
    store: &Store,
    tenant: Option<&str>,
    limit: u32,
) -> anyhow::Result<Vec<Case>> {
    let decisions = store.analyst_decisions(tenant, limit).await?;
    let case = |(incident, verdict, bytes): (i64, Verdict, i32)| {
        Some(Case {
            id: incident.to_string(),
            label: Label::of(verdict)?,
            evidence: CaseEvidence::Of(incident),
            bytes,
        })
    };
    let cases: Vec<_> = decisions.into_iter().filter_map(case).collect();
    ensure!(
        !cases.is_empty(),
        "no analyst has confirmed or overridden a verdict yet"
    );
    Ok(cases)
}

/// What a worker would load for an incident of this one alert.
fn evidence(original: &RawValue) -> anyhow::Result<Evidence> {
    let payload = original.get();
    ensure!(
        payload.len() <= alerts::MAX_ALERT_BYTES,
        "the alert is larger than {} bytes",
        alerts::MAX_ALERT_BYTES
    );
    let value @ Value::Object(_) = serde_json::from_str(payload)? else {
        bail!("alert must be a JSON object")
    };
    let alert = alerts::from_value(&value);
    let time = alert.event_time.unwrap_or_else(chrono::Utc::now);
    Ok(Evidence {
        note: None,
        total_alerts: 1,
        samples: vec![Sample {
            rule: alert.rule.clone(),
            payload: payload.to_owned(),
        }],
        rules: vec![RuleSummary {
            rule: alert.rule,
            title: alert.title,
            severity: alert.severity,
            count: 1,
            first: time,
            last: time,
        }],
    })
}

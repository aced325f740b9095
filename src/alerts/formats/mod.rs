//! Recognises each record's format and reads the fields that grouping and lists need.

mod aws;
mod elastic;
mod falco;
mod microsoft;
mod ocsf;
mod plain;
mod suricata;
mod wazuh;

use serde_json::Value;

use super::{fields, time};
use crate::incident::{Alert, Entities, Severity};

pub const UNTITLED: &str = "Untitled alert";

/// Where a format keeps things. Each list holds paths for [`fields::find`], best first.
pub struct Format {
    name: &'static str,
    claims: fn(&Value) -> bool,
    is_alert: fn(&Value) -> bool,
    severity: fn(&Value) -> Option<Severity>,
    /// Where a severity that cannot be read would be, for the warning.
    stated_severity: &'static [&'static str],
    /// Fills in what paths cannot express.
    refine: fn(&Value, &mut Summary),
    id: &'static [&'static str],
    time: &'static [&'static str],
    rule: &'static [&'static str],
    title: &'static [&'static str],
    host: &'static [&'static str],
    user: &'static [&'static str],
    source_ip: &'static [&'static str],
}

const BLANK: Format = Format {
    name: "plain",
    claims: |_| true,
    is_alert: |_| true,
    severity: |record| named_severity(record, &["severity"]),
    stated_severity: &["severity"],
    refine: |_, _| {},
    id: &[],
    time: &[],
    rule: &[],
    title: &[],
    host: &[],
    user: &[],
    source_ip: &[],
};

const KNOWN: [&Format; 11] = [
    &wazuh::FORMAT,
    &suricata::FORMAT,
    &falco::FORMAT,
    &aws::SECURITY_HUB,
    &aws::GUARDDUTY,
    &ocsf::FORMAT,
    &elastic::FORMAT,
    &microsoft::SENTINEL,
    &microsoft::SENTINEL_INCIDENT,
    &microsoft::DEFENDER,
    &plain::NATIVE,
];

/// An alert without its payload.
pub struct Summary {
    format: &'static str,
    id: Option<String>,
    time: Option<String>,
    /// The error is what the record has instead.
    severity: Result<Severity, Option<String>>,
    rule: Option<String>,
    title: Option<String>,
    entities: Entities,
    /// Why it may not be the one alert that it is taken for.
    doubt: Option<&'static str>,
}

pub fn is_known(record: &Value) -> bool {
    KNOWN.iter().any(|format| (format.claims)(record))
}

/// `None` for a record that is not an alert.
pub fn recognise(record: &Value) -> Option<Summary> {
    record.as_object().filter(|fields| !fields.is_empty())?;
    let format = KNOWN
        .into_iter()
        .find(|format| (format.claims)(record))
        .unwrap_or(&plain::ANY);
    (format.is_alert)(record).then(|| format.read(record))
}

impl Format {
    fn read(&self, record: &Value) -> Summary {
        let text = |paths| fields::text(record, paths);
        let mut summary = Summary {
            format: self.name,
            id: text(self.id),
            time: text(self.time),
            severity: (self.severity)(record).ok_or_else(|| text(self.stated_severity)),
            rule: text(self.rule),
            title: text(self.title),
            entities: Entities {
                host: text(self.host),
                user: text(self.user),
                source_ip: text(self.source_ip),
            },
            doubt: None,
        };
        (self.refine)(record, &mut summary);
        summary
    }
}

impl Summary {
    pub fn untitled(title: &str) -> Self {
        Self {
            title: Some(title.to_owned()),
            ..BLANK.read(&Value::Null)
        }
    }

    /// The alert, and a warning if its time or severity could not be used, or it is in doubt.
    pub fn into_alert(self, payload: String) -> (Alert, Option<String>) {
        let time = self.time.map(|text| {
            time::parse(&text)
                .map_err(|fault| format!("the time {text:?} {fault}; its arrival time is used"))
        });
        let title = self
            .title
            .or_else(|| self.rule.clone())
            .unwrap_or_else(|| UNTITLED.to_owned());
        let unknown_severity = self
            .severity
            .clone()
            .err()
            .flatten()
            .map(|text| format!("the severity {text:?} is not known; medium is used"));
        let alert = Alert {
            external_id: self.id,
            format: self.format,
            event_time: time.as_ref().and_then(|time| time.as_ref().ok().copied()),
            // Not the lowest, or leaving it out would duck under a severity floor.
            severity: self.severity.unwrap_or(Severity::Medium),
            rule: self.rule.unwrap_or_else(|| title.clone()),
            title,
            entities: self.entities,
            payload,
        };
        let warnings = [
            time.and_then(Result::err),
            unknown_severity,
            self.doubt.map(String::from),
        ]
        .into_iter()
        .flatten();
        (
            alert,
            warnings.reduce(|first, second| format!("{first}; {second}")),
        )
    }
}

/// The words of every vendor, and of syslog.
fn named_severity(record: &Value, paths: &[&str]) -> Option<Severity> {
    let named = |value: &Value| match value.as_str()?.trim().to_ascii_lowercase().as_str() {
        "info" | "informational" | "information" | "debug" => Some(Severity::Info),
        "low" | "notice" => Some(Severity::Low),
        "medium" | "moderate" | "warning" | "warn" => Some(Severity::Medium),
        "high" | "error" => Some(Severity::High),
        "critical" | "alert" | "emergency" | "fatal" => Some(Severity::Critical),
        _ => None,
    };
    paths
        .iter()
        .find_map(|path| fields::find(record, path, &named))
}

/// A number on a scale where `starts` are the lowest values of low, medium, high and critical.
fn scored_severity(record: &Value, path: &str, starts: [f64; 4]) -> Option<Severity> {
    let score = fields::number(record, path)?;
    let levels = [
        Severity::Info,
        Severity::Low,
        Severity::Medium,
        Severity::High,
        Severity::Critical,
    ];
    Some(levels[starts.iter().filter(|&&start| score >= start).count()])
}

//! The product's own form, and any other JSON object.

use serde_json::Value;

use super::fields::has;
use super::{BLANK, Format, Summary, is_known, named_severity};

pub const NATIVE: Format = Format {
    name: "native",
    claims: |record| has(record, "rule") && has(record, "severity"),
    refine: BLANK.refine,
    ..ANY
};

/// The native names come first in each list; the rest are what other tools commonly call them.
pub const ANY: Format = Format {
    severity: |record| named_severity(record, &["severity", "level", "priority"]),
    refine: look_for_wrapping,
    id: &["id", "alert_id", "uuid"],
    time: &[
        "time",
        "timestamp",
        "@timestamp",
        "event_time",
        "created_at",
        "date",
    ],
    rule: &[
        "rule",
        "rule.name",
        "rule.id",
        "rule_name",
        "rule_id",
        "signature",
    ],
    title: &["title", "name", "summary", "message", "description"],
    host: &["host", "hostname", "host.name", "entities.host"],
    user: &["user", "username", "user.name", "entities.user"],
    source_ip: &[
        "source_ip",
        "src_ip",
        "srcip",
        "source.ip",
        "entities.source_ip",
    ],
    ..BLANK
};

/// A wrapper of no known kind is kept whole, since opening it on a guess could drop what it says itself.
fn look_for_wrapping(record: &Value, summary: &mut Summary) {
    if holds_alerts(record, 3) {
        summary.doubt = Some(
            "this is read as one alert, though it holds a list of them; if it is an export, unwrap it first",
        );
    } else if summary.title.is_none() && summary.rule.is_none() && summary.time.is_none() {
        summary.doubt = Some("no title, rule or time was found, so this is one untitled alert");
    }
}

fn holds_alerts(value: &Value, levels: u32) -> bool {
    match value {
        Value::Array(items) => items.len() > 1 && is_known(&items[0]),
        Value::Object(fields) if levels > 0 => {
            let is_table = value["columns"].is_array() && value["rows"].is_array();
            is_table || fields.values().any(|inner| holds_alerts(inner, levels - 1))
        }
        _ => false,
    }
}

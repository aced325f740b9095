//! Suricata's EVE log.

use std::net::IpAddr;

use serde_json::Value;

use super::fields::{has, number, text};
use super::{BLANK, Format, Severity, Summary};

/// The kinds that have no `flow_id`.
const HOUSEKEEPING: [&str; 2] = ["stats", "engine"];

pub const FORMAT: Format = Format {
    name: "suricata",
    claims: |record| {
        kind(record).is_some_and(|kind| {
            has(record, "flow_id")
                || has(record, "alert.signature_id")
                || has(record, "alert.signature")
                || (record[&kind].is_object()
                    && (HOUSEKEEPING.contains(&&*kind) || has(record, "proto")))
        })
    },
    // A `drop` record may carry the alert that caused it.
    is_alert: |record| {
        kind(record).as_deref() == Some("alert") || has(record, "alert.signature_id")
    },
    severity: |record| {
        Some(match number(record, "alert.severity")? as i64 {
            ..=1 => Severity::High,
            2 => Severity::Medium,
            3 => Severity::Low,
            _ => Severity::Info,
        })
    },
    stated_severity: &["alert.severity"],
    refine: name_own_host,
    time: &["timestamp"],
    rule: &["alert.signature_id"],
    title: &["alert.signature"],
    source_ip: &["src_ip"],
    ..BLANK
};

fn kind(record: &Value) -> Option<String> {
    text(record, &["event_type"]).map(|kind| kind.to_ascii_lowercase())
}

/// EVE's `host` is the sensor. The host that matters is the rule's target, or the end inside the network.
fn name_own_host(record: &Value, summary: &mut Summary) {
    let mut ends = ["dest_ip", "src_ip"]
        .into_iter()
        .filter_map(|end| text(record, &[end]));
    summary.entities.host =
        text(record, &["alert.target.ip"]).or_else(|| ends.find(|end| is_private(end)));
}

fn is_private(address: &str) -> bool {
    match address.parse() {
        Ok(IpAddr::V4(address)) => address.is_private(),
        Ok(IpAddr::V6(address)) => address.is_unique_local(),
        Err(_) => false,
    }
}

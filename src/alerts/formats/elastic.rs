//! Elastic Security alerts: `kibana.alert.*`, the older `signal.*`, and Elastic Defend's own.

use super::fields::{has, text};
use super::{BLANK, Format, named_severity, scored_severity};

pub const FORMAT: Format = Format {
    name: "elastic",
    claims: |record| {
        [
            "kibana.alert.uuid",
            "kibana.alert.rule.name",
            "signal.rule.name",
        ]
        .iter()
        .any(|path| has(record, path))
            || matches!(
                text(record, &["event.kind"]).as_deref(),
                Some("alert" | "signal")
            )
    },
    severity: |record| {
        named_severity(record, &["kibana.alert.severity", "signal.rule.severity"]).or_else(|| {
            [
                "kibana.alert.risk_score",
                "signal.rule.risk_score",
                "event.risk_score",
                "event.severity",
            ]
            .iter()
            .find_map(|path| scored_severity(record, path, [0.0, 22.0, 48.0, 74.0]))
        })
    },
    stated_severity: &["kibana.alert.severity", "signal.rule.severity"],
    id: &["kibana.alert.uuid", "event.id"],
    time: &[
        "kibana.alert.original_time",
        "signal.original_time",
        "@timestamp",
    ],
    rule: &[
        "kibana.alert.rule.name",
        "signal.rule.name",
        "rule.name",
        "kibana.alert.rule.rule_id",
        "event.code",
    ],
    title: &[
        "kibana.alert.rule.name",
        "signal.rule.name",
        "rule.name",
        "message",
    ],
    host: &["host.name", "host.hostname", "host.ip"],
    user: &["user.name"],
    source_ip: &["source.ip"],
    ..BLANK
};

//! The product's own form, and any other JSON object.

use super::fields::has;
use super::{BLANK, Format, named_severity};

pub const NATIVE: Format = Format {
    name: "native",
    claims: |record| has(record, "rule") && has(record, "severity"),
    ..ANY
};

/// The native names come first in each list; the rest are what other tools commonly call them.
pub const ANY: Format = Format {
    severity: |record| named_severity(record, &["severity", "level", "priority"]),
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

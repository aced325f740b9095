//! Falco's JSON output, directly or through Falcosidekick.

use serde_json::Value;

use super::fields::{has, text};
use super::{BLANK, Format, Summary, named_severity};

pub const FORMAT: Format = Format {
    name: "falco",
    claims: |record| {
        has(record, "rule")
            && has(record, "priority")
            && (has(record, "output") || record["output_fields"].is_object())
    },
    is_alert: |record| record["rule"] != "Falco internal: metrics snapshot",
    severity: |record| named_severity(record, &["priority"]),
    stated_severity: &["priority"],
    refine: fall_back_to_container,
    id: &["uuid"],
    time: &[
        "time",
        "output_fields.evt.time",
        "output_fields.evt.time.iso8601",
    ],
    rule: &["rule"],
    host: &[
        "hostname",
        "output_fields.evt.hostname",
        "output_fields.k8s.pod.name",
    ],
    user: &[
        "output_fields.user.name",
        "output_fields.ka.user.name",
        "output_fields.ct.user",
    ],
    source_ip: &[
        "output_fields.fd.cip",
        "output_fields.ka.sourceips",
        "output_fields.ct.srcip",
    ],
    ..BLANK
};

/// Before 0.33 Falco names no host. Outside containers the id is the word `host`, which names nothing.
fn fall_back_to_container(record: &Value, summary: &mut Summary) {
    let container = || text(record, &["output_fields.container.id"]).filter(|id| id != "host");
    summary.entities.host = summary.entities.host.take().or_else(container);
}

//! OCSF findings: the classes 2001 to 2999, and other events marked `is_alert`.

use serde_json::Value;

use super::fields::{item_of_kind, number, text};
use super::{Format, Summary, named_severity, scored_severity};

pub const FORMAT: Format = Format {
    name: "ocsf",
    claims: |record| number(record, "class_uid").is_some(),
    is_alert: |record| {
        number(record, "class_uid")
            .is_some_and(|class| (2000.0..3000.0).contains(&(class % 100_000.0)))
            || record["is_alert"] == true
    },
    // 0 is "unknown" and 99 "other": neither is on the scale.
    severity: |record| match number(record, "severity_id") {
        Some(1.0..=6.0) => scored_severity(record, "severity_id", [2.0, 3.0, 4.0, 5.0]),
        _ => named_severity(record, &["severity"]),
    },
    stated_severity: &["severity", "severity_id"],
    refine: fall_back_to_resource,
    id: &["finding_info.uid", "finding.uid", "metadata.uid"],
    time: &["time", "time_dt", "finding_info.created_time"],
    rule: &[
        "metadata.event_code",
        "finding_info.analytic.name",
        "finding_info.title",
        "finding.title",
        "class_name",
    ],
    title: &["finding_info.title", "finding.title", "message"],
    host: &[
        "device.hostname",
        "device.name",
        "evidences.device.hostname",
        "device.uid",
        "device.ip",
    ],
    user: &[
        "actor.user.name",
        "evidences.actor.user.name",
        "evidences.user.name",
        "user.name",
    ],
    source_ip: &["src_endpoint.ip", "evidences.src_endpoint.ip"],
};

fn fall_back_to_resource(record: &Value, summary: &mut Summary) {
    let instance = || {
        text(
            item_of_kind(&record["resources"], "type", &["AWS::EC2::Instance"])?,
            &["uid"],
        )
    };
    let any = || text(record, &["resources.uid", "resources.name", "resource.uid"]);
    summary.entities.host = summary.entities.host.take().or_else(instance).or_else(any);
}

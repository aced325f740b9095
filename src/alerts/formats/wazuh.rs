//! Wazuh's `alerts.json`, its integrations and its indexer.

use super::fields::has;
use super::{BLANK, Format, scored_severity};

pub const FORMAT: Format = Format {
    name: "wazuh",
    claims: |record| {
        let origin =
            has(record, "agent.id") || has(record, "agent.name") || has(record, "manager.name");
        origin
            && (has(record, "rule.level")
                || (has(record, "manager.name") && has(record, "location")))
    },
    // `archives.json` also has the events that matched no rule.
    is_alert: |record| has(record, "rule.id") || has(record, "rule.level"),
    // The bands of Wazuh's dashboard, with the levels that it calls authorised events as info.
    severity: |record| scored_severity(record, "rule.level", [4.0, 7.0, 12.0, 15.0]),
    stated_severity: &["rule.level"],
    id: &["id"],
    time: &["timestamp", "@timestamp"],
    rule: &["rule.id"],
    title: &["rule.description"],
    host: &["agent.name", "agent.ip", "predecoder.hostname"],
    user: &[
        "data.dstuser",
        "data.win.eventdata.targetUserName",
        "data.win.eventdata.user",
        "data.srcuser",
        "data.win.eventdata.subjectUserName",
        "data.aws.userIdentity.userName",
        "data.office365.UserId",
    ],
    source_ip: &[
        "data.srcip",
        "data.src_ip",
        "data.win.eventdata.ipAddress",
        "data.win.eventdata.sourceIp",
        "data.aws.sourceIPAddress",
        "data.office365.ClientIP",
    ],
    ..BLANK
};

//! Microsoft Defender (Graph, the Endpoint API and XDR incidents) and Sentinel.

use serde_json::Value;

use super::fields::{find, has, item_of_kind, text};
use super::{BLANK, Format, Summary, named_severity};

const DEFENDER_ONLY: [&str; 7] = [
    "serviceSource",
    "detectionSource",
    "alertCreationTime",
    "providerAlertId",
    "alertWebUrl",
    "incidentName",
    "vendorInformation.provider",
];

pub const DEFENDER: Format = Format {
    name: "defender",
    claims: |record| {
        DEFENDER_ONLY.iter().any(|path| has(record, path))
            || text(record, &["@odata.type"])
                .is_some_and(|kind| kind.contains("microsoft.graph.security"))
    },
    id: &["alertId", "id", "incidentId"],
    time: &[
        "createdDateTime",
        "alertCreationTime",
        "creationTime",
        "createdTime",
        "firstActivityDateTime",
    ],
    title: &["title", "incidentName", "displayName"],
    host: &[
        "computerDnsName",
        "evidence.deviceDnsName",
        "devices.deviceDnsName",
        "hostStates.fqdn",
        "machineId",
    ],
    user: &[
        "relatedUser.userName",
        "evidence.userAccount.userPrincipalName",
        "evidence.userAccount.accountName",
        "entities.userPrincipalName",
        "entities.accountName",
        "evidence.accountName",
        "userStates.userPrincipalName",
    ],
    source_ip: &[
        "evidence.ipAddress",
        "entities.ipAddress",
        "networkConnections.sourceAddress",
    ],
    ..BLANK
};

/// Rows of the `SecurityAlert` table, and the REST API's alerts with their `properties`.
pub const SENTINEL: Format = Format {
    name: "sentinel",
    claims: |record| {
        has(record, "SystemAlertId")
            || has(record, "properties.systemAlertId")
            || (has(record, "AlertName") && has(record, "AlertSeverity"))
    },
    severity: |record| {
        named_severity(
            record,
            &["AlertSeverity", "Severity", "properties.severity"],
        )
    },
    stated_severity: &["AlertSeverity", "properties.severity"],
    refine: read_entities,
    id: &["SystemAlertId", "properties.systemAlertId"],
    time: &[
        "TimeGenerated",
        "properties.timeGenerated",
        "properties.timeGeneratedUtc",
        "StartTime",
    ],
    rule: &["AlertName", "AlertType", "properties.alertType"],
    title: &[
        "DisplayName",
        "AlertDisplayName",
        "AlertName",
        "properties.alertDisplayName",
    ],
    host: &["CompromisedEntity", "properties.compromisedEntity"],
    ..BLANK
};

/// Sentinel's incidents, from the REST API or the `SecurityIncident` table.
pub const SENTINEL_INCIDENT: Format = Format {
    name: "sentinel",
    claims: |record| {
        has(record, "properties.incidentNumber")
            || (has(record, "IncidentNumber") && has(record, "IncidentUrl"))
    },
    severity: |record| named_severity(record, &["properties.severity", "Severity"]),
    stated_severity: &["properties.severity", "Severity"],
    id: &["properties.incidentNumber", "IncidentNumber"],
    time: &["properties.createdTimeUtc", "CreatedTime"],
    title: &["properties.title", "Title"],
    ..BLANK
};

/// `Entities` is an array, or a string that holds one.
fn read_entities(record: &Value, summary: &mut Summary) {
    let parsed = find(record, "Entities", &|text| {
        serde_json::from_str::<Value>(text.as_str()?).ok()
    });
    let entities = parsed
        .as_ref()
        .or(record.get("Entities"))
        .unwrap_or(&record["properties"]["entities"]);
    let named = |kind, paths| text(item_of_kind(entities, "Type", &[kind])?, paths);
    let (user, source_ip) = (
        named("account", &["Name", "UserPrincipalName"]),
        named("ip", &["Address"]),
    );
    let found = &mut summary.entities;
    // The compromised entity may be a mailbox or an account, not a host.
    let account = found
        .host
        .take_if(|entity| entity.contains('@') || Some(&*entity) == user.as_ref());
    found.host = found
        .host
        .take()
        .or_else(|| named("host", &["HostName", "NetBiosName"]));
    found.user = account.or(user);
    found.source_ip = source_ip;
}

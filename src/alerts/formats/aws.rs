//! GuardDuty findings, in the API's case or EventBridge's, and Security Hub's ASFF.

use serde_json::Value;

use super::fields::{as_text, has, item_of_kind, text};
use super::{BLANK, Format, Summary, named_severity, scored_severity};

pub const GUARDDUTY: Format = Format {
    name: "guardduty",
    claims: |record| {
        has(record, "type")
            && (has(record, "service.detectorId")
                || has(record, "service.serviceName")
                || (has(record, "accountId")
                    && (has(record, "resource.resourceType") || has(record, "schemaVersion"))))
    },
    severity: |record| scored_severity(record, "severity", [1.0, 4.0, 7.0, 9.0]),
    id: &["id"],
    time: &["updatedAt", "createdAt"],
    rule: &["type"],
    title: &["title"],
    host: &[
        "resource.instanceDetails.instanceId",
        "resource.eksClusterDetails.name",
        "resource.ecsClusterDetails.name",
        "resource.rdsDbInstanceDetails.dbInstanceIdentifier",
        "resource.lambdaDetails.functionName",
    ],
    user: &[
        "resource.accessKeyDetails.userName",
        "resource.kubernetesDetails.kubernetesUserDetails.username",
        "resource.rdsDbUserDetails.user",
    ],
    source_ip: &[
        "service.action.*.remoteIpDetails.ipAddressV4",
        "service.action.*.remoteIpDetails.ipAddressV6",
        "service.action.portProbeAction.portProbeDetails.remoteIpDetails.ipAddressV4",
    ],
    ..BLANK
};

pub const SECURITY_HUB: Format = Format {
    name: "asff",
    claims: |record| {
        has(record, "ProductArn") || (has(record, "AwsAccountId") && has(record, "GeneratorId"))
    },
    severity: |record| {
        named_severity(
            record,
            &["Severity.Label", "FindingProviderFields.Severity.Label"],
        )
        .or_else(|| scored_severity(record, "Severity.Normalized", [1.0, 40.0, 70.0, 90.0]))
    },
    stated_severity: &["Severity.Label"],
    refine: read_resources,
    id: &["Id"],
    time: &["UpdatedAt", "CreatedAt", "LastObservedAt"],
    // GuardDuty's `GeneratorId` is the detector, the same for every finding.
    rule: &[
        "Compliance.SecurityControlId",
        "Types",
        "FindingProviderFields.Types",
        "GeneratorId",
    ],
    title: &["Title"],
    user: &[
        "Resources.Details.AwsIamAccessKey.PrincipalName",
        "Resources.Details.AwsIamAccessKey.UserName",
        "Resources.Details.AwsIamUser.UserName",
    ],
    source_ip: &[
        "Action.*.RemoteIpDetails.IpAddressV4",
        "Network.SourceIpV4",
        "Network.SourceIpV6",
    ],
    ..BLANK
};

fn read_resources(record: &Value, summary: &mut Summary) {
    let id_of = |kinds| text(item_of_kind(&record["Resources"], "Type", kinds)?, &["Id"]);
    let entities = &mut summary.entities;
    entities.user = entities
        .user
        .take()
        .or_else(|| id_of(&["AwsIamUser", "AwsIamAccessKey", "AwsIamRole"]));
    // The bare instance id, as GuardDuty writes it, so that both routes group together.
    let instance =
        id_of(&["AwsEc2Instance"]).and_then(|arn| arn.rsplit('/').next().map(str::to_owned));
    entities.host =
        instance.or_else(|| text(record, &["Resources.Id"]).filter(|_| entities.user.is_none()));
    entities.source_ip = entities.source_ip.take().or_else(|| {
        let mut fields = record["ProductFields"].as_object()?.iter();
        as_text(
            fields
                .find(|(key, _)| key.ends_with("/remoteIpDetails/ipAddressV4"))?
                .1,
        )
    });
}

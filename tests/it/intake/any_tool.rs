//! The files in `cases`, each in the shape of one tool, by file and by HTTP.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use reqwest::Method;
use serde_json::Value;

use super::Site;
use crate::gateway::harness::{self, ADMIN, reply};
use crate::support::TestDb;

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/intake/cases");

fn cases() -> BTreeMap<String, Value> {
    let cases: BTreeMap<_, _> = serde_json::from_str(include_str!("cases/expected.json")).unwrap();
    assert_eq!(cases.len() + 1, std::fs::read_dir(CASES).unwrap().count());
    cases
}

/// What differs from the case, for the alerts of the tenant that is named after it.
async fn faults(db: &TestDb, name: &str, report: &Value, case: &Value) -> Vec<String> {
    let mut faults = Vec::new();
    for count in ["accepted", "incidents"]
        .into_iter()
        .filter(|it| report[it] != case[it])
    {
        faults.push(format!("{name}: {count} in {report}"));
    }
    let stored: Value = db
        .scalar(&format!(
            "SELECT coalesce(jsonb_agg(to_jsonb(a) || jsonb_build_object('time', event_time,
                    'severity', (ARRAY['info', 'low', 'medium', 'high', 'critical'])[severity + 1],
                    'user', username) ORDER BY event_time, id), '[]')
         FROM triage.alerts a WHERE tenant = '{name}'"
        ))
        .await;
    let mut expected = case["alerts"].as_array().unwrap().clone();
    expected.sort_by_key(|alert| alert["time"].to_string());
    for (place, alert) in expected.iter().enumerate() {
        for (field, wanted) in alert.as_object().unwrap() {
            let found = &stored[place][field];
            let time = |it: &Value| it.as_str()?.parse::<DateTime<Utc>>().ok();
            let is_right = match wanted {
                Value::Array(any) => any.contains(found),
                _ if field == "time" => time(wanted) == time(found),
                _ => wanted == found,
            };
            faults.extend(
                (!is_right)
                    .then(|| format!("{name}, alert {place}: {field} is {found}, not {wanted}")),
            );
        }
    }
    faults
}

#[tokio::test]
async fn every_case_gives_its_values_by_file_and_is_a_duplicate_by_http() {
    let site = Site::new().await;
    let mut found = Vec::new();
    for (name, case) in cases() {
        let (out, _) = site
            .run(
                &format!("ingest cases/{name} --tenant {name} -o json"),
                true,
            )
            .await;
        found.extend(faults(&site.db, &name, &serde_json::from_str(&out).unwrap(), &case).await);
    }
    let site = harness::Site::on(site.db);
    let gateway = site.gateway().await;
    for (name, case) in cases() {
        let post = async |tenant: &str| {
            let request =
                gateway.request(Method::POST, ADMIN, &format!("/v1/alerts?tenant={tenant}"));
            reply(request.body(std::fs::read(format!("{CASES}/{name}")).unwrap()))
                .await
                .1
        };
        assert_eq!(post(&name).await["duplicate"], case["accepted"], "{name}");
        let posted = format!("posted-{name}");
        found.extend(faults(&site.db, &posted, &post(&posted).await, &case).await);
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

//! `triage verdicts`, and the same files over HTTP.

use reqwest::Method;
use serde_json::Value;

use super::harness::{Site, VIEWER};
use crate::support::triage;

async fn verdicts(site: &Site, arguments: &[&str]) -> String {
    let mut command = triage(&["verdicts", "--database-url", &site.db.url]);
    let output = command.args(arguments).output().await.unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn each_format_holds_every_verdict_once_across_pages() {
    let site = Site::new().await;
    assert_eq!(verdicts(&site, &["-o", "json"]).await, "[\n]\n");
    let mut ids = site.decided("acme", "benign", 2000).await;
    ids.extend(site.decided("globex", "true_positive", 1).await);
    ids.reverse();

    let array: Vec<Value> = serde_json::from_str(&verdicts(&site, &["-o", "json"]).await).unwrap();
    assert!(
        array
            .iter()
            .map(|record| record["incident_id"].as_i64().unwrap())
            .eq(ids)
    );
    let lines = verdicts(&site, &["-o", "ndjson"]).await;
    assert!(
        lines
            .lines()
            .map(|line| line.parse::<Value>().unwrap())
            .eq(array.clone())
    );

    let file = verdicts(&site, &["-o", "csv"]).await;
    let mut table = csv::Reader::from_reader(file.as_bytes());
    let mut header: Vec<_> = table.headers().unwrap().iter().map(String::from).collect();
    header.sort();
    let mut fields: Vec<_> = array[0].as_object().unwrap().keys().cloned().collect();
    fields.retain(|field| field != "entities");
    fields.extend(["hosts", "users", "addresses"].map(String::from));
    fields.sort();
    assert_eq!((header, table.records().count()), (fields, 2001));

    for (filter, count) in [
        ("--tenant=acme", 2000),
        ("--verdict=true_positive", 1),
        ("--limit=1001", 1001),
        ("--until=1h", 0),
    ] {
        let some: Vec<Value> =
            serde_json::from_str(&verdicts(&site, &["-o", "json", filter]).await).unwrap();
        assert_eq!(some.len(), count, "{filter}");
    }

    let gateway = site.gateway().await;
    let download = gateway
        .request(Method::GET, VIEWER, "/v1/export/csv")
        .send()
        .await
        .unwrap();
    assert!(download.bytes().await.unwrap() == file.as_bytes());
}

#[tokio::test]
async fn text_stays_text_and_simulated_verdicts_say_so() {
    let site = Site::new().await;
    site.decided("@acme", "benign", 1).await;
    site.db
        .execute(r"UPDATE triage.incidents SET title = E'=1+1 \x1b[2J'")
        .await;

    let table = verdicts(&site, &[]).await;
    assert!(
        table.contains("simulated") && !table.contains('\x1b'),
        "{table}"
    );
    let file = verdicts(&site, &["-o", "csv"]).await;
    assert!(
        file.contains(r#""'@acme","default","'=1+1 "#) && file.contains(r#""true""#),
        "{file}"
    );
    let json: Value = verdicts(&site, &["-o", "json"]).await.parse().unwrap();
    assert_eq!(json[0]["title"], "=1+1 \x1b[2J");
}

//! Senders that cannot be scripted, and connections that send nothing.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::harness::{ACME, Site, VIEWER, alert, reply};

#[tokio::test]
async fn each_protocol_has_its_own_authentication_and_reply() {
    let site = Site::new().await;
    let gateway = site.gateway().await;
    let post = |path: &str| gateway.client.post(format!("{}{path}", gateway.url));

    let collect = |token: &str, path: &str| {
        post(&format!("/services/collector/{path}"))
            .header("authorization", format!("Splunk {token}"))
    };
    let events = include_str!("../intake/cases/hec-wazuh.ndjson");
    assert_eq!(
        reply(collect(VIEWER, "event").body(events)).await.1["code"],
        4
    );
    let (_, answer) = reply(collect(ACME, "event?channel=1").body(events)).await;
    assert_eq!(
        (&answer["text"], &answer["code"]),
        (&json!("Success"), &json!(0))
    );
    let (_, asked) = reply(collect(ACME, "ack").json(&json!({"acks": [answer["ackId"]]}))).await;
    assert_eq!(asked["acks"][answer["ackId"].to_string()], true);
    assert_eq!(reply(collect(ACME, "raw").body("no alert")).await.0, 400);

    for (key, status) in [("wrong", 401), (ACME, 200)] {
        let request = post("/v1/firehose")
            .header("x-amz-firehose-access-key", key)
            .header("x-amz-firehose-request-id", "r-1");
        let (found, answer) =
            reply(request.body(include_str!("../intake/cases/firehose-guardduty.json"))).await;
        assert_eq!((found, &answer["requestId"]), (status, &json!("r-1")));
        assert!(
            answer["timestamp"].is_i64() && answer["errorMessage"].is_string() == (status != 200)
        );
    }

    let basic = || {
        post("/v1/alerts")
            .basic_auth("anyone", Some(ACME))
            .body(alert("basic"))
    };
    assert_eq!(
        reply(basic().header("origin", "https://elsewhere.example"))
            .await
            .0,
        401
    );
    assert_eq!(reply(basic()).await.1["accepted"], 1);
    let read = gateway.client.get(format!("{}/v1/incidents", gateway.url));
    assert_eq!(reply(read.basic_auth("anyone", Some(ACME))).await.0, 401);
    assert_eq!(
        site.db.count("triage.alerts WHERE tenant = 'acme'").await,
        5
    );
}

#[tokio::test]
async fn a_connection_that_sends_no_whole_request_is_closed() {
    let site = Site::new().await;
    let gateway = site.gateway().await;
    let closed = async |start: &str| {
        let mut stream = TcpStream::connect(gateway.url.trim_start_matches("http://"))
            .await
            .unwrap();
        stream.write_all(start.as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(!answer.contains("200"), "{answer}");
    };
    let both = async { tokio::join!(closed(""), closed("POST /v1/alerts HTTP/1.1\r\nHo")) };
    tokio::time::timeout(std::time::Duration::from_secs(90), both)
        .await
        .unwrap();
}

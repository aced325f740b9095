//! `triage run`, and the commands that look at what it did.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Output, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;
use triage_operator::simulator::provider::Behaviour;

use crate::support::{Rig, Server, TestDb, triage};

/// A folder with `m.yaml`, and `alerts.ndjson` with an alert on each of `hosts` hosts.
fn project(base_url: &str, model_extra: &str, hosts: u32) -> TempDir {
    let folder = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()
        .unwrap();
    let object = |kind, name, spec| {
        format!(
            "---\napiVersion: triagequeue.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n"
        )
    };
    let queue = "modelRef: {name: main}, valve: {concurrency: 6}, grouping: {wait: 0s}, retry: {maxAttempts: 2, backoff: 10ms},
        worker: {slots: 2}, scaling: {minReplicas: 0, sampleInterval: 50ms}";
    let model = format!("baseUrl: '{base_url}', model: m, {model_extra}");
    let manifests =
        object("TriageModel", "main", model.as_str()) + &object("TriageQueue", "default", queue);
    fs::write(folder.path().join("m.yaml"), manifests).unwrap();
    let alerts: String = (0..hosts)
        .map(|n| {
            format!(
                "{}\n",
                json!({"rule": "login", "title": "Failed login", "host": format!("web-{n}")})
            )
        })
        .collect();
    fs::write(folder.path().join("alerts.ndjson"), alerts).unwrap();
    folder
}

async fn run(folder: &Path, options: &[&str], environment: &[(&str, &str)]) -> Output {
    let mut command = triage(&[
        "run",
        "-f",
        "m.yaml",
        "--input",
        "alerts.ndjson",
        "--until-empty",
    ]);
    command
        .args(options)
        .current_dir(folder)
        .env_remove("TRIAGE_API_KEY")
        .envs(environment.iter().copied());
    command.output().await.unwrap()
}

fn succeeded(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr) + String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{text}");
    text.into()
}

async fn ask(db: &TestDb, arguments: &[&str]) -> Value {
    let output = triage(arguments)
        .args(["-o", "json", "--database-url", &db.url])
        .output()
        .await
        .unwrap();
    succeeded(&output);
    serde_json::from_slice(&output.stdout).unwrap()
}

#[tokio::test]
async fn with_no_database_it_starts_its_own_keeps_the_data_and_stops_it() {
    let folder = project("http://localhost/v1", "", 30);
    let options = [
        "--simulate",
        "--simulate-latency",
        "100ms",
        "--data-dir",
        "data",
    ];
    let first = succeeded(&run(folder.path(), &options, &[]).await);
    assert!(
        first.contains("simulator")
            && first.contains("→ 2 workers")
            && first.contains("accepted 30"),
        "{first}"
    );
    let second = succeeded(&run(folder.path(), &options, &[]).await);
    assert!(second.contains("duplicate 30"), "{second}");
    assert!(
        !folder
            .path()
            .join("data/postgres/data/postmaster.pid")
            .exists()
    );
}

#[tokio::test]
async fn several_share_a_new_database_and_its_valve() {
    let rig = Rig::new(
        TestDb::new().await,
        Behaviour {
            latency: Duration::from_millis(100),
            ..Behaviour::default()
        },
    )
    .await;
    let url = Server::shared().empty_database().await;
    let folder = project(&rig.model.base_url, "", 90);
    let environment = [("DATABASE_URL", url.as_str())];
    let outputs =
        futures::future::join_all((0..3).map(|_| run(folder.path(), &[], &environment))).await;
    outputs.iter().for_each(|output| drop(succeeded(output)));
    let stats = rig.provider.stats();
    assert!(stats.calls == 90 && stats.peak_in_flight <= 6, "{stats:?}");
}

#[tokio::test]
async fn status_usage_and_retry_show_and_mend_what_failed() {
    let behaviour = Behaviour {
        poison: Some("web-1".into()),
        api_key: Some("sk-secret".into()),
        ..Behaviour::default()
    };
    let rig = Rig::new(TestDb::new().await, behaviour).await;
    let folder = project(&rig.model.base_url, "apiKeySecretRef: {name: llm}", 3);
    let database = ("DATABASE_URL", rig.db.url.as_str());
    let keyless = run(folder.path(), &[], &[database]).await;
    assert!(
        !keyless.status.success()
            && String::from_utf8_lossy(&keyless.stderr).contains("TRIAGE_API_KEY")
    );
    let logs = succeeded(
        &run(
            folder.path(),
            &[],
            &[
                database,
                ("TRIAGE_API_KEY", "sk-secret"),
                ("RUST_LOG", "debug"),
            ],
        )
        .await,
    );
    assert!(!logs.contains("sk-secret"));

    let status = ask(&rig.db, &["status"]).await;
    assert_eq!(
        (
            &status["queues"][0]["state"],
            &status["queues"][0]["decided"]
        ),
        (&json!("Idle"), &json!(3))
    );
    assert_eq!(
        ask(&rig.db, &["usage", "--tenant", "default"]).await[0]["calls"],
        4
    );
    assert_eq!(
        ask(&rig.db, &["retry", "--reason", "refused"]).await["retried"],
        0
    );
    assert_eq!(
        ask(&rig.db, &["retry", "--until", "1h"]).await["retried"],
        0
    );
    assert_eq!(
        ask(
            &rig.db,
            &["retry", "--reason", "transient", "--since", "1h"]
        )
        .await["retried"],
        1
    );
    assert_eq!(ask(&rig.db, &["retry"]).await["retried"], 0);
    assert_eq!(ask(&rig.db, &["status"]).await["queues"][0]["waiting"], 1);
}

//! Real processes behind a real PgBouncer.

#[path = "../it/support/mod.rs"]
pub mod support;

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, process::Stdio};

use futures::future::try_join_all;
use tempfile::TempDir;
use tokio::process::Command;
use triage_operator::{simulator::provider::Behaviour, store::Error};

use support::{Process, Rig, Server, TestDb, eventually, triage, until};

const TOKEN: &str = "sender-0123456789abcdef";

struct PgBouncer {
    url: String,
    folder: TempDir,
    _process: Process,
}

fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

impl PgBouncer {
    /// With stock settings, but for these.
    async fn start(database_url: &str, settings: &str) -> Self {
        let mut url = url::Url::parse(database_url).unwrap();
        let mut folder = tempfile::Builder::new();
        let folder = folder
            .permissions(PermissionsExt::from_mode(0o755))
            .tempdir()
            .unwrap();
        let (users, ini) = (folder.path().join("users"), folder.path().join("ini"));
        fs::write(
            &users,
            format!("\"postgres\" \"{}\"", url.password().unwrap()),
        )
        .unwrap();
        let port = free_port();
        let text = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\n{settings}\n",
            url.port().unwrap(),
            users.display()
        );
        fs::write(&ini, text).unwrap();
        let mut command = Command::new("pgbouncer");
        if nix::unistd::geteuid().is_root() {
            command.args(["--user", "nobody"]);
        }
        let process = Process::start(command.arg(ini).stderr(Stdio::null()).kill_on_drop(true));
        until("it listens", async || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        })
        .await;
        url.set_port(Some(port)).unwrap();
        Self {
            url: url.into(),
            folder,
            _process: process,
        }
    }
}

/// Migrates three times at once and triages 60 incidents, all through the pooler.
async fn assert_works_with(settings: &str) {
    let pooler = PgBouncer::start(&Server::shared().empty_database().await, settings).await;
    let db = TestDb::at(pooler.url.clone());
    try_join_all((0..3).map(|_| db.store.migrate()))
        .await
        .unwrap();
    let rig = Rig::new(db, Behaviour::default()).await;
    rig.queue("default", |_| {}).await;
    rig.db.enqueue("default", "a", 60).await;
    let _workers = rig.workers("default", 2, 4);
    rig.until_drained().await;
    assert_eq!(
        rig.db.count("triage.verdicts WHERE source = 'model'").await,
        60
    );
    assert_eq!(rig.db.count("pg_settings WHERE source = 'session' AND name <> ALL ('{application_name,DateStyle,TimeZone,client_encoding}')").await, 0);
}

#[tokio::test]
async fn session_mode_works() {
    assert_works_with("").await;
}

/// Whether this PgBouncer can track prepared statements.
fn can_track() -> bool {
    let output = std::process::Command::new("pgbouncer")
        .arg("--version")
        .output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    let version: semver::Version = text.split_whitespace().nth(1).unwrap().parse().unwrap();
    version >= semver::Version::new(1, 21, 0)
}

#[tokio::test]
async fn one_that_loses_prepared_statements_is_named_and_senders_are_told_to_try_again() {
    let mut settings = "pool_mode = transaction".to_owned();
    if can_track() {
        assert_works_with(&format!("{settings}\nmax_prepared_statements = 200")).await;
        settings += "\nmax_prepared_statements = 0";
    }
    let rig = Rig::new(TestDb::new().await, Behaviour::default()).await;
    rig.queue("default", |_| {}).await;
    let pooler = PgBouncer::start(&rig.db.url, &settings).await;
    let behind = TestDb::at(pooler.url.clone()).store;
    for result in [behind.check().await, behind.migrate().await] {
        assert!(matches!(result, Err(Error::Pooler)), "{result:?}");
    }

    let (tokens, address) = (
        pooler.folder.path().join("tokens"),
        format!("127.0.0.1:{}", free_port()),
    );
    fs::write(
        &tokens,
        format!("[{{name: s, token: {TOKEN}, roles: [ingest]}}]"),
    )
    .unwrap();
    let mut gateway = triage(&[
        "gateway",
        "--listen",
        &address,
        "--metrics-addr=127.0.0.1:0",
    ]);
    gateway
        .env("DATABASE_URL", &pooler.url)
        .env("TRIAGE_TOKENS_FILE", tokens);
    let _gateway = Process::start(gateway.stderr(Stdio::null()));
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    for route in ["alerts?tenant=a", "incidents"].repeat(10) {
        let response = eventually("the gateway answers", async || {
            let request = client
                .post(format!("http://{address}/v1/{route}"))
                .bearer_auth(TOKEN);
            let body = r#"{"tenant": "a", "external_id": "1", "payload": {}}"#;
            request.body(body).send().await.ok()
        })
        .await;
        assert_eq!(response.status(), 503);
        let body = response.text().await.unwrap();
        assert!(
            body.contains("1.21") && body.contains("max_prepared_statements"),
            "{body}"
        );
    }
}

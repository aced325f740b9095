//! One etcd and kube-apiserver for the whole run, with the CRDs and the chart's Role for the operator.

use std::{
    fs,
    io::Write,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Statics are never dropped, but the end of this process ends `cat`, and with it both servers.
const SERVERS: &str = r#"
etcd --data-dir etcd --unsafe-no-fsync --listen-client-urls "$1" --advertise-client-urls "$1" \
  --listen-peer-urls "$2" --initial-advertise-peer-urls "$2" --initial-cluster "default=$2" >log 2>&1 &
etcd=$!
kube-apiserver --etcd-servers="$1" --secure-port="$3" --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
  --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --cert-dir=. \
  --token-auth-file=tokens --authorization-mode=RBAC --audit-policy-file=audit-policy --audit-log-path=audit \
  --enable-admission-plugins=OwnerReferencesPermissionEnforcement --disable-admission-plugins=ServiceAccount \
  --service-account-issuer=test --service-account-key-file=key --service-account-signing-key-file=key >>log 2>&1 &
cat
kill -KILL $etcd $!
wait
rm -rf "$4"
"#;

pub struct ControlPlane {
    home: TempDir,
    _servers: Child,
}

impl ControlPlane {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<ControlPlane> = LazyLock::new(ControlPlane::start);
        &SHARED
    }

    /// Of the user `admin` or `operator`.
    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.home.path().join(user)
    }

    pub fn kubectl(&self) -> Command {
        let mut command = Command::new("kubectl");
        command
            .env("KUBECONFIG", self.kubeconfig("admin"))
            .env("KUBECACHEDIR", self.home.path().join("cache"))
            .env("NO_PROXY", "127.0.0.1");
        command
    }

    /// Every write that an operator has tried, as audit events.
    pub fn operator_writes(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.home.path().join("audit")).unwrap();
        log.lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    fn start() -> Self {
        for program in ["etcd", "kube-apiserver", "kubectl", "helm"] {
            assert!(
                which::which(program).is_ok(),
                "{program} is not on PATH: `make test` provides it"
            );
        }
        let home = TempDir::with_prefix("triage-control-plane-").unwrap();
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [client, peer, api] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let write = |name: &str, text: String| fs::write(home.path().join(name), text).unwrap();
        let secret: u128 = rand::random();
        let key = rcgen::KeyPair::generate().unwrap();
        write("key", key.serialize_pem() + &key.public_key_pem());
        write(
            "tokens",
            format!("admin{secret},admin,1,system:masters\noperator{secret},operator,2\n"),
        );
        let writes = json!({"level": "Metadata", "users": ["operator"], "verbs": ["create", "update", "patch", "delete"]});
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [writes]});
        write("audit-policy", policy.to_string());
        for user in ["admin", "operator"] {
            let server = json!({"server": format!("https://127.0.0.1:{api}"), "certificate-authority": home.path().join("apiserver.crt")});
            let kubeconfig = json!({
                "apiVersion": "v1", "kind": "Config", "current-context": "test",
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
                "clusters": [{"name": "test", "cluster": server}],
                "users": [{"name": user, "user": {"token": format!("{user}{secret}")}}],
            });
            write(user, kubeconfig.to_string());
        }
        let servers = Command::new("sh")
            .args(["-c", SERVERS, "control-plane"])
            .args([client, peer].map(|port| format!("http://127.0.0.1:{port}")))
            .arg(api.to_string())
            .arg(home.path())
            .current_dir(&home)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let plane = Self {
            home,
            _servers: servers,
        };
        plane.await_ready();
        plane.install();
        plane
    }

    fn await_ready(&self) {
        let limit = Instant::now() + Duration::from_secs(90);
        while !self
            .kubectl()
            .args(["get", "--raw", "/readyz"])
            .output()
            .unwrap()
            .status
            .success()
        {
            let log = || fs::read_to_string(self.home.path().join("log")).unwrap();
            assert!(
                Instant::now() < limit,
                "the API server did not start:\n{}",
                log()
            );
            std::thread::sleep(Duration::from_millis(300));
        }
    }

    fn install(&self) {
        let mut helm = Command::new("helm");
        helm.args([
            "template",
            &format!("{ROOT}/charts/triage-operator"),
            "--show-only=templates/rbac.yaml",
        ]);
        helm.arg("--set=database.existingSecret=database")
            .env("KUBECONFIG", "/dev/null");
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(&feed(&mut helm, "").unwrap()).unwrap();
        let is_its_role = |object: &Value| {
            object["kind"] == "Role" && object["metadata"]["name"] == "triage-operator"
        };
        let mut role = objects.into_iter().find(is_its_role).unwrap();
        role["kind"] = json!("ClusterRole");
        for (arguments, input) in [
            (
                &["create", "-f", "-", "-f", &format!("{ROOT}/crds")][..],
                role.to_string(),
            ),
            (
                &[
                    "create",
                    "clusterrolebinding",
                    "operator",
                    "--clusterrole=triage-operator",
                    "--user=operator",
                ],
                String::new(),
            ),
            (
                &["wait", "--for=condition=Established", "crd", "--all"],
                String::new(),
            ),
        ] {
            feed(self.kubectl().args(arguments), &input).unwrap();
        }
    }
}

/// Runs a command on `input`. Gives all that it printed, as an error if it failed.
pub fn feed(command: &mut Command, input: &str) -> Result<String, String> {
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}

//! A Postgres of our own, from the programs on the machine.

use std::{
    fs::{self, File},
    net::TcpListener,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use rand::distr::{Alphanumeric, SampleString};

/// Postgres refuses to run as root.
const NOBODY: u32 = 65534;

/// A server on a free loopback port. Processes that name the same folder share it, and the last one out stops it.
pub struct Postgres {
    programs: PathBuf,
    home: PathBuf,
    users: File,
}

impl Postgres {
    /// `settings` are `name=value` pairs for the server.
    pub fn start(home: &Path, settings: &[&str]) -> Result<Self> {
        let programs = find_programs()?;
        fs::create_dir_all(home).with_context(|| format!("cannot create {}", home.display()))?;
        let home = home.canonicalize()?;
        let users = File::create(home.join("users.lock"))?;
        let server = Self {
            programs,
            home,
            users,
        };
        let _turn = server.take_turn()?;
        server.users.lock_shared()?;
        if !Self::has_data(&server.home) {
            server.initialise()?;
        }
        if server.pg_ctl(&["status"]).is_err() {
            let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
            let settings: String = settings
                .iter()
                .map(|setting| format!("{setting}\n"))
                .collect();
            fs::write(
                server.data().join("postgresql.auto.conf"),
                format!(
                    "port={port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\nmax_connections=300\n{settings}"
                ),
            )?;
            let password = fs::read_to_string(server.private().join("password"))?;
            fs::write(
                server.url_file(),
                format!("postgres://postgres:{password}@127.0.0.1:{port}/postgres"),
            )?;
            server.resume()?;
        }
        Ok(server)
    }

    pub fn has_data(home: &Path) -> bool {
        home.join("postgres/data/PG_VERSION").exists()
    }

    /// For `DATABASE_URL_FILE`. Only its owner can read it.
    pub fn url_file(&self) -> PathBuf {
        self.private().join("url")
    }

    pub fn url(&self) -> Result<String> {
        Ok(fs::read_to_string(self.url_file())?)
    }

    /// Stops the server, cleanly or as a crash would.
    pub fn halt(&self, crash: bool) -> Result<()> {
        self.pg_ctl(&["stop", "-m", if crash { "immediate" } else { "fast" }])
    }

    /// Starts it again on the same port.
    pub fn resume(&self) -> Result<()> {
        let log = self.private().join("log");
        self.pg_ctl(&["start", "-l", &log.to_string_lossy()])
            .with_context(|| {
                let text = fs::read_to_string(&log).unwrap_or_default();
                let last: Vec<_> = text.lines().rev().take(3).collect();
                format!("Postgres did not start: {}", last.join(" / "))
            })
    }

    /// The file whose first line is the server's process id.
    pub fn pid_file(&self) -> PathBuf {
        self.data().join("postmaster.pid")
    }

    fn private(&self) -> PathBuf {
        self.home.join("postgres")
    }

    fn data(&self) -> PathBuf {
        self.private().join("data")
    }

    fn take_turn(&self) -> Result<File> {
        let turn = File::create(self.home.join("start.lock"))?;
        turn.lock()?;
        Ok(turn)
    }

    fn initialise(&self) -> Result<()> {
        let (private, password) = (self.private(), self.private().join("password"));
        fs::create_dir_all(&private)?;
        fs::set_permissions(&private, fs::Permissions::from_mode(0o700))?;
        fs::write(&password, Alphanumeric.sample_string(&mut rand::rng(), 32))?;
        if is_root() {
            chown(&private, Some(NOBODY), Some(NOBODY))?;
            chown(&password, Some(NOBODY), Some(NOBODY))?;
        }
        let mut initdb = self.command("initdb");
        initdb.args([
            "-U",
            "postgres",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--locale=C",
            "--pwfile",
        ]);
        run(initdb.arg(password))
    }

    fn pg_ctl(&self, arguments: &[&str]) -> Result<()> {
        run(self.command("pg_ctl").args(arguments))
    }

    fn command(&self, program: &str) -> Command {
        let program = self.programs.join(program);
        let mut command = Command::new(&program);
        if is_root() && open_to_all(&self.programs) && open_to_all(&self.home) {
            command.uid(NOBODY).gid(NOBODY);
        } else if is_root() {
            // Under a folder such as /root, `nobody` needs leave to pass through.
            command = Command::new("setpriv");
            command
                .args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}")])
                .args(["--clear-groups", "--securebits=+no_setuid_fixup"])
                .args(["--inh-caps=+dac_override", "--ambient-caps=+dac_override"])
                .arg(program);
        }
        // Its own process group, so that Ctrl-C leaves the database up while workers finish.
        command
            .process_group(0)
            .current_dir("/")
            .env("LC_ALL", "C")
            .env_remove("PGPORT");
        command.arg("-D").arg(self.data());
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _turn = self.take_turn();
        if self.users.unlock().is_ok() && self.users.try_lock().is_ok() {
            // It may be down already.
            let _ = self.halt(false);
            let _ = self.users.unlock();
        }
    }
}

fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

fn open_to_all(folder: &Path) -> bool {
    folder
        .ancestors()
        .all(|folder| fs::metadata(folder).is_ok_and(|meta| meta.permissions().mode() & 0o001 != 0))
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

/// On the PATH, else where Debian, Red Hat and Homebrew put them, newest first.
fn find_programs() -> Result<PathBuf> {
    let mut packaged: Vec<_> = [
        "/usr/lib/postgresql",
        "/usr",
        "/opt/homebrew/opt",
        "/usr/local/opt",
    ]
    .iter()
    .flat_map(fs::read_dir)
    .flatten()
    .flatten()
    .map(|entry| entry.path().join("bin/initdb"))
    .filter(|initdb| initdb.exists())
    .collect();
    packaged.sort();
    let Some(initdb) = which::which("initdb").ok().or(packaged.pop()) else {
        bail!(
            "no database was given, and Postgres's programs are not installed. Set DATABASE_URL, or install \
             Postgres 14 or later: `apt install postgresql`, `dnf install postgresql-server` or `brew install postgresql@17`"
        );
    };
    Ok(initdb.canonicalize()?.with_file_name(""))
}

//! What the faults are aimed at, and the record that the checker needs.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use rand::{SeedableRng, rngs::StdRng};
use tempfile::TempDir;
use tokio::time::sleep;
use triage_operator::{
    api::{FallbackWhen, Period},
    simulator::provider::Behaviour,
    store::{Database, Store},
};

use crate::support::{Process, Relay, Rig, Server, TestDb, at_once, recorded, to_spare};

pub const QUEUES: [&str; 3] = ["backlog", "default", "urgent"];
pub const MODEL_AT_ONCE: u32 = 160;
pub const SPARE_AT_ONCE: u32 = 24;
pub const MODEL_PER_MINUTE: u32 = 180_000;
pub const ITEM_TIMEOUT: Duration = Duration::from_secs(1);
const WORKERS: usize = 8;
const SLOTS: u32 = 48;
const TENANTS: i32 = 20;
/// This tenant spends its budget early on. It is lifted once all else is decided.
const CAPPED: &str = "tenant-0";
pub const BUDGET: i64 = 100_000;
/// One incident in this many has a script that takes several prompts. Each of its lines is marked.
pub const LONG_EVERY: u32 = 23;
pub const SCRIPT_LINES: u32 = 12;
const MAX_INPUT_TOKENS: u32 = 2000;
/// A run with no verdict for this long has lost something.
const STUCK: Duration = Duration::from_secs(90);

pub struct Seat {
    pub process: Process,
    pub relay: Relay,
}

pub struct World {
    pub server: Server,
    /// The way of the rig and of the application to whichever server is the primary.
    pub address: Relay,
    pub rig: Rig,
    pub dice: StdRng,
    pub seats: Vec<Seat>,
    /// Each worker sends its seat's number as its API key.
    keys: TempDir,
    pub accepted: u32,
    pub faults: BTreeMap<String, u32>,
    /// When each queue's valve was about to get each value.
    pub valves: Vec<(Instant, &'static str, u32)>,
    /// The seat, and from when to when its worker was dead or frozen.
    pub absences: Vec<(String, Instant, Instant)>,
    /// From the move of the address until every queue worked again.
    pub slowest_switchover: Duration,
    pub took: Duration,
    /// What the tenant with a budget had spent when that was lifted.
    pub spent_of_budget: Option<i64>,
}

pub fn healthy() -> Behaviour {
    recorded(Duration::from_millis(20))
}

impl World {
    pub async fn start(seed: u64) -> Self {
        let server = Server::start(&[]);
        let address = Relay::start(&server.database().await.url).await;
        let url = address.url.clone();
        let store = Store::for_service(Database::at(&url), 8, Duration::from_secs(120)).unwrap();
        let mut rig = Rig::new(TestDb { url, store }, Behaviour { seed, ..healthy() }).await;
        rig.change_model(|model| {
            model.max_input_tokens = MAX_INPUT_TOKENS;
            model.limits.concurrency = Some(MODEL_AT_ONCE);
            model.limits.requests_per_minute = Some(MODEL_PER_MINUTE);
        })
        .await;
        rig.add_spare(Behaviour { seed, ..healthy() }, at_once(SPARE_AT_ONCE))
            .await;
        let fallbacks = [
            None,
            to_spare(FallbackWhen::Failing),
            to_spare(FallbackWhen::Busy),
        ];
        for ((priority, queue), fallback) in (0..).zip(QUEUES).zip(fallbacks) {
            rig.queue(queue, |spec| {
                (spec.priority, spec.fallback) = (priority, fallback);
                spec.batch.size = SLOTS;
                spec.batch.item_timeout = Period(ITEM_TIMEOUT);
                spec.retry.backoff = Period::millis(100);
                spec.emergency_stop.probe_after = Period::millis(300);
                spec.polling.busy = Period::millis(500);
                spec.polling.idle = Period::secs(5);
            })
            .await;
        }
        let budget = serde_json::json!({"budget": {"tokensPerMonth": BUDGET}});
        rig.db.declare(CAPPED, budget).await;
        let mut world = Self {
            server,
            address,
            rig,
            dice: StdRng::seed_from_u64(seed),
            seats: Vec::new(),
            keys: TempDir::new().unwrap(),
            accepted: 0,
            faults: BTreeMap::new(),
            valves: Vec::new(),
            absences: Vec::new(),
            slowest_switchover: Duration::ZERO,
            took: Duration::ZERO,
            spent_of_budget: None,
        };
        for queue in QUEUES {
            world.turn_valve(queue, 60).await;
        }
        world
    }

    pub fn start_worker(&self, seat: usize, relay: &Relay) -> Process {
        let key = self.keys.path().join(seat.to_string());
        if !key.exists() {
            std::fs::write(&key, format!("seat-{seat}")).unwrap();
        }
        let queue = QUEUES[seat % QUEUES.len()];
        let mut command = self.rig.command_for_main(queue, SLOTS);
        if queue != QUEUES[0] {
            command.arg(self.rig.spare_flag(Some(&key)));
        }
        Process::start(
            command
                .arg("--api-key-file")
                .arg(key)
                .env("DATABASE_URL", &relay.url),
        )
    }

    pub async fn turn_valve(&mut self, queue: &'static str, concurrency: u32) {
        self.valves.push((Instant::now(), queue, concurrency));
        self.rig
            .queue(queue, |spec| spec.valve.concurrency = concurrency)
            .await;
    }

    /// Faults follow one another until every incident is decided.
    pub async fn run(mut self, incidents: u32) -> Self {
        let began = Instant::now();
        for seat in 0..WORKERS {
            let relay = Relay::start(&self.rig.db.url).await;
            relay.move_to(self.server.port());
            self.seats.push(Seat {
                process: self.start_worker(seat, &relay),
                relay,
            });
        }
        let feeder = tokio::spawn(feed(self.rig.db.store.clone(), incidents));
        let (mut left, mut moved) = (0, Instant::now());
        while moved.elapsed() < STUCK {
            self.strike().await;
            let fed = feeder.is_finished();
            let now_left = self
                .rig
                .db
                .count("(SELECT FROM triage.waiting WHERE state <> 'over_budget' UNION ALL SELECT FROM triage.running) work")
                .await;
            if fed && now_left == 0 {
                if self.spent_of_budget.is_some() {
                    break;
                }
                let spent = format!(
                    "SELECT sum(input_tokens + output_tokens) FROM triage.calls WHERE tenant = '{CAPPED}'
                     GROUP BY triage.month_of(triage.utc_day(ended_at)) ORDER BY 1 DESC LIMIT 1"
                );
                self.spent_of_budget = Some(self.rig.db.scalar(&spent).await);
                self.rig.db.declare(CAPPED, serde_json::json!({})).await;
            }
            if now_left != left {
                (left, moved) = (now_left, Instant::now());
            }
        }
        feeder.await.unwrap();
        self.accepted = incidents;
        for seat in self.seats.drain(..) {
            seat.process.terminate().await;
        }
        self.took = began.elapsed();
        self
    }
}

/// An application that enqueues throughout, and sends again whatever it has no answer for.
async fn feed(store: Store, incidents: u32) {
    const STEP: u32 = 500;
    for first in (0..incidents).step_by(STEP as usize) {
        let send = || {
            sqlx::query(
                "SELECT triage.enqueue(queue, 'tenant-' || n % $3, id, jsonb_build_object('title', '<<m:' || id || '>>',
                            'log', concat(script, (ARRAY['scheduled backup', 'mimikatz dump', 'vulnerability scanner'])[n / 3 % 3 + 1])))
                 FROM generate_series($1, $2) n, LATERAL (SELECT ($4::text[])[n % 3 + 1] AS queue) q, concat(queue, '/', n) id,
                 LATERAL (SELECT string_agg(format('<<m:%s#%s>> %s; ', id, line, words), '' ORDER BY line) AS script
                          FROM generate_series(1, $6) line,
                          LATERAL (SELECT string_agg(md5(id || line || word), ' ') AS words FROM generate_series(1, 20) word) w
                          WHERE n % $5 = 0) s",
            )
            .bind(first.cast_signed())
            .bind((first + STEP).min(incidents).cast_signed() - 1)
            .bind(TENANTS)
            .bind(QUEUES)
.bind(LONG_EVERY.cast_signed())
.bind(SCRIPT_LINES.cast_signed())
            .execute(store.pool())
        };
        while send().await.is_err() {
            sleep(Duration::from_millis(100)).await;
        }
        sleep(Duration::from_millis(250)).await;
    }
}

//! The loop of one worker.

use std::{collections::HashSet, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::broadcast::{self, error::RecvError},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{Settings, Worker, attempt::Attempt, batch::Batch, in_time, metrics};
use crate::{
    api::BatchMode,
    store::{self, Ending, Exchange, Exchanged, Outcome, Wake, WakeReason},
};

/// A worker that looked in vain lets others answer new work for this long, so one incident does not wake every pod.
const STAND_BACK: Duration = Duration::from_millis(100);
/// How long a worker that is shutting down keeps trying to report to a database that is away.
const LAST_REPORT: Duration = Duration::from_secs(60);

pub struct Shift {
    worker: Arc<Worker>,
    settings: Arc<Settings>,
    batch: Batch,
    attempts: JoinSet<Outcome>,
    /// Leases being worked on or waiting to be reported.
    holding: HashSet<i64>,
    finished: Vec<Outcome>,
    look_at: Instant,
    /// When a hint of new work is next acted on; `None` while it could not help.
    heed_work_at: Option<Instant>,
    /// Sleeping between `Barrier` batches.
    resting: bool,
    failing_since: Option<Instant>,
}

impl Shift {
    pub fn new(worker: Arc<Worker>, settings: Settings) -> Self {
        Self {
            worker,
            settings: Arc::new(settings),
            batch: Batch::default(),
            attempts: JoinSet::new(),
            holding: HashSet::new(),
            finished: Vec::new(),
            look_at: Instant::now(),
            heed_work_at: None,
            resting: false,
            failing_since: None,
        }
    }

    pub async fn work(mut self, mut wakes: broadcast::Receiver<Wake>, shutdown: CancellationToken) {
        loop {
            let draining = shutdown.is_cancelled();
            while let Some(done) = self.attempts.try_join_next() {
                self.finished.extend(done);
            }
            let given_up = self
                .failing_since
                .is_some_and(|since| since.elapsed() > LAST_REPORT);
            if draining && self.attempts.is_empty() && (self.finished.is_empty() || given_up) {
                return;
            }
            let free = if draining {
                0
            } else {
                self.worker.slots - self.attempts.len() as u32
            };
            let (batch, room) = self.batch.room(&self.settings.queue.batch, Instant::now());
            let want = free.min(room);
            // With nothing in hand and no room, a `Barrier` batch ran out of time and has to be closed.
            let can_look = want > 0 || self.attempts.is_empty();
            if !self.finished.is_empty() || can_look && self.look_at <= Instant::now() {
                match self.exchange(batch, want).await {
                    Ok(()) => self.recovered(),
                    Err(error) => self.failed(&error).await,
                }
                continue;
            }
            tokio::select! {
                Some(done) = self.attempts.join_next() => self.finished.extend(done),
                () = sleep_until(self.look_at), if can_look => {}
                () = shutdown.cancelled(), if !draining => {}
                wake = wakes.recv(), if !wakes.is_closed() => self.hear(wake),
            }
        }
    }

    fn hear(&mut self, wake: Result<Wake, RecvError>) {
        let reason = match wake {
            Ok(Wake {
                queue: Some(queue), ..
            }) if queue != self.worker.id.queue => return,
            Ok(wake) => wake.reason,
            Err(_) => WakeReason::Room,
        };
        let look_at = match reason {
            WakeReason::Settings => Some(Instant::now()),
            _ if self.resting => None,
            WakeReason::Room => Some(Instant::now()),
            WakeReason::Work => self.heed_work_at,
        };
        self.look_at = look_at.map_or(self.look_at, |at| at.min(self.look_at));
    }

    async fn exchange(&mut self, batch: Option<i64>, want: u32) -> store::Result<()> {
        let Worker { store, id, .. } = &*self.worker;
        let request = Exchange {
            outcomes: &self.finished,
            want,
            overhead_tokens: self.settings.overhead_tokens,
            holding: self
                .failing_since
                .map(|_| self.holding.iter().copied().collect()),
            batch,
        };
        let sent = Instant::now();
        let reply = in_time(store.exchange(id, request)).await?;
        let received = Instant::now();
        metrics::count_verdicts(id, &reply.verdicts);
        for outcome in self.finished.drain(..) {
            self.holding.remove(&outcome.lease);
        }
        if reply.settings_version != self.settings.version {
            // On an error the new leases are not in `holding`, so the next exchange gives them back.
            self.settings = Arc::new(in_time(Settings::load(store, id)).await?);
        }
        self.start(&reply, sent, received);
        self.plan_next_look(&reply, want, received);
        Ok(())
    }

    fn start(&mut self, reply: &Exchanged, sent: Instant, received: Instant) {
        let incidents: Vec<_> = reply
            .jobs
            .iter()
            .filter_map(|job| job.incident_id)
            .collect();
        if let Some(id) = reply.batch.filter(|_| !incidents.is_empty()) {
            self.batch.started(id, incidents.len() as u32, received);
        }
        let (store, budget) = (
            self.worker.store.clone(),
            self.settings.model.max_input_tokens,
        );
        let evidence = async move {
            let loaded = in_time(store.evidence(&incidents, budget)).await;
            loaded.map(Arc::new).map_err(|error| {
                tracing::warn!(?incidents, %error, "cannot load the evidence; giving them back");
                error.to_string()
            })
        };
        let evidence = evidence.boxed().shared();
        for job in &reply.jobs {
            let (lease, delay) = (job.lease, Duration::from_secs_f64(job.delay));
            let attempt = Attempt::new(
                self.worker.clone(),
                self.settings.clone(),
                job.clone(),
                // Counted from before the claim, so it is never later than the database's.
                sent + delay + Duration::from_secs_f64(reply.lease_seconds),
            );
            let running = AssertUnwindSafe(attempt.run(received + delay, evidence.clone()));
            self.holding.insert(lease);
            self.attempts
                .spawn(running.catch_unwind().map(move |outcome| {
                    outcome.unwrap_or_else(|_| Outcome {
                        lease,
                        ending: Ending::Transient,
                        error: Some("the worker panicked".into()),
                        ..Outcome::default()
                    })
                }));
        }
    }

    fn plan_next_look(&mut self, reply: &Exchanged, want: u32, now: Instant) {
        let queue = &self.settings.queue;
        let polling = if reply.busy {
            queue.polling.busy
        } else {
            queue.polling.idle
        }
        .0;
        let hint = reply.look_in.map_or(polling, |seconds| {
            Duration::from_secs_f64(seconds).min(polling)
        });
        let nothing_due = reply.blocked.is_none() && !hint.is_zero();
        if nothing_due && want > 0 {
            self.batch.ran_dry();
        }
        let barrier = queue.batch.mode == BatchMode::Barrier;
        self.resting = barrier
            && self.attempts.is_empty()
            && (self.batch.pass_barrier(&queue.batch, now) || nothing_due);
        self.look_at = now + if self.resting { polling } else { hint };
        self.heed_work_at = match reply.blocked {
            Some(_) => None,
            None if reply.jobs.is_empty() => Some(now + STAND_BACK),
            None => Some(now),
        };
    }

    async fn failed(&mut self, error: &store::Error) {
        if self.failing_since.is_none() {
            tracing::warn!(
                queue = self.worker.id.queue,
                "{error}; keeping finished work and trying again"
            );
        }
        let since = *self.failing_since.get_or_insert_with(Instant::now);
        self.look_at = Instant::now();
        sleep((since.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(2))).await;
    }

    fn recovered(&mut self) {
        if self.failing_since.take().is_some() {
            tracing::info!(queue = self.worker.id.queue, "the database is back");
        }
    }
}

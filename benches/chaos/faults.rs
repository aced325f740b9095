//! The faults. Each round has every kind once, in a seeded order.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};
use strum::VariantArray;
use tokio::{task::block_in_place, time::sleep};
use triage_operator::simulator::provider::Behaviour;

use crate::{
    support::until,
    world::{QUEUES, World, healthy},
};

#[derive(Clone, Copy, Debug, VariantArray)]
enum Fault {
    Kill,
    Terminate,
    Freeze,
    RestartDatabase,
    CrashDatabase,
    Switchover,
    CutConnections,
    StallConnections,
    TurnValve,
    Pause,
    Throttle,
    Fail,
    Outage,
    Hang,
    Nonsense,
}

impl World {
    /// One round.
    pub async fn strike(&mut self) {
        let mut round = Fault::VARIANTS.to_vec();
        round.shuffle(&mut self.dice);
        for fault in round {
            *self.faults.entry(format!("{fault:?}")).or_default() += 1;
            self.inflict(fault).await;
            sleep(self.millis(100, 900)).await;
        }
    }

    async fn inflict(&mut self, fault: Fault) {
        let seat = self.dice.random_range(0..self.seats.len());
        let queue = *QUEUES.choose(&mut self.dice).unwrap();
        let began = Instant::now();
        match fault {
            Fault::Kill => {
                self.replace(seat).0.kill().await.unwrap();
                self.absences
                    .push((format!("seat-{seat}"), began, Instant::now()));
            }
            Fault::Terminate => drop(tokio::spawn(self.replace(seat).terminate())),
            Fault::Freeze => {
                self.seats[seat].process.signal(Signal::SIGSTOP);
                // Past its leases, and past the retry of what they held.
                sleep(self.millis(4500, 5500)).await;
                self.seats[seat].process.signal(Signal::SIGCONT);
                self.absences
                    .push((format!("seat-{seat}"), began, Instant::now()));
            }
            Fault::RestartDatabase | Fault::CrashDatabase => {
                block_in_place(|| {
                    self.server
                        .postgres
                        .halt(matches!(fault, Fault::CrashDatabase))
                })
                .unwrap();
                sleep(self.millis(0, 1000)).await;
                block_in_place(|| self.server.postgres.resume()).unwrap();
                self.until_writable().await;
            }
            Fault::Switchover => self.switch_over().await,
            Fault::CutConnections => self.seats.iter().for_each(|seat| seat.relay.cut()),
            Fault::StallConnections => {
                self.seats[seat].relay.stall(true);
                sleep(self.millis(500, 4500)).await;
                self.seats[seat].relay.stall(false);
            }
            Fault::TurnValve => {
                let concurrency = self.dice.random_range(20..80);
                self.turn_valve(queue, concurrency).await;
            }
            Fault::Pause => {
                self.rig.queue(queue, |spec| spec.valve.paused = true).await;
                sleep(self.millis(100, 500)).await;
                self.rig
                    .queue(queue, |spec| spec.valve.paused = false)
                    .await;
            }
            Fault::Throttle => {
                self.misbehave(Behaviour {
                    concurrency: Some(40),
                    ..healthy()
                })
                .await
            }
            Fault::Fail => {
                self.misbehave(Behaviour {
                    error_rate: 0.3,
                    ..healthy()
                })
                .await
            }
            Fault::Outage => {
                self.misbehave(Behaviour {
                    outage: true,
                    ..healthy()
                })
                .await
            }
            Fault::Hang => {
                self.misbehave(Behaviour {
                    hang_rate: 0.05,
                    ..healthy()
                })
                .await
            }
            Fault::Nonsense => {
                self.misbehave(Behaviour {
                    nonsense_rate: 0.3,
                    ..healthy()
                })
                .await
            }
        }
    }

    /// The old primary comes back as a standby, and stays up, some seconds before the address moves.
    async fn switch_over(&mut self) {
        let new = block_in_place(|| self.server.copy(&[]));
        let old = std::mem::replace(&mut self.server, new);
        block_in_place(|| old.resume_as_standby());
        sleep(Duration::from_secs(6)).await;
        let relays = self.seats.iter().map(|seat| &seat.relay);
        (relays.chain([&self.address])).for_each(|relay| relay.move_to(self.server.port()));
        let moved = Instant::now();
        self.until_writable().await;
        let listeners = "pg_stat_activity WHERE query LIKE 'LISTEN%'";
        let seen = "triage.queue_state WHERE reaped_at > pg_postmaster_start_time()";
        until("every worker is on the new primary", async || {
            self.rig.db.count(listeners).await >= self.seats.len() as i64
                && self.rig.db.count(seen).await == QUEUES.len() as i64
        })
        .await;
        self.slowest_switchover = self.slowest_switchover.max(moved.elapsed());
    }

    async fn until_writable(&self) {
        // Our own pool finds out about its dead connections once they have been idle.
        sleep(Duration::from_millis(1100)).await;
        let writing = async || self.rig.db.store.clear_worker_fault("").await.is_ok();
        until("the database is back", writing).await;
    }

    /// Starts a new worker in the seat, and returns the old one.
    fn replace(&mut self, seat: usize) -> crate::support::Process {
        let new = self.start_worker(seat, &self.seats[seat].relay);
        std::mem::replace(&mut self.seats[seat].process, new)
    }

    async fn misbehave(&mut self, behaviour: Behaviour) {
        self.rig.provider.set(behaviour);
        sleep(self.millis(300, 1200)).await;
        self.rig.provider.set(healthy());
    }

    fn millis(&mut self, least: u64, most: u64) -> Duration {
        Duration::from_millis(self.dice.random_range(least..most))
    }
}

//! A worker played by hand, one exchange at a time.

use triage_operator::store::{Ending, Exchange, Exchanged, Job, Outcome, WorkerId};

use crate::support::{Rig, TestDb};

pub struct Hand<'a> {
    db: &'a TestDb,
    id: WorkerId,
}

/// A rig whose queue `default` has the valve, and whose model allows `at_once`.
pub async fn rig(valve: u32, at_once: u32) -> Rig {
    let mut rig = Rig::new(TestDb::new().await, Default::default()).await;
    rig.change_model(|model| model.limits.concurrency = Some(at_once))
        .await;
    rig.queue("default", |spec| {
        spec.valve.concurrency = valve;
        spec.batch.size = 100;
    })
    .await;
    rig
}

impl<'a> Hand<'a> {
    pub fn new(rig: &'a Rig, queue: &str, name: &str) -> Self {
        let id = WorkerId {
            queue: queue.into(),
            model_ref: "main".into(),
            model_name: "by-hand".into(),
            name: name.into(),
        };
        Self { db: &rig.db, id }
    }

    pub async fn exchange(&self, outcomes: &[Outcome], want: u32) -> Exchanged {
        self.send(Exchange {
            outcomes,
            want,
            ..Exchange::default()
        })
        .await
    }

    pub async fn send(&self, request: Exchange<'_>) -> Exchanged {
        self.db.store.exchange(&self.id, request).await.unwrap()
    }

    pub async fn claim(&self, want: u32) -> Vec<Job> {
        self.exchange(&[], want).await.jobs
    }
}

pub fn ended(job: &Job, ending: Ending) -> Outcome {
    let answer = |text: &str| (ending == Ending::Answered).then(|| text.to_owned());
    Outcome {
        lease: job.lease,
        ending,
        error: Some(format!("{ending:?}")),
        calls: 1,
        latency: Some(0.001),
        verdict: answer("benign"),
        rationale: answer("Routine."),
        ..Outcome::default()
    }
}

pub fn answered(jobs: &[Job]) -> Vec<Outcome> {
    jobs.iter()
        .map(|job| ended(job, Ending::Answered))
        .collect()
}

pub fn incidents(jobs: &[Job]) -> Vec<i64> {
    jobs.iter().filter_map(|job| job.incident_id).collect()
}

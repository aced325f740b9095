//! Limits learned from latency: with a valve of 64 and nothing declared.

use tokio::time::sleep_until;
use triage_operator::simulator::provider::Behaviour;

use super::{CALL, answered, failed, open, serve};
use crate::{
    report::Row,
    support::{Rig, Server, recorded},
};

/// Answers in a hundred call times, incidents that failed, and the lowest window that was learned.
async fn trial(server: &Server, behaviour: Behaviour, valve: u32) -> (f64, i64, Option<i32>) {
    let rig = Rig::new(server.database().await, behaviour).await;
    let _workers = serve(&rig, "default", 4, |spec| spec.valve.concurrency = valve).await;
    let at = open(&rig).await;
    let mut windows = Vec::new();
    for calls in 1..=104 {
        sleep_until(at(calls.into()).into()).await;
        windows.extend(rig.db.store.sample_models().await.unwrap()[0].learned_concurrency);
    }
    let answers = answered(&rig.provider.calls(), at(0.0), at(100.0)).count();
    (
        answers as f64,
        failed(&rig).await,
        windows.into_iter().min(),
    )
}

pub async fn full(server: &Server, room: u32) -> Row {
    let behaviour = || Behaviour {
        room: Some(room),
        ..recorded(CALL)
    };
    // A valve a little above the room keeps the server from ever waiting for a call.
    let ((best, ..), (learned, failed, _)) = tokio::join!(
        trial(server, behaviour(), room + room / 2),
        trial(server, behaviour(), 64)
    );
    let share = 100.0 * learned / best;
    Row::judged(
        &format!("A queueing server with room for {room}"),
        format!("{share:.1}% of the best fixed valve's rate, {failed} failed"),
        "≥ 90%, none",
        share >= 90.0 && failed == 0,
    )
}

pub async fn healthy(server: &Server, times: f64, spread: f64) -> Row {
    let behaviour = Behaviour {
        latency_spread: spread,
        ..recorded(CALL.mul_f64(times))
    };
    let (.., window) = trial(server, behaviour, 64).await;
    Row::judged(
        &format!(
            "A healthy provider, median call {:.0}% of itemTimeout, sigma {spread}",
            times * 34.0 / 1.2
        ),
        window.map_or("no window".into(), |calls| format!("a window of {calls}")),
        "no window",
        window.is_none(),
    )
}

//! A queue with two models.

use tokio::time::sleep_until;
use triage_operator::{
    api::FallbackWhen,
    simulator::provider::{Behaviour, Outcome},
};

use super::{CALL, PROBE_AFTER, answered, failed, open, serve, used};
use crate::{
    report::Row,
    support::{Rig, Server, at_once, recorded, to_spare},
};

type Failure = (&'static str, fn(&mut Behaviour));

pub const FAILURES: [Failure; 3] = [
    ("503", |it| it.outage = true),
    ("401", |it| it.api_key = Some("another".into())),
    ("silence", |it| it.hang_rate = 1.0),
];

fn limited(calls: u32) -> Behaviour {
    Behaviour {
        concurrency: Some(calls),
        ..recorded(CALL)
    }
}

async fn two_models(server: &Server) -> Rig {
    let mut rig = Rig::new(server.database().await, limited(8)).await;
    rig.change_model(|model| model.limits = at_once(8)).await;
    rig.add_spare(limited(12), at_once(12)).await;
    rig
}

pub async fn outage(server: &Server, (name, fail): Failure) -> Row {
    let rig = two_models(server).await;
    let _workers = serve(&rig, "default", 4, |spec| {
        spec.valve.concurrency = 8;
        spec.fallback = to_spare(FallbackWhen::Failing);
    })
    .await;
    let at = open(&rig).await;
    let mut failing = limited(8);
    fail(&mut failing);
    for (until, behaviour) in [(6.0, limited(8)), (36.0, failing), (50.0, limited(8))] {
        rig.provider.set(behaviour);
        sleep_until(at(until).into()).await;
    }

    let (first, second) = (rig.provider.calls(), rig.spare().calls());
    let is_failure = |outcome| matches!(outcome, Outcome::Failed | Outcome::Abandoned);
    let failures = first.iter().filter(|call| is_failure(call.outcome));
    let began = failures.filter_map(|call| call.ended).min().unwrap();
    let delay = |to: Option<std::time::Instant>, from| {
        to.map_or(f64::INFINITY, |to| {
            to.saturating_duration_since(from).div_duration_f64(CALL)
        })
    };
    let moved = delay(second.first().map(|call| call.started), began);
    // The first is the canary.
    let resumed = answered(&first, at(36.0), at(50.0)).nth(1);
    let back =
        delay(resumed.map(|call| call.started), at(36.0)) - PROBE_AFTER.div_duration_f64(CALL);
    let refused = rig.provider.stats().refused + rig.spare().stats().refused;
    let (failed, charged) = (
        failed(&rig).await,
        rig.db.count("triage.verdicts WHERE attempts > 1").await,
    );
    Row::judged(
        &format!("The first of two models fails with {name}"),
        format!(
            "moved in {moved:.1} call times, back in probeAfter {back:+.1}; {failed} failed, {charged} charged an attempt, {refused} throttled"
        ),
        "≤ 3, ≤ +3, none",
        moved <= 3.0 && back <= 3.0 && failed + charged == 0 && refused == 0,
    )
}

pub async fn busy(server: &Server) -> Row {
    let rig = two_models(server).await;
    let _workers = serve(&rig, "default", 4, |spec| {
        spec.fallback = to_spare(FallbackWhen::Busy)
    })
    .await;
    let at = open(&rig).await;
    sleep_until(at(103.0).into()).await;
    let [first, second] = [(&rig.provider, 8), (rig.spare(), 12)]
        .map(|(provider, slots)| used(&provider.calls(), slots, at(6.0), at(100.0)));
    let refused = rig.provider.stats().refused + rig.spare().stats().refused;
    Row::judged(
        "when: Busy, 8 and 12 at once",
        format!("{first:.1}% and {second:.1}% used, {refused} throttled"),
        "≥ 97% each, none",
        first.min(second) >= 97.0 && refused == 0,
    )
}

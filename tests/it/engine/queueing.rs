//! Seeded property tests of the limit that is learned from latency.

use std::{cmp::Reverse, collections::BinaryHeap};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rand_distr::{Exp1, LogNormal};

use super::hand::rig;

/// Rounds of calls to a server whose latency is `noise`, times the wait for `room`. Returns each round's window.
const ROUNDS: &str = "
CREATE FUNCTION rounds(noise float8[], room integer, timeout float8) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    s triage.model_state := (SELECT s FROM triage.model_state s);
    was triage.running;
    latency float8;
    windows integer[];
BEGIN
    FOR n IN 1..cardinality(noise) LOOP
        s.starts := n;
        was.start_number := n;
        was.load := least(n, 64, floor(s.queue_window));
        latency := least(timeout, noise[n] + greatest(0, was.load::float8 / room - 1));
        s := triage.learn_from_latency(s, now(), was, latency, latency / timeout, latency >= timeout);
        windows := windows || least(64, floor(s.queue_window))::integer;
    END LOOP;
    RETURN windows;
END $$";

#[tokio::test]
async fn only_latency_that_follows_load_lowers_the_window() {
    let rig = rig(3, 100).await;
    rig.db.execute(ROUNDS).await;
    let windows = async |seed, median: f64, spread: f64, room: i32| -> Vec<i32> {
        let noise =
            StdRng::seed_from_u64(seed).sample_iter(LogNormal::new(median.ln(), spread).unwrap());
        let query =
            sqlx::query_scalar("SELECT rounds($1, $2, 3.5)").bind(Vec::from_iter(noise.take(1000)));
        query
            .bind(room)
            .fetch_one(rig.db.store.pool())
            .await
            .unwrap()
    };
    for seed in 0..10 {
        for (median, spread) in [(2.5, 0.1), (1.0, 0.8), (3.0, 0.3)] {
            let healthy = windows(seed, median, spread, 1000).await;
            assert_eq!(
                healthy.iter().min(),
                Some(&64),
                "seed {seed}, {median}, {spread}"
            );
        }
        for room in [1, 4, 16] {
            let settled = &windows(seed, 1.0, 0.2, room).await[200..];
            let fits = |window: &i32| (room..=room * 7 / 2).contains(window);
            assert!(
                settled.iter().all(fits),
                "seed {seed}, room {room}: {settled:?}"
            );
        }
    }
}

/// The window after those calls have ended, in that order.
const WINDOW_AFTER: &str = "
CREATE FUNCTION window_after(loads integer[], latencies float8[], timeout float8) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    s triage.model_state := (SELECT s FROM triage.model_state s);
    was triage.running;
BEGIN
    s.last_answered_at := 'infinity';
    was.started_at := now();
    was.start_number := 1;
    FOR n IN 1..cardinality(loads) LOOP
        was.load := loads[n];
        s := triage.learn_from_latency(s, now(), was, latencies[n], latencies[n] / timeout, latencies[n] >= timeout);
    END LOOP;
    RETURN s.queue_window;
END $$";

/// Each call's load as it began, and its latency, in the order in which they end. The median call takes 1.
/// The first `at_once` begin together, and then calls arrive at random: as many in each unit of time, times `shape`.
fn healthy_calls(
    seed: u64,
    at_once: u32,
    (timeout, spread): (f64, f64),
    shape: fn(f64) -> f64,
) -> (Vec<i32>, Vec<f64>) {
    let mut rng = StdRng::seed_from_u64(seed);
    let micros = |time: f64| (time * 1e6) as u64;
    let (mut at, mut in_flight, mut calls) = (0.0, BinaryHeap::new(), Vec::new());
    for n in 0..(8 * at_once).max(3000) {
        if n >= at_once {
            at += rng.sample::<f64, _>(Exp1) / (f64::from(at_once) * shape(at));
        }
        while in_flight.peek() > Some(&Reverse(micros(at))) {
            in_flight.pop();
        }
        let latency = timeout.min(rng.sample(LogNormal::new(0.0, spread).unwrap()));
        in_flight.push(Reverse(micros(at + latency)));
        calls.push((micros(at + latency), in_flight.len() as i32, latency));
    }
    calls.retain(|call| call.0 <= micros(at));
    calls.sort_by_key(|call| call.0);
    calls.iter().map(|call| (call.1, call.2)).unzip()
}

#[tokio::test]
async fn a_load_that_rises_and_falls_teaches_no_window_on_a_healthy_provider() {
    let rig = rig(3, 100).await;
    rig.db.execute(WINDOW_AFTER).await;
    let shapes: [fn(f64) -> f64; 3] = [
        |_| 1.0,
        |at| if at % 8.0 < 4.0 { 1.0 } else { 0.3 },
        |at| 1.0 + 0.5 * at.sin(),
    ];
    let mut seed = 0;
    for at_once in [8, 64, 1000] {
        for provider in [(1.8, 0.187), (2.5, 0.4), (3.5, 0.8)] {
            for shape in shapes {
                seed += 1;
                let (loads, latencies) = healthy_calls(seed, at_once, provider, shape);
                let query = sqlx::query_scalar("SELECT window_after($1, $2, $3)");
                let query = query.bind(loads).bind(latencies).bind(provider.0);
                let window: Option<f64> = query.fetch_one(rig.db.store.pool()).await.unwrap();
                assert_eq!(window, None, "seed {seed}: {at_once}, {provider:?}");
            }
        }
    }
}

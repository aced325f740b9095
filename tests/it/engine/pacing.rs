//! Seeded property tests of the pacer and the learned limit, which are SQL functions with no clock.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::hand::rig;

/// Starts each call as soon as allowed after its idle gap, and settles it `lag` calls later.
const REPLAY: &str = "
CREATE FUNCTION replay(gaps float8[], reserved integer[], charged integer[], lag integer) RETURNS float8[] LANGUAGE plpgsql AS $$
DECLARE
    m triage.models := (SELECT m FROM triage.models m);
    s triage.model_state := (SELECT s FROM triage.model_state s);
    at timestamptz := 'epoch';
    starts float8[];
BEGIN
    FOR n IN 1..cardinality(gaps) LOOP
        s := triage.make_room(s, m, reserved[n]);
        at := greatest(at + make_interval(secs => gaps[n]), triage.next_start(s));
        s := triage.book_start(s, m, at, reserved[n], 0);
        starts := starts || date_part('epoch', at);
        IF n > lag THEN
            s := triage.settle_tokens(s, m, to_timestamp(starts[n - lag]), reserved[n - lag], charged[n - lag], 0, 0);
        END IF;
    END LOOP;
    RETURN starts;
END $$";

#[tokio::test]
async fn no_minute_exceeds_a_limit_and_a_busy_one_is_nearly_full() {
    let mut rig = rig(3, 100).await;
    rig.db.execute(REPLAY).await;
    for seed in 0..40 {
        let mut dice = StdRng::seed_from_u64(seed);
        let (requests, tokens) = (
            dice.random_range(1..300),
            dice.random_range(100_000..600_000),
        );
        rig.change_model(|model| {
            model.limits.requests_per_minute = Some(requests);
            model.limits.tokens_per_minute = Some(tokens);
        })
        .await;
        let (idles, refunds) = (seed % 2 == 0, seed % 4 < 2);
        let gaps: Vec<f64> = (0..600)
            .map(|_| {
                if idles && dice.random_bool(0.02) {
                    dice.random_range(0.0..200.0)
                } else {
                    0.0
                }
            })
            .collect();
        let reserved: Vec<i32> = (0..600).map(|_| dice.random_range(2200..2800)).collect();
        let charged: Vec<i32> = reserved
            .iter()
            .map(|all| {
                if refunds {
                    all - dice.random_range(1500..2000)
                } else {
                    *all
                }
            })
            .collect();
        let replay = sqlx::query_scalar("SELECT replay($1, $2, $3, $4)")
            .bind(&gaps)
            .bind(&reserved)
            .bind(&charged);
        let starts: Vec<f64> = replay
            .bind(dice.random_range(0..8))
            .fetch_one(rig.db.store.pool())
            .await
            .unwrap();

        for (first, from) in starts.iter().enumerate() {
            let calls = starts[first..].partition_point(|start| *start < from + 60.0);
            let used: i32 = charged[first..first + calls].iter().sum();
            assert!(
                calls as u32 <= requests && i64::from(used) <= tokens,
                "seed {seed}: {calls} calls, {used} tokens"
            );
        }
        if !idles {
            let minutes = starts[599] / 60.0;
            let used = f64::from(charged[..599].iter().sum::<i32>()) / minutes / tokens as f64;
            let share = used.max(599.0 / minutes / f64::from(requests));
            assert!(share > 0.92, "seed {seed}: {share}");
        }
    }
}

const LEARN: &str = "
CREATE FUNCTION learn(answered boolean[], binds boolean[], load integer[], hint float8)
RETURNS TABLE (learned float8, rate float8, pause float8) LANGUAGE plpgsql AS $$
DECLARE
    s triage.model_state := (SELECT s FROM triage.model_state s);
    at timestamptz;
BEGIN
    FOR n IN 1..cardinality(answered) LOOP
        at := to_timestamp(n);
        s.window_bound_at := CASE WHEN binds[n] THEN at END;
        s := CASE WHEN answered[n] THEN triage.learn_from_answer(s, at, at, load[n], 1, 100, 10)
                  ELSE triage.learn_from_throttle(s, at, at, n, load[n], load[n] - 1, hint) END;
        learned := coalesce(s.learned_window, 'infinity');
        rate := coalesce(s.learned_rate, 'infinity');
        pause := greatest(0, date_part('epoch', s.paused_until) - n);
        RETURN NEXT;
    END LOOP;
END $$";

#[tokio::test]
async fn learned_limits_fall_only_on_refusals_and_rise_only_while_they_bind() {
    let rig = rig(3, 100).await;
    rig.db.execute(LEARN).await;
    for seed in 0..40 {
        let mut dice = StdRng::seed_from_u64(seed);
        let share = dice.random_range(0.0..1.0);
        let answered: Vec<bool> = (0..300).map(|_| dice.random_bool(share)).collect();
        let binds: Vec<bool> = (0..300).map(|_| dice.random()).collect();
        let load: Vec<i32> = (0..300).map(|_| dice.random_range(1..64)).collect();
        let hint = dice
            .random_bool(0.5)
            .then(|| dice.random_range(0.1..100_000.0));
        let learn = sqlx::query_as("SELECT * FROM learn($1, $2, $3, $4)");
        let learn = learn.bind(&answered).bind(&binds).bind(&load).bind(hint);
        let steps: Vec<(f64, f64, f64)> = learn.fetch_all(rig.db.store.pool()).await.unwrap();

        for n in 1..300 {
            let ((window_before, rate_before, paused_before), (window, rate, paused)) =
                (steps[n - 1], steps[n]);
            assert!(
                window >= 1.0 && rate >= 1.0 / 60.0 && paused <= 60.0,
                "seed {seed}"
            );
            let as_it_should = match (answered[n], binds[n]) {
                (true, true) => window >= window_before && rate >= rate_before,
                (true, false) => (window, rate) == (window_before, rate_before),
                // A window gives way to a pace once that is shown to be the limit.
                (false, _) => rate <= rate_before && (window <= window_before || rate.is_finite()),
            };
            assert!(
                as_it_should,
                "seed {seed}, step {n}: {:?}",
                &steps[n - 1..=n]
            );
            assert!(paused <= paused_before || !answered[n], "seed {seed}");
        }
    }
}

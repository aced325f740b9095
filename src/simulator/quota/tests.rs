use super::*;
use crate::simulator::limiter::{Rule, Shape};

fn rate(shape: Shape, window: f64) -> Limit {
    Limit::Rate(Rule {
        shape,
        amount: 40.0 * window,
        window,
    })
}

/// Learning weighs most in short runs, so more of these miss than of all. `make bench` runs them all.
#[test]
fn nine_in_ten_of_the_shortest_runs_meet_the_target() {
    let is_short = |seed: &u64| Setting::seeded(*seed).calls() < 7000.0;
    let mut scores = Vec::new();
    for family in Family::ALL {
        let seeds = TUNING_SEEDS.filter(|seed| Family::of(*seed) == family);
        scores.extend(
            seeds
                .filter(is_short)
                .take(6)
                .map(|seed| (seed, Run::seeded(seed).score())),
        );
    }
    let count = scores.len();
    scores.retain(|(_, score)| !score.is_good());
    assert!(
        count >= 55 && 10 * scores.len() <= count,
        "of {count}: {scores:?}"
    );
    assert!(
        !scores.iter().any(|(_, score)| score.is_bad()),
        "{scores:?}"
    );
}

#[test]
fn two_minutes_are_enough_for_the_common_shapes() {
    let limits = [
        (rate(Shape::Fixed, 1.0), false),
        (rate(Shape::Sliding, 5.0), true),
        (rate(Shape::Bucket { depth: 10.0 }, 1.0), false),
        (rate(Shape::Bucket { depth: 2400.0 }, 1.0), false),
        (Limit::AtOnce(16), false),
    ];
    for (limit, refusals_count) in limits {
        for hint in [Hint::Nothing, Hint::WholeSeconds] {
            let setting = Setting {
                hint,
                refusals_count,
                ..Setting::plain(limit, 0.34, 64, 120.0)
            };
            let score = Run::of(&setting, 1).score();
            assert!(score.is_good(), "{limit:?}, {hint:?}: {score:?}");
        }
    }
}

#[test]
fn a_limit_is_learned_as_the_kind_that_it_is() {
    let run = |limit| Run::of(&Setting::plain(limit, 0.34, 64, 60.0), 1);
    let bucket = run(rate(Shape::Bucket { depth: 40.0 }, 1.0));
    assert!((38.0..42.0).contains(&bucket.learner.learned_per_second().unwrap()));
    assert_eq!(bucket.calls.last().unwrap().limits.concurrency, None);
    let at_once = run(Limit::AtOnce(16));
    assert_eq!(at_once.learner.learned_per_second(), None);
    assert!(matches!(
        at_once.calls.last().unwrap().limits.concurrency,
        Some(16 | 17)
    ));
}

#[test]
fn a_few_calls_at_once_are_not_taken_for_a_rate() {
    for most in 1..=6 {
        let setting = Setting::plain(Limit::AtOnce(most), 0.34, 64, 34.0);
        let used = (0..20).map(|seed| Run::of(&setting, seed).used(2.0..34.0));
        let mean = used.sum::<f64>() / 20.0;
        assert!(mean > 97.0, "{most}: {mean}");
    }
}

#[test]
fn a_bucket_two_calls_deep_is_seldom_taken_for_two_calls_at_once() {
    let setting = Setting::seeded(7843);
    let misses = (0..40).filter(|seed| !Run::of(&setting, *seed).score().is_good());
    assert!(misses.count() <= 2);
}

#[test]
fn a_wait_that_is_named_exactly_is_not_made_much_longer() {
    let setting = Setting {
        hint: Hint::Exact,
        refusals_count: true,
        ..Setting::plain(rate(Shape::Sliding, 5.0), 0.34, 64, 51.0)
    };
    for seed in 0..20 {
        let score = Run::of(&setting, seed).score();
        assert!(score.is_good(), "{seed}: {score:?}");
    }
}

#[test]
fn providers_that_could_mislead_the_learner_do_not() {
    for (seed, mistake) in [
        (7940, "a shut window is a falling limit on calls at once"),
        (6548, "a slow rate needs a probe every few calls"),
        (5439, "timeouts under a steady load are not its doing"),
        (2026, "a long shut-out leaves a rate of nearly nothing"),
        (757, "a rate that has halved is refusals at random"),
    ] {
        let score = Run::seeded(seed).score();
        assert!(score.is_good(), "{mistake}: {score:?}");
    }
}

#[test]
fn a_limit_on_calls_at_once_that_halves_is_not_taken_for_a_rate() {
    let setting = Setting {
        change: 0.5,
        ..Setting::plain(Limit::AtOnce(16), 0.34, 64, 39.0)
    };
    let used = (0..10).map(|seed| Run::of(&setting, seed).used(13.0..26.0));
    let mean = used.sum::<f64>() / 10.0;
    assert!(mean > 93.0, "{mean}");
}

#[test]
fn a_slow_provider_with_room_for_all_gets_no_limit() {
    for (share_of_timeout, latency_spread) in [(0.68, 0.1), (0.28, 0.8)] {
        for seed in 0..10 {
            let setting = Setting {
                timeout: 1.0 / share_of_timeout,
                latency_spread,
                ..Setting::plain(Limit::Room(1000), 1.0, 64, 100.0)
            };
            let mut calls = Run::of(&setting, seed).calls.into_iter();
            assert!(
                calls.all(|call| call.limits.concurrency.is_none()),
                "{share_of_timeout}, {seed}"
            );
        }
    }
}

#[test]
fn refusals_at_random_do_not_bring_the_pace_to_nothing() {
    for (strays, least_used) in [(0.005, 85.0), (0.02, 35.0), (0.05, 15.0)] {
        let setting = Setting {
            strays,
            hint: Hint::Always(1.0),
            ..Setting::plain(rate(Shape::Bucket { depth: 40.0 }, 1.0), 0.34, 64, 600.0)
        };
        let score = Run::of(&setting, 1).score();
        assert!(score.used > least_used, "{strays}: {score:?}");
    }
}

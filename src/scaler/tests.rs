use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// A queue sampled every two seconds, whose pods do as they are told.
struct Queue {
    spec: TriageQueueSpec,
    scaler: Scaler,
    now: Duration,
    replicas: u32,
}

impl Queue {
    fn with(replicas: u32) -> Self {
        let mut spec = TriageQueueSpec::new("main");
        spec.valve.concurrency = 128;
        spec.scaling.min_replicas = 0;
        Self {
            spec,
            scaler: Scaler::default(),
            now: Duration::ZERO,
            replicas,
        }
    }

    fn run(&mut self, seconds: u64, load: Load) -> Vec<String> {
        let sample = |_| {
            self.now += Duration::from_secs(2);
            let decision = self
                .scaler
                .step(self.now, self.replicas, &self.spec, &load)?;
            self.replicas = decision.to;
            Some(decision.to_string())
        };
        (0..seconds / 2).filter_map(sample).collect()
    }
}

fn load(due: u64, in_flight: u32) -> Load {
    Load {
        waiting: due,
        due,
        in_flight,
        ..Load::default()
    }
}

fn limited(load: Load, calls: f64, learned: bool) -> Load {
    Load {
        capacity: Some(Capacity { calls, learned }),
        ..load
    }
}

#[test]
fn pods_settle_where_the_rules_say() {
    let stalled = Load {
        stalled: true,
        ..load(900, 0)
    };
    let not_due = Load {
        waiting: 1,
        ..Load::default()
    };
    let cases = [
        ("two samples are no streak", 4, load(148, 16), 4, 4),
        ("three are", 4, load(148, 16), 6, 8),
        (
            "a flood doubles on each further sample",
            1,
            load(2000, 4),
            10,
            8,
        ),
        ("at the threshold is not above it", 4, load(8, 16), 20, 4),
        ("no more than the work could fill", 4, load(9, 16), 20, 7),
        ("maxReplicas", 1, load(2000, 4), 600, 16),
        (
            "a declared limit",
            1,
            limited(load(2000, 4), 16.0, false),
            600,
            4,
        ),
        (
            "one spare over a learned limit",
            1,
            limited(load(2000, 4), 16.0, true),
            600,
            5,
        ),
        (
            "the ceiling beats the floor",
            16,
            limited(load(2000, 16), 16.0, false),
            600,
            4,
        ),
        ("nothing goes during the hold", 16, load(0, 0), 60, 16),
        ("half after one half-life", 16, load(0, 0), 122, 8),
        ("a quarter after two", 16, load(0, 0), 182, 4),
        ("the floor", 16, load(0, 16), 600, 6),
        ("a step of a tenth is ignored", 10, load(0, 25), 600, 10),
        ("an idle queue reaches zero", 16, load(0, 0), 600, 0),
        ("one incident wakes a pod at once", 0, not_due, 2, 1),
        (
            "the last incident in flight keeps its pod",
            16,
            load(0, 1),
            3600,
            1,
        ),
        ("a stalled queue adds no pod", 2, stalled, 40, 2),
        ("and keeps one to probe with", 8, stalled, 3600, 1),
    ];
    for (rule, from, load, seconds, expected) in cases {
        let mut queue = Queue::with(from);
        let decisions = queue.run(seconds, load);
        assert_eq!(queue.replicas, expected, "{rule}: {decisions:?}");
    }
}

#[test]
fn each_decision_carries_its_own_numbers() {
    let mut queue = Queue::with(4);
    assert_eq!(
        queue.run(8, load(148, 16)),
        [
            "PWQD 37 > 2 for 3 samples: 4 → 8",
            "PWQD 18.5 > 2 for 3 samples: 8 → 16"
        ]
    );
    assert_eq!(
        queue.run(66, load(0, 0)),
        ["PWQD 0 ≤ 2 for 64s, 1.7 slots busy on average: 16 → 15"]
    );
    queue.spec.scaling.max_replicas = 3;
    assert_eq!(queue.run(2, load(0, 0)), ["maxReplicas is 3: 15 → 3"]);
}

#[test]
fn a_valve_that_one_pod_fills_never_scales() {
    let mut queue = Queue::with(1);
    queue.spec.valve.concurrency = 4;
    assert!(queue.run(600, load(5000, 4)).is_empty());
    assert_eq!(Ceiling::of(&queue.spec, None).cause, "Valve");
}

#[test]
fn calls_within_one_interval_count_once() {
    let Queue {
        spec, mut scaler, ..
    } = Queue::with(1);
    for millis in 0..4000 {
        assert_eq!(
            scaler.step(Duration::from_millis(millis), 1, &spec, &load(99, 4)),
            None
        );
    }
    assert!(
        scaler
            .step(Duration::from_secs(4), 1, &spec, &load(99, 4))
            .is_some()
    );
}

#[test]
fn time_without_samples_is_neither_calm_nor_a_streak() {
    for before_and_after in [load(0, 0), load(900, 32)] {
        let mut queue = Queue::with(8);
        queue.run(4, before_and_after);
        queue.now += Duration::from_secs(3600);
        queue.run(4, before_and_after);
        assert_eq!(queue.replicas, 8);
    }
}

#[test]
fn a_short_budget_gives_each_queue_one_pod_and_then_goes_by_priority() {
    let wishes = [(0, 9), (0, 9), (5, 4), (-1, 2), (9, 0)].map(|(priority, pods)| Wish {
        priority,
        pods,
        idle: false,
    });
    assert_eq!(share(1, &wishes), [0, 0, 1, 0, 0]);
    assert_eq!(share(6, &wishes), [1, 1, 3, 1, 0]);
    assert_eq!(share(11, &wishes), [3, 3, 4, 1, 0]);
    assert_eq!(share(99, &wishes), [9, 9, 4, 2, 0]);

    let mut one_is_idle = wishes;
    one_is_idle[2].idle = true;
    assert_eq!(share(3, &one_is_idle), [1, 1, 0, 1, 0]);
}

fn any_load() -> impl Strategy<Value = Load> {
    let due = prop_oneof![Just(0), 0..40_u64, 0..1_000_000_u64];
    let capacity = prop::option::of((0.0..200.0, any::<bool>()));
    (due, 0..64_u32, prop::bool::weighted(0.2), capacity).prop_map(
        |(due, in_flight, stalled, capacity)| Load {
            stalled,
            capacity: capacity.map(|(calls, learned)| Capacity { calls, learned }),
            ..load(due, in_flight)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, cases: 128, ..ProptestConfig::default() })]

    #[test]
    fn every_step_keeps_the_rules_and_an_idle_queue_ends_at_its_minimum(
        (min, spare, start) in (0..4_u32, 1..40_u32, 0..60_u32),
        (valve, slots) in (1..300_u32, 1..16_u32),
        phases in prop::collection::vec((any_load(), 1..50_u32), 1..12),
    ) {
        let mut queue = Queue::with(start);
        queue.spec.scaling.min_replicas = min;
        queue.spec.scaling.max_replicas = min + spare;
        queue.spec.valve.concurrency = valve;
        queue.spec.worker.slots = slots;
        for (load, samples) in phases {
            for _ in 0..samples {
                let before = queue.replicas;
                queue.run(2, load);
                let after = queue.replicas;
                prop_assert!((min..=min + spare).contains(&after));
                prop_assert!(after > 0 || (load.waiting == 0 && load.in_flight == 0));
                if after > before.max(min).max(1) {
                    prop_assert!(!load.stalled && load.pwqd(before) > 2.0);
                    prop_assert!(after <= before * 2 && after <= Ceiling::of(&queue.spec, load.capacity).pods);
                }
            }
        }
        queue.run(600, Load::default());
        prop_assert_eq!(queue.replicas, min);
    }

    #[test]
    fn shares_use_the_budget_and_never_exceed_it(
        budget in 0..100_u32,
        wishes in prop::collection::vec((-2..3_i32, 0..20_u32), 0..12),
    ) {
        let wishes: Vec<_> = wishes.into_iter().map(|(priority, pods)| Wish { priority, pods, idle: false }).collect();
        let shares = share(budget, &wishes);
        let wanted: u32 = wishes.iter().map(|wish| wish.pods).sum();
        prop_assert_eq!(shares.iter().sum::<u32>(), wanted.min(budget));
        prop_assert!(shares.iter().zip(&wishes).all(|(share, wish)| *share <= wish.pods));
    }
}

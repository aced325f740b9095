//! Queues that share a model: its limits, and who goes first.

use triage_operator::{
    status::Bottleneck,
    store::{Lease, Obstacle, Outcome, Report},
};

use super::hand::{Hand, answered, ended, make_wants_last, rig};
use crate::support::{Rig, until};

/// The queues, in the order in which they got a model with room for one, while both always want it.
async fn contest(live_priority: i32, starts: usize) -> String {
    let rig = rig(5, 1).await;
    make_wants_last(&rig).await;
    rig.queue("live", |spec| spec.priority = live_priority)
        .await;
    let mut hands: Vec<(char, Hand, Vec<Lease>)> = Vec::new();
    for queue in ["default", "live"] {
        rig.db.enqueue(queue, "a", 40).await;
        hands.push((
            queue.chars().next().unwrap(),
            Hand::new(&rig, queue, queue),
            Vec::new(),
        ));
    }
    let mut order = String::new();
    while order.len() < starts {
        // Whoever waits asks first, as its polling would.
        hands.sort_by_key(|(_, _, leases)| leases.len());
        for (initial, hand, leases) in &mut hands {
            *leases = hand.exchange(&answered(leases), 2).await.leases;
            order.extend(leases.iter().map(|_| *initial));
        }
        assert!(rig.db.count("triage.running").await <= 1);
    }
    order[..starts].into()
}

#[tokio::test]
async fn a_higher_priority_goes_first_and_a_lower_gets_one_start_in_ten() {
    assert_eq!(contest(10, 21).await, "dllllllllldllllllllld");
}

#[tokio::test]
async fn equal_priorities_take_turns() {
    assert_eq!(contest(0, 8).await, "dldldldl");
}

#[tokio::test]
async fn a_dead_worker_reserves_capacity_only_briefly() {
    let rig = rig(5, 1).await;
    rig.queue("live", |spec| spec.priority = 10).await;
    rig.db.enqueue("default", "a", 2).await;
    rig.db.enqueue("live", "a", 1).await;
    let backlog = Hand::new(&rig, "default", "w");
    let leases = backlog.claim(1).await;
    let dies = Hand::new(&rig, "live", "dies").exchange(&[], 1).await;
    assert_eq!(dies.blocked, Some(Obstacle::Concurrency));
    backlog.exchange(&answered(&leases), 0).await;
    until("the backlog goes on", async || {
        backlog.claim(1).await.len() == 1
    })
    .await;
}

/// A model with room for eight, whose calls have been seen to take 1,000 s.
async fn slow_model() -> Rig {
    let rig = rig(20, 8).await;
    rig.db.enqueue("default", "a", 20).await;
    let hand = Hand::new(&rig, "default", "w");
    let lease = hand.claim(1).await.remove(0);
    let sql = "UPDATE triage.running SET started_at = started_at - interval '1000 s'";
    rig.db.execute(sql).await;
    let slow = Report {
        latency: Some(1000.0),
        ..ended(&lease, Outcome::Answered)
    };
    hand.exchange(&[slow], 0).await;
    rig
}

#[tokio::test]
async fn a_backlog_spaces_its_starts_and_live_work_does_not() {
    let rig = slow_model().await;
    rig.queue("live", |spec| spec.priority = 10).await;
    let backlog = Hand::new(&rig, "default", "w");
    let reply = backlog.exchange(&[], 8).await;
    assert_eq!(reply.leases.len(), 1);
    assert_eq!(reply.blocked, Some(Obstacle::Concurrency));
    assert!(backlog.claim(7).await.is_empty());
    rig.db.enqueue("live", "a", 3).await;
    assert_eq!(Hand::new(&rig, "live", "l").claim(3).await.len(), 3);

    let sql = "UPDATE triage.running SET started_at = started_at - interval '51 s'";
    rig.db.execute(sql).await;
    assert_eq!(backlog.claim(7).await.len(), 1);
}

#[tokio::test]
async fn starts_are_not_spaced_where_no_live_work_would_gain() {
    let alone = slow_model().await;
    assert_eq!(Hand::new(&alone, "default", "w").claim(8).await.len(), 8);

    let narrow = slow_model().await;
    narrow.queue("live", |spec| spec.priority = 10).await;
    narrow
        .queue("default", |spec| spec.valve.concurrency = 7)
        .await;
    assert_eq!(Hand::new(&narrow, "default", "w").claim(8).await.len(), 7);
}

#[tokio::test]
async fn a_slow_reply_does_not_put_its_calls_off() {
    let mut rig = rig(10, 100).await;
    rig.change_model(|model| model.limits.requests_per_minute = Some(1500))
        .await;
    rig.db.enqueue("default", "a", 10).await;
    let dawdle = "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';
                  CREATE TRIGGER dawdle AFTER INSERT ON triage.running EXECUTE FUNCTION dawdle()";
    rig.db.execute(dawdle).await;
    let leases = Hand::new(&rig, "default", "w").claim(10).await;
    assert_eq!(Vec::from_iter(leases.iter().map(|it| it.delay)), [0.0; 2]);
}

async fn bottleneck(rig: &Rig) -> Option<Bottleneck> {
    rig.db
        .store
        .sample_queue("default")
        .await
        .unwrap()
        .unwrap()
        .bottleneck()
}

#[tokio::test]
async fn the_daily_cap_counts_reservations_and_settles_to_what_was_used() {
    let mut rig = rig(10, 100).await;
    rig.change_model(|model| model.limits.tokens_per_day = Some(5000))
        .await;
    rig.db.enqueue("default", "a", 5).await;
    let hand = Hand::new(&rig, "default", "w");
    let reply = hand.exchange(&[], 5).await;
    assert_eq!(
        (reply.leases.len(), reply.blocked),
        (2, Some(Obstacle::DailyTokens))
    );

    let spent = |lease, tokens| Report {
        spent_tokens: Some(tokens),
        ..ended(lease, Outcome::Answered)
    };
    let reports = [spent(&reply.leases[0], 1000), spent(&reply.leases[1], 500)];
    assert_eq!(hand.exchange(&reports, 5).await.leases.len(), 1);
    rig.db
        .execute("UPDATE triage.model_state SET day = day - 1")
        .await;
    assert_eq!(hand.claim(5).await.len(), 2);
}

#[tokio::test]
async fn a_limit_in_the_headers_paces_every_queue() {
    let rig = rig(10, 100).await;
    rig.db.enqueue("default", "a", 5).await;
    let hand = Hand::new(&rig, "default", "w");
    let lease = hand.claim(1).await.remove(0);
    let outcome = Report {
        advertised_requests: Some(1),
        ..ended(&lease, Outcome::Answered)
    };
    let reply = hand.exchange(&[outcome], 4).await;
    assert_eq!(
        (reply.leases.len(), reply.blocked),
        (1, Some(Obstacle::Requests))
    );
    let model = rig.db.store.sample_models().await.unwrap().remove(0);
    assert_eq!(
        model.limit_in_force(),
        "100 at once, 1 requests/min (learned)"
    );
}

#[tokio::test]
async fn one_refusal_delays_its_incident_and_several_in_a_row_pause_everyone_for_a_capped_time() {
    let rig = rig(10, 100).await;
    rig.db.enqueue("default", "a", 10).await;
    let hand = Hand::new(&rig, "default", "w");
    let leases = hand.claim(5).await;
    let refused = |lease: &Lease| Report {
        retry_after: Some(86_400.0),
        ..ended(lease, Outcome::Throttled)
    };
    let paused_for = "SELECT ceil(date_part('epoch', greatest(next_spaced_at, now()) - now())) FROM triage.model_state";

    hand.exchange(&[refused(&leases[4])], 0).await;
    let delayed = "triage.waiting WHERE attempts = 0 AND due_at BETWEEN now() + interval '30 s' AND now() + interval '75 s'";
    assert_eq!(rig.db.count(delayed).await, 1);
    hand.exchange(&answered(&leases[..4]), 0).await;
    until("every worker has to pause", async || {
        let refusals = Vec::from_iter(hand.claim(1).await.iter().map(refused));
        hand.exchange(&refusals, 0).await;
        (30.0..=60.0).contains(&rig.db.scalar::<f64>(paused_for).await)
    })
    .await;
    assert!(
        Hand::new(&rig, "default", "other")
            .claim(5)
            .await
            .is_empty()
    );
    assert_eq!(bottleneck(&rig).await, Some(Bottleneck::Provider));
}

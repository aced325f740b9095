//! Queues that share a model: its limits, and who goes first.

use triage_operator::store::{Bottleneck, Ending, Job, Outcome};

use super::hand::{Hand, answered, ended, rig};
use crate::support::{Rig, until};

/// The queues, in the order in which they got a model with room for one, while both always want it.
async fn contest(live_priority: i32, starts: usize) -> String {
    let rig = rig(5, 1).await;
    rig.queue("live", |spec| spec.priority = live_priority)
        .await;
    let mut hands: Vec<(char, Hand, Vec<Job>)> = Vec::new();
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
        hands.sort_by_key(|(_, _, jobs)| jobs.len());
        for (initial, hand, jobs) in &mut hands {
            *jobs = hand.exchange(&answered(jobs), 2).await.jobs;
            order.extend(jobs.iter().map(|_| *initial));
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
    let jobs = backlog.claim(1).await;
    let dies = Hand::new(&rig, "live", "dies").exchange(&[], 1).await;
    assert_eq!(dies.blocked.as_deref(), Some("concurrency"));
    backlog.exchange(&answered(&jobs), 0).await;
    until("the backlog goes on", async || {
        backlog.claim(1).await.len() == 1
    })
    .await;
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
        (reply.jobs.len(), reply.blocked.as_deref()),
        (2, Some("daily_tokens"))
    );

    let spent = |job, tokens| Outcome {
        spent_tokens: Some(tokens),
        ..ended(job, Ending::Answered)
    };
    let outcomes = [spent(&reply.jobs[0], 1000), spent(&reply.jobs[1], 500)];
    assert_eq!(hand.exchange(&outcomes, 5).await.jobs.len(), 1);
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
    let job = hand.claim(1).await.remove(0);
    let outcome = Outcome {
        advertised_requests: Some(1),
        ..ended(&job, Ending::Answered)
    };
    let reply = hand.exchange(&[outcome], 4).await;
    assert_eq!(
        (reply.jobs.len(), reply.blocked.as_deref()),
        (1, Some("requests"))
    );
    let model = rig.db.store.sample_models().await.unwrap().remove(0);
    assert_eq!(
        model.limit_in_force(),
        "100 at once, 1 requests/min (learned)"
    );
}

#[tokio::test]
async fn one_refusal_delays_its_incident_and_two_in_a_row_pause_everyone_for_a_capped_time() {
    let rig = rig(10, 100).await;
    rig.db.enqueue("default", "a", 10).await;
    let hand = Hand::new(&rig, "default", "w");
    let jobs = hand.claim(5).await;
    let refused = |job| Outcome {
        retry_after: Some(86_400.0),
        ..ended(job, Ending::Throttled)
    };
    let paused_for = "SELECT ceil(date_part('epoch', greatest(paused_until, now()) - now())) FROM triage.model_state";

    hand.exchange(&[refused(&jobs[3])], 0).await;
    assert_eq!(rig.db.scalar::<f64>(paused_for).await, 0.0);
    let delayed = "triage.waiting WHERE attempts = 0 AND due_at BETWEEN now() + interval '30 s' AND now() + interval '75 s'";
    assert_eq!(rig.db.count(delayed).await, 1);
    assert_eq!(
        rig.db.store.sample_models().await.unwrap()[0].learned_concurrency,
        Some(4)
    );

    hand.exchange(&[refused(&jobs[4])], 0).await;
    assert!((30.0..=60.0).contains(&rig.db.scalar::<f64>(paused_for).await));
    assert!(
        Hand::new(&rig, "default", "other")
            .claim(5)
            .await
            .is_empty()
    );
    assert_eq!(bottleneck(&rig).await, Some(Bottleneck::Provider));
}

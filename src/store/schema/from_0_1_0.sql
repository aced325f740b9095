-- Release 0.1.0 made its routines in its migrations, and kept no list of them.
DROP TRIGGER note_unpublished ON triage.verdict_log;
DROP VIEW triage.current_verdicts;
DROP ROUTINE
    triage.archive_usage, triage.backoff, triage.bare_outcome, triage.book_another_call, triage.book_start,
    triage.charge_suspects, triage.claim, triage.count_agreement, triage.count_verdicts, triage.depths,
    triage.end_leases, triage.erase_output, triage.even_share, triage.exchange, triage.expire,
    triage.expire_records, triage.fill_outbox, triage.forgive_suspects, triage.learn_from_answer,
    triage.learn_from_headers, triage.learn_from_refusal, triage.lease_length, triage.lock_feed, triage.lock_model,
    triage.lock_queue, triage.lock_tenants, triage.lookahead, triage.lower_priority_cap, triage.make_room,
    triage.next_start, triage.next_turn, triage.note_unpublished, triage.outcome_after, triage.over_daily_cap,
    triage.paced_by, triage.parked_tenants, triage.pick, triage.publish, triage.put_model, triage.put_queue,
    triage.rank, triage.reap, triage.request_limit, triage.review, triage.save_model_state, triage.save_queue_state,
    triage.settle, triage.settle_and_claim, triage.settle_tokens, triage.severity_name, triage.start_leases,
    triage.state_of_model, triage.state_of_queue, triage.stop, triage.throttled_wait, triage.token_limit,
    triage.tokens_on, triage.triage_again, triage.utc_day, triage.wake, triage.window_is_stale;
DROP TYPE triage.job, triage.outcome;

-- Its migrations are one now, which is recorded as applied without being run.
DELETE FROM triage.migrations;

-- What a worker calls: one statement that commits by itself, so that a frozen worker holds no lock.

-- How often an exchange looks for lost leases, and at everything that waits.
CREATE FUNCTION triage.sweep_every() RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '1 second';

-- The leases that ran out, for the worker to report. If no worker of the queue has got through lately, the database may
-- have been away, so they first get time to report what they finished meanwhile.
CREATE FUNCTION triage.find_lost(q triage.queues, at timestamptz, INOUT qs triage.queue_state, OUT lost jsonb)
LANGUAGE plpgsql AS $$
DECLARE
    lately constant interval := '3 seconds';
    grace constant interval := least(interval '15 seconds', greatest(lately, q.item_timeout / 4));
BEGIN
    SELECT jsonb_agg(jsonb_build_array(lease, predates_upgrade)) INTO lost
    FROM triage.running WHERE lease_until <= at AND queue = q.name;
    IF qs.spared_until IS NULL AND qs.reaped_at < greatest(at - lately, pg_postmaster_start_time()) THEN
        qs.spared_until := at + grace;
    END IF;
    IF lost IS NOT NULL AND qs.spared_until > at THEN
        lost := NULL;
    ELSE
        qs.spared_until := NULL;
    END IF;
    qs.reaped_at := at;
END $$;

-- Reports for the leases that a worker never heard of, because the reply to its claim was lost.
CREATE FUNCTION triage.unheard_of(r triage.request) RETURNS triage.report[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT jsonb_populate_record(NULL::triage.report, jsonb_build_object(
            'lease', lease, 'outcome', 'released', 'error', 'the reply to the claim was lost', 'charged_tokens', 0, 'spent_tokens', 0))
        FROM triage.running WHERE lease_until > '-infinity' AND worker = r.worker AND lease <> ALL (r.known));
END $$;

-- One model's part of an exchange: settle its calls, judge its health, and start more.
CREATE FUNCTION triage.serve_model(
    q triage.queues, m triage.models, t triage.terms, ended triage.ended[], batch_failed boolean, settings_changed boolean,
    takes_due boolean, at timestamptz, INOUT r triage.request, INOUT qs triage.queue_state,
    OUT decided triage.decided[], OUT leases triage.lease[], OUT blocked triage.obstacle, OUT look_at timestamptz,
    OUT room triage.room, OUT serves boolean, OUT is_out boolean
) LANGUAGE plpgsql AS $$
DECLARE
    old_h constant triage.health := triage.health_of(q.name, m.name);
    old_ms triage.model_state;
    h triage.health := old_h;
    ms triage.model_state;
    step record;
    claimed record;
BEGIN
    SELECT * INTO STRICT old_ms FROM triage.state_of_model(m.name);
    ms := old_ms;
    -- The change may be the cure.
    IF settings_changed THEN
        h.probe_at := CASE WHEN h.probe_at IS NOT NULL THEN at END;
        ms.probe_at := CASE WHEN ms.probe_at IS NOT NULL THEN at END;
    END IF;

    ms := triage.settle_tokens(m, ms, ended);
    IF m.tokens_per_minute IS NOT NULL THEN
        qs.call_tokens := coalesce((
            SELECT charged_tokens FROM unnest(ended)
            WHERE outcome = 'answered' AND (was).incident_id IS NOT NULL AND (was).model = m.name LIMIT 1), qs.call_tokens);
    END IF;
    -- The timeouts that showed the load to be too high were not their incidents' fault.
    IF t.lowered_after > ms.lowered_after THEN
        ms.lowered_after := t.lowered_after;
        PERFORM triage.forgive(q.name, m.name, at, at);
    END IF;
    step := triage.settle_health(q, m, ended, batch_failed, at, h, ms);
    h := step.h;
    ms := step.ms;
    decided := step.decided;
    serves := m.attended AND triage.probe_at(q, h, ms) IS NULL;
    is_out := triage.stop_reason(q, h, ms) IS NOT NULL OR (NOT m.attended AND cardinality(r.models) > 1);

    IF t.era = ms.era THEN
        ms.next_spaced_at := greatest(ms.next_spaced_at, to_timestamp(t.paused_until));
    ELSE
        -- What the worker has learned is no longer true. It starts nothing, and looks again at once.
        m.attended := false;
        look_at := at;
    END IF;
    claimed := triage.claim(q, m, t, triage.probe_at(q, h, ms), takes_due, cardinality(ended), at, r, qs, ms);
    r := claimed.r;
    qs := claimed.qs;
    leases := claimed.leases;
    blocked := claimed.blocked;
    look_at := least(look_at, claimed.look_at, CASE WHEN m.held_until > at THEN m.held_until END);
    room := claimed.room;

    IF claimed.ms IS DISTINCT FROM old_ms THEN
        PERFORM triage.save_model_state(claimed.ms);
    END IF;
    IF h IS DISTINCT FROM old_h THEN
        PERFORM triage.save_health(h);
    END IF;
    -- Work can now come back to it, or has to go to a fallback.
    IF (triage.probe_at(q, old_h, old_ms) IS NULL) <> (triage.probe_at(q, h, ms) IS NULL) THEN
        PERFORM triage.wake(name, 'room') FROM triage.queues WHERE m.name = ANY (models);
    END IF;
END $$;

-- Reports finished work and takes new work in one step, so that a freed slot is refilled in one round trip.
CREATE FUNCTION triage.settle_and_claim(r triage.request, reports triage.report[]) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    -- A transaction that commits later than this after it made work due is found by the next sweep.
    commit_lag constant interval := '2 seconds';
    q triage.queues;
    t triage.terms;
    old_qs triage.queue_state;
    qs triage.queue_state;
    at timestamptz;
    name text;
    step record;
    swept record;
    lost jsonb;
    sweeps boolean;
    outdated boolean;
    settings_version bigint;
    ended triage.ended[] := '{}';
    batch_failed boolean := false;
    decided triage.decided[] := '{}';
    verdicts jsonb := '[]';
    more_to_promote boolean := false;
    takes_due boolean := true;
    all_out boolean := true;
    leases triage.lease[] := '{}';
    blocked triage.obstacle;
    look_at timestamptz;
    next_due timestamptz;
    next_scheduled timestamptz;
    has_lookups constant boolean := cardinality(r.lookups) > 0;
    looked record;
    lookups_at timestamptz;
BEGIN
    -- Each later statement has a snapshot taken after the locks, and so counts every earlier claim.
    PERFORM triage.lock_model(model) FROM (SELECT model FROM unnest(r.models || r.lookups) model ORDER BY 1) in_order;
    PERFORM triage.lock_queue(r.queue);
    SELECT * INTO STRICT q FROM triage.queues WHERE queues.name = r.queue;
    r.budgets := EXISTS (SELECT FROM triage.budgets WHERE tenant > '') AND NOT triage.is_evaluation(q);
    SELECT * INTO STRICT old_qs FROM triage.state_of_queue(r.queue);
    at := clock_timestamp();
    qs := old_qs;
    settings_version := q.version + (SELECT sum(version) FROM triage.models WHERE models.name = ANY (r.models));
    qs.settings_version := settings_version;
    -- A worker of another release may finish what it has, and gets nothing new.
    outdated := NOT triage.is_current(r.routines);
    IF outdated THEN
        r.want := 0;
        r.lookup_want := 0;
    END IF;

    IF r.known IS NOT NULL THEN
        reports := reports || triage.unheard_of(r);
    END IF;
    IF cardinality(reports) > 0 THEN
        ended := triage.end_leases(q, r, reports, at);
        batch_failed := triage.count_in_batches(ended, at);
        IF r.budgets THEN
            PERFORM triage.charge_budgets(ended, at);
        END IF;
        SELECT array_agg(((was).incident_id, (was).tenant, (was).attempts + 1, conclusion, (was).lease, (was).model,
                          outcome, error)::triage.decided) FILTER (WHERE finished AND (was).incident_id IS NOT NULL),
               qs.throttled_total + count(*) FILTER (WHERE outcome = 'throttled' AND NOT triage.is_lookup((was).model))
        INTO decided, qs.throttled_total FROM unnest(ended);
    END IF;
    sweeps := qs.reaped_at NOT BETWEEN at - triage.sweep_every() AND at;
    IF sweeps THEN
        swept := triage.find_lost(q, at, qs);
        qs := swept.qs;
        lost := swept.lost;
        qs.due_floor := '-infinity';
        PERFORM triage.forgive_strays(q.name, r.models || CASE WHEN has_lookups THEN r.lookups || triage.planner() END, at);
    END IF;
    IF triage.first_due(qs, 'scheduled') <= at THEN
        more_to_promote := triage.promote(qs, at);
    END IF;

    FOREACH name IN ARRAY r.models LOOP
        t := r.terms[array_position(r.models, name)];
        step := triage.serve_model(q, triage.model_for(q, name, t, at), t, ended, batch_failed,
                                   settings_version <> old_qs.settings_version, takes_due, at, r, qs);
        r := step.r;
        qs := step.qs;
        decided := decided || step.decided;
        leases := leases || step.leases;
        blocked := CASE WHEN takes_due AND step.serves THEN step.blocked ELSE coalesce(step.blocked, blocked) END;
        look_at := least(look_at, step.look_at);
        takes_due := takes_due AND (NOT step.serves OR (q.spills AND step.blocked <> 'valve') IS TRUE);
        all_out := all_out AND step.is_out;
    END LOOP;
    IF has_lookups THEN
        looked := triage.serve_lookups(q, r, ended, at, qs);
        qs := looked.qs;
        leases := leases || looked.leases;
        lookups_at := looked.look_at;
        settings_version := settings_version + coalesce((SELECT sum(version) FROM triage.models WHERE models.name = ANY (r.lookups)), 0);
    END IF;

    IF cardinality(decided) > 0 THEN
        verdicts := triage.record_verdicts(q, decided, at);
        qs := triage.count_verdicts(qs, cardinality(decided), at);
    END IF;
    qs.stops_total := qs.stops_total + (all_out AND qs.stopped_at IS NULL)::integer;
    qs.stopped_at := CASE WHEN all_out THEN coalesce(qs.stopped_at, at) END;
    IF blocked <> 'valve' THEN
        qs.limited_by := blocked;
        qs.limited_at := at;
    END IF;
    next_due := triage.first_due(qs, 'due');
    next_scheduled := triage.first_due(qs, 'scheduled');
    IF sweeps THEN
        qs.due_floor := least(next_due, next_scheduled, at) - commit_lag;
    END IF;
    IF qs IS DISTINCT FROM old_qs THEN
        PERFORM triage.save_queue_state(qs);
    END IF;
    -- Room that this worker leaves unused goes to the queue's other workers.
    IF blocked IS NULL AND cardinality(ended) > cardinality(leases) AND coalesce(next_due, next_scheduled) IS NOT NULL THEN
        PERFORM triage.wake(q.name, 'room');
    END IF;

    look_at := least(
        look_at,
        (step.room).first_expiry + triage.sweep_every(),
        qs.spared_until + triage.sweep_every(),
        -- What committed late may lie below the floor.
        CASE WHEN NOT sweeps AND next_due IS NULL THEN qs.reaped_at + triage.sweep_every() * 1.01 END,
        CASE WHEN q.paused_until > at THEN q.paused_until END,
        -- One that is overdue is locked by a sender who adds alerts to it.
        CASE WHEN next_scheduled > at THEN next_scheduled WHEN next_scheduled <= at THEN at + interval '100 milliseconds' END);
    RETURN jsonb_build_object(
        'verdicts', verdicts, 'leases', leases, 'lost', lost, 'blocked', blocked, 'outdated', outdated,
        'at', triage.epoch(at), 'again', more_to_promote, 'settings_version', settings_version,
        'look_in', CASE WHEN isfinite(look_at) THEN greatest(0, triage.seconds(look_at - at)) END,
        'lookups_in', CASE WHEN isfinite(lookups_at) THEN greatest(0, triage.seconds(lookups_at - at)) END,
        'busy', num_nonnulls(next_due, next_scheduled, (step.room).first_expiry, triage.first_due(qs, 'suspect')) > 0,
        'lease_seconds', triage.seconds(triage.lease_length(q)));
END $$;

-- Locks are held until a commit is on disk, which would make every worker of a model wait for every other's disk write.
-- So the work commits without waiting, and a second commit, with no lock, waits for both before anything is returned.
CREATE PROCEDURE triage.exchange(request jsonb, reports jsonb, lock_timeout text, OUT reply jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    CALL triage.begin_step(lock_timeout);
    IF request ->> 'job_model' IS NOT NULL THEN
        reply := triage.fill_job(jsonb_populate_record(NULL::triage.request, request));
    ELSE
        reply := triage.settle_and_claim(
            jsonb_populate_record(NULL::triage.request, request),
            ARRAY(SELECT report FROM jsonb_populate_recordset(NULL::triage.report, reports) report));
    END IF;
    COMMIT;
    IF reports <> '[]' OR reply -> 'leases' <> '[]' THEN
        PERFORM setval('triage.flush', 1);
    END IF;
END $$;

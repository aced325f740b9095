-- Starting leases. Everything here runs inside triage.exchange, under its locks.

-- What a queue has for one of its models.
CREATE TYPE triage.work AS ENUM ('none', 'canary', 'passed_on', 'due', 'lookup');

CREATE TYPE triage.room AS (
    -- How many more calls the valve, the declared concurrency and the learned limit allow. Null is any number.
    valve integer,
    declared integer,
    learned integer,
    in_flight integer,
    canary_in_flight boolean,
    -- The queue's latest call in flight to the model.
    last_start timestamptz,
    -- Of any lease of the queue.
    first_expiry timestamptz
);

-- Long enough that a call cut off at its timeout is reported before its lease ends.
CREATE FUNCTION triage.lease_length(q triage.queues) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN q.item_timeout + least(interval '30 seconds', greatest(interval '2 seconds', q.item_timeout / 2));

-- The queue's incidents that are in jobs. They count against its valve.
CREATE FUNCTION triage.lines_of(queue_name text) RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT count(incident_id) FROM triage.running WHERE queue = queue_name AND job_id IS NOT NULL);
END $$;

CREATE FUNCTION triage.measure_room(q triage.queues, m triage.models, t triage.terms, at timestamptz)
RETURNS triage.room LANGUAGE plpgsql AS $$
DECLARE
    -- A call that was not throttled within this time was let in, so with no known limit only younger ones are rationed.
    let_in_after constant interval := '1 second';
    room triage.room;
BEGIN
    SELECT q.concurrency - count(*) FILTER (WHERE r.queue = q.name AND NOT triage.is_lookup(r.model)),
           m.concurrency - count(*) FILTER (WHERE r.model = m.name),
           least(t.concurrency - count(*) FILTER (WHERE r.model = m.name),
                 t.ramp - count(*) FILTER (WHERE r.model = m.name AND r.started_at > at - let_in_after), 1000000),
           count(*) FILTER (WHERE r.model = m.name),
           count(*) FILTER (WHERE r.model = m.name AND r.incident_id IS NULL) > 0,
           max(r.started_at) FILTER (WHERE r.queue = q.name AND r.model = m.name),
           min(r.lease_until) FILTER (WHERE r.queue = q.name)
    INTO room FROM triage.running r WHERE r.lease_until > at;
    IF cardinality(q.models) > 1 THEN
        room.valve := room.valve - triage.lines_of(q.name);
    END IF;
    RETURN room;
END $$;

-- The room that is left once calls have started, which is cheaper than measuring it again.
CREATE FUNCTION triage.take_room(room triage.room, q triage.queues, calls integer, canary boolean, first timestamptz, last timestamptz)
RETURNS triage.room LANGUAGE sql STABLE
RETURN (room.valve - calls, room.declared - calls, room.learned - calls, room.in_flight + calls, room.canary_in_flight OR canary,
        greatest(room.last_start, last), least(room.first_expiry, first + triage.lease_length(q)))::triage.room;

CREATE FUNCTION triage.model_room(room triage.room) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN least(room.declared, room.learned);

-- `takes_due` is false while a model that the queue prefers serves its due incidents.
CREATE FUNCTION triage.find_work(
    q triage.queues, qs triage.queue_state, m triage.models, probe_at timestamptz, room triage.room,
    is_unchecked boolean, takes_due boolean, has_fallback boolean, at timestamptz
) RETURNS triage.work LANGUAGE plpgsql AS $$
BEGIN
    IF m.deferred OR NOT (q.attended AND m.attended AND q.paused_until <= at) THEN
        RETURN 'none';
    ELSIF triage.is_lookup(m.name) THEN
        RETURN CASE WHEN triage.awaits(q.name, m.name, at) THEN 'lookup' ELSE 'none' END;
    ELSIF is_unchecked AND NOT room.canary_in_flight THEN
        RETURN 'canary';
    ELSIF probe_at IS NOT NULL THEN
        RETURN CASE WHEN probe_at <= at AND NOT room.canary_in_flight THEN 'canary' ELSE 'none' END;
    END IF;
    IF has_fallback THEN
        PERFORM FROM triage.waiting WHERE queue = q.name AND state = 'passed_on' AND model = m.name LIMIT 1;
        IF FOUND THEN
            RETURN 'passed_on';
        END IF;
    END IF;
    IF takes_due AND triage.first_due(qs, 'due') IS NOT NULL THEN
        RETURN 'due';
    END IF;
    -- No other call is under way, or about to be, that could show whether the model works.
    RETURN CASE WHEN NOT room.canary_in_flight AND coalesce(room.last_start, '-infinity') < (
        SELECT due_at FROM triage.waiting WHERE queue = q.name AND state = 'suspect' AND model = m.name
        ORDER BY due_at LIMIT 1) THEN 'canary' ELSE 'none' END;
END $$;

CREATE FUNCTION triage.lack_of_room(room triage.room) RETURNS triage.obstacle
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN room.valve <= 0 THEN 'valve'::triage.obstacle
            WHEN room.declared <= 0 THEN 'concurrency'
            WHEN room.learned <= 0 THEN 'provider' END;

CREATE FUNCTION triage.lack_of_quota(m triage.models, ms triage.model_state, tokens integer, at timestamptz)
RETURNS triage.obstacle LANGUAGE sql STABLE
RETURN CASE WHEN triage.over_daily_cap(ms, m, greatest(at, triage.next_start(ms)), tokens) THEN 'daily_tokens'
            WHEN triage.next_start(ms) > at + triage.lookahead(ms) THEN triage.paced_by(ms) END;

-- The most tokens that the tenant's note and facts and the history can add to a candidate's prompt.
CREATE FUNCTION triage.most_context(q triage.queues, r triage.request, c triage.candidate) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT octet_length(concat(note, spec -> 'facts')) FROM triage.tenants WHERE name = c.tenant), 0) / r.bytes_per_token
        + r.history_tokens * (triage.is_evaluation(q) OR triage.may_have_history(c.incident_id))::integer;
END $$;

CREATE TYPE triage.booking AS (
    incident_id bigint, tenant text, start_number bigint, starts timestamptz, tokens integer, spending integer, output_cap integer
);

-- Books starts for up to n incidents, or one canary, as far as the model's pace allows.
CREATE FUNCTION triage.book(
    q triage.queues, m triage.models, t triage.terms, r triage.request, work triage.work, n integer, at timestamptz,
    INOUT qs triage.queue_state, INOUT ms triage.model_state, OUT bookings triage.booking[], OUT blocked triage.obstacle
) LANGUAGE plpgsql AS $$
DECLARE
    is_paced constant boolean := num_nonnulls(m.requests_per_minute, m.tokens_per_minute, t.per_second) > 0;
    counts_tokens constant boolean := num_nonnulls(m.tokens_per_minute, m.tokens_per_day, r.token_room) > 0;
    c triage.candidate;
    has_budget boolean := false;
    starts timestamptz := greatest(at, triage.next_start(ms));
    input integer;
    cap integer;
    tokens integer;
    furthest integer;
    skipped text[] := '{}';
    skipped_before integer;
    taken bigint[] := '{}';
BEGIN
    bookings := '{}';
    -- Again if a tenant turns out to be past its budget, so that the room goes to the others.
    LOOP
        skipped_before := cardinality(skipped);
        furthest := 0;
        FOR c IN
            SELECT * FROM triage.pick(q.name, qs.turn, n - cardinality(bookings), skipped, taken, qs.due_floor, q.spec ? 'deadlines', at)
            WHERE work = 'due'
            UNION ALL SELECT * FROM triage.pick_passed_on(q.name, m.name, n) WHERE work = 'passed_on'
            UNION ALL SELECT * FROM triage.pick_for_lookup(q.name, m.name, qs.turn, n, at) WHERE work = 'lookup'
            UNION ALL SELECT NULL, NULL, 0, true, 0 WHERE work = 'canary'
        LOOP
            CONTINUE WHEN c.tenant = ANY (skipped);
            IF r.plans_first THEN
                IF triage.send_to_planner(c.incident_id) THEN
                    qs.turn := CASE WHEN c.place > furthest THEN c.tenant ELSE qs.turn END;
                    furthest := greatest(furthest, c.place);
                    CONTINUE;
                END IF;
            END IF;
            IF r.budgets THEN
                has_budget := EXISTS (SELECT FROM triage.budgets WHERE tenant = c.tenant);
                taken := taken || c.incident_id;
            END IF;
            input := r.overhead_tokens + c.bytes / r.bytes_per_token;
            input := least(t.max_input_tokens,
                           CASE WHEN counts_tokens OR has_budget THEN input + triage.most_context(q, r, c) ELSE input END);
            cap := least(t.max_output_tokens, CASE WHEN NOT c.needs_full_cap THEN t.output_cap END);
            IF has_budget THEN
                IF NOT triage.within_budget(q.name, c.incident_id, c.tenant, input + cap, (
                    SELECT coalesce(sum(b.spending), 0) FROM unnest(bookings) b WHERE b.tenant = c.tenant), m.deferred, at)
                THEN
                    skipped := skipped || c.tenant;
                    CONTINUE;
                END IF;
            END IF;
            tokens := greatest(1, input - t.cached_tokens + cap * t.adds_cap::integer, cap * t.at_least_cap::integer);
            IF is_paced OR counts_tokens THEN
                IF m.tokens_per_minute IS NOT NULL THEN
                    ms := triage.make_room(ms, m, tokens);
                END IF;
                r.token_room := r.token_room - input;
                blocked := coalesce(triage.lack_of_quota(m, ms, input + cap, at),
                                    CASE WHEN r.token_room < 0 THEN 'tokens'::triage.obstacle END);
                EXIT WHEN blocked IS NOT NULL;
                starts := greatest(at, triage.next_start(ms));
                ms := triage.pace(ms, m, t, starts, tokens);
            END IF;
            ms.starts := ms.starts + 1;
            ms.day_tokens := triage.tokens_on(ms, starts) + input + cap;
            ms.day := greatest(ms.day, triage.utc_day(starts));
            bookings := bookings || (c.incident_id, c.tenant, ms.starts, starts, tokens, input + cap, cap)::triage.booking;
            qs.last_start_number := ms.starts;
            IF c.place > furthest THEN
                furthest := c.place;
                qs.turn := c.tenant;
            END IF;
        END LOOP;
        EXIT WHEN cardinality(skipped) = skipped_before OR blocked IS NOT NULL OR work <> 'due';
        -- Finding the others one round at a time would keep the lock too long.
        IF skipped_before = 0 THEN
            skipped := skipped || triage.fully_reserved(q.name, r.overhead_tokens + least(t.max_output_tokens, t.output_cap), at);
        END IF;
    END LOOP;
END $$;

-- Deals starts out to the worker's open batch, and then to new ones. Returns the batch of each.
CREATE FUNCTION triage.add_to_batches(q triage.queues, r triage.request, starts integer, at timestamptz) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    fitting constant integer := least(starts, greatest(0, (SELECT q.batch_size - started FROM triage.batches WHERE id = r.batch)));
    batches bigint[] := array_fill(r.batch, ARRAY[fitting]);
BEGIN
    UPDATE triage.batches SET started = started + fitting WHERE id = r.batch AND fitting > 0;
    WITH opened AS (
        INSERT INTO triage.batches (queue, worker, mode, started, opened_at)
        SELECT q.name, r.worker, q.batch_mode, least(q.batch_size, rest), at FROM generate_series(starts - fitting, 1, -q.batch_size) rest
        RETURNING id, started)
    SELECT batches || ARRAY(SELECT unnest(array_fill(id, ARRAY[started])) FROM opened) INTO batches;
    RETURN batches;
END $$;

CREATE FUNCTION triage.start_leases(
    q triage.queues, m triage.models, r triage.request, bookings triage.booking[], batches bigint[], in_flight integer, at timestamptz
) RETURNS triage.lease[] LANGUAGE plpgsql AS $$
DECLARE
    leases triage.lease[];
BEGIN
    WITH taken AS (
        DELETE FROM triage.waiting WHERE incident_id = ANY (ARRAY(SELECT incident_id FROM unnest(bookings))) RETURNING *
    ), leased AS (
        INSERT INTO triage.running (incident_id, tenant, queue, model, worker, batch_id, start_number, started_at,
            lease_until, reserved_tokens, reserved_spending, load, bytes,
            job_id, attempts, progress, conclusion, refused_by, throttles, turned_away_at, needs_full_cap, prompt_queue, rank)
        SELECT incident_id, t.tenant, q.name, m.name, r.worker, batches[b.ordinality],
               b.start_number, b.starts, CASE WHEN r.job_id IS NULL THEN b.starts + triage.lease_length(q) END,
               b.tokens, b.spending, in_flight + b.ordinality, coalesce(t.bytes, 0), r.job_id,
               coalesce(t.attempts, 0), t.progress, t.conclusion, t.refused_by, coalesce(t.throttles, 0), t.turned_away_at,
               t.needs_full_cap IS TRUE, t.prompt_queue, t.rank
        FROM unnest(bookings) WITH ORDINALITY b LEFT JOIN taken t USING (incident_id)
        RETURNING *
    )
    SELECT array_agg((lease, incident_id, model, triage.seconds(started_at - at), bytes, progress, batch_id,
                      (bookings[load - in_flight]).output_cap, prompt_queue)::triage.lease ORDER BY start_number)
    INTO leases FROM leased;
    RETURN leases;
END $$;

-- When a worker that got nothing, or not all that it asked for, should ask this model again.
CREATE FUNCTION triage.next_look(
    ms triage.model_state, probe_at timestamptz, work triage.work, blocked triage.obstacle, started integer, at timestamptz
) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN least(
        CASE WHEN probe_at > at THEN probe_at END,
        -- Work that is due and could not be had is locked by a sender who adds alerts to it.
        CASE WHEN work <> 'none' AND blocked IS NULL THEN at + interval '100 milliseconds' * (started = 0)::integer END,
        CASE WHEN blocked <> 'valve' THEN at + triage.want_lasts() / 3 END,
        CASE WHEN blocked <> 'valve' AND triage.next_start(ms) > at + triage.lookahead(ms)
             THEN triage.next_start(ms) - triage.lookahead(ms) / 2 END);
END $$;

-- Starts on one model what the valve, the model's limits and the other queues leave room for.
-- `blocked` says why a worker with a free slot and work for this model got less than it asked for.
CREATE FUNCTION triage.claim(
    q triage.queues, m triage.models, t triage.terms, probe_at timestamptz, takes_due boolean, freed integer, at timestamptz,
    INOUT r triage.request, INOUT qs triage.queue_state, INOUT ms triage.model_state,
    OUT leases triage.lease[], OUT blocked triage.obstacle, OUT look_at timestamptz, OUT room triage.room
) LANGUAGE plpgsql AS $$
DECLARE
    has_fallback constant boolean := cardinality(r.models) > 1;
    asked constant integer := r.want;
    wanted constant boolean := ms.wants ? q.name;
    work triage.work;
    turn record;
    booked record;
    batches bigint[];
    passes_lower boolean := false;
    passed_tokens float8;
    gap interval;
    n integer := 0;
    started integer := 0;
BEGIN
    room := triage.measure_room(q, m, t, at);
    work := triage.find_work(q, qs, m, probe_at, room, t.is_unchecked, takes_due, has_fallback, at);
    ms.wants := triage.live_wants(ms.wants, at);
    -- A backlog that could fill the model spaces its starts. Not if its work would spill meanwhile, or its batch wait.
    IF t.backlog_gap > 0 AND work = 'due' AND room.declared <= room.valve AND ms.wants - q.name = '{}'
        AND NOT q.spills AND q.batch_mode = 'Rolling' AND triage.is_outranked(q, m.name)
    THEN
        gap := make_interval(secs => t.backlog_gap);
        room.declared := least(room.declared, CASE WHEN room.last_start + gap > at THEN 0 ELSE 1 END);
    END IF;

    IF work <> 'none' AND asked > 0 THEN
        blocked := coalesce(triage.lack_of_room(room),
                            triage.lack_of_quota(m, ms, r.overhead_tokens + least(t.max_output_tokens, t.output_cap), at));
        IF blocked IS NULL THEN
            n := least(asked, room.valve, triage.model_room(room));
        END IF;
        IF n > 0 AND ms.wants - q.name <> '{}' THEN
            turn := triage.next_turn(ms.wants || triage.want(q, qs, r.worker, at), ms.passed_over, triage.model_room(room));
            n := CASE WHEN turn.queue = q.name THEN least(n, turn.share) ELSE 0 END;
            passes_lower := turn.passes_lower;
            passed_tokens := turn.passed_tokens;
        END IF;
    END IF;

    IF n > 0 THEN
        booked := triage.book(q, m, t, r, work, n, at, qs, ms);
        qs := booked.qs;
        ms := booked.ms;
        blocked := booked.blocked;
        started := cardinality(booked.bookings);
    END IF;
    IF started > 0 THEN
        IF work IN ('due', 'passed_on') THEN
            batches := triage.add_to_batches(q, r, started, at);
            r.batch := batches[started];
        END IF;
        leases := triage.start_leases(q, m, r, booked.bookings, batches, room.in_flight, at);
        r.want := asked - started;
        ms.passed_over := triage.count_passed_over(ms, started, (booked.bookings[1]).tokens, passes_lower, passed_tokens);
        room := triage.take_room(
            room, q, started, work = 'canary', (booked.bookings[1]).starts, (booked.bookings[started]).starts);
        work := triage.find_work(q, qs, m, probe_at, room, t.is_unchecked, takes_due, has_fallback, at);
    END IF;
    IF blocked IS NULL AND work <> 'none' AND started = n AND n < asked THEN
        blocked := coalesce(triage.lack_of_room(room), 'priority');
    END IF;

    IF blocked = 'provider' THEN
        ms.held_back_at := at;
    END IF;
    ms.wants := triage.update_wants(ms.wants, q, qs, r.worker, blocked, work <> 'none' AND room.valve > 0, at);
    -- Room that this worker leaves unused goes to whichever queue is next.
    IF triage.model_room(room) > 0 AND coalesce(blocked, 'valve') IN ('valve', 'priority') AND ms.wants - q.name <> '{}'
        AND (blocked = 'priority' OR wanted OR freed + started > 0)
    THEN
        PERFORM triage.wake((triage.next_turn(ms.wants, ms.passed_over, triage.model_room(room))).queue, 'room');
    END IF;
    look_at := least(triage.next_look(ms, probe_at, work, blocked, started, at),
                     CASE WHEN blocked = 'concurrency' AND room.in_flight < m.concurrency THEN room.last_start + gap END);
END $$;

-- Starting leases. Everything here runs inside triage.exchange, under its locks.

-- Up to n due incidents, locked, in the order to start them. The tenant with the fewest in flight goes first,
-- and equals take turns. It steps from tenant to tenant in the index, so the backlog's size costs nothing.
-- With stale statistics the planner would rather sort the whole queue.
CREATE FUNCTION triage.pick(queue_name text, turn text, n integer, due_floor timestamptz, at timestamptz)
RETURNS TABLE (incident_id bigint, tenant text, bytes integer, place integer)
LANGUAGE plpgsql SET enable_sort = off SET enable_incremental_sort = off AS $$
#variable_conflict use_column
DECLARE
    -- A few more than needed, so that there is a choice when the next in turn already holds slots.
    enough constant integer := n + 4;
    ring text[] := '{}';
    last text := turn;
    wrapped boolean := false;
BEGIN
    WHILE cardinality(ring) < enough LOOP
        SELECT w.tenant INTO last FROM triage.waiting w
        WHERE w.queue = queue_name AND w.tenant > last AND w.due_at BETWEEN due_floor AND at
        ORDER BY w.tenant LIMIT 1;
        IF FOUND THEN
            EXIT WHEN wrapped AND last > turn;
            ring := ring || last;
        ELSE
            EXIT WHEN wrapped;
            last := '';
            wrapped := true;
        END IF;
    END LOOP;

    RETURN QUERY
    WITH held AS (
        SELECT r.tenant, count(*) AS slots FROM triage.running r
        WHERE r.lease_until > at AND r.queue = queue_name AND cardinality(ring) > 1 GROUP BY r.tenant
    ), in_turn AS (
        -- The level is what each would hold if the slots were shared out evenly.
        SELECT t.tenant, t.place, coalesce(held.slots, 0) AS slots,
               ceil((n + coalesce(sum(held.slots) OVER (), 0))::float8 / cardinality(ring))::bigint AS level
        FROM unnest(ring) WITH ORDINALITY t (tenant, place) LEFT JOIN held USING (tenant)
    )
    SELECT w.incident_id, t.tenant, w.bytes, t.place::integer
    FROM in_turn t
    CROSS JOIN LATERAL (
        SELECT head.*, row_number() OVER () AS nth FROM (
            SELECT w.incident_id, w.bytes FROM triage.waiting w
            WHERE w.queue = queue_name AND w.tenant = t.tenant AND w.due_at BETWEEN due_floor AND at
            ORDER BY w.rank, w.due_at
            LIMIT least(n, greatest(1, t.level - t.slots))
            FOR UPDATE SKIP LOCKED
        ) head
    ) w
    ORDER BY t.slots + w.nth, t.place
    LIMIT n;
END $$;

-- Long enough that a call cut off at its timeout is reported before its lease ends.
CREATE FUNCTION triage.lease_length(q triage.queues) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN q.item_timeout + least(interval '30 seconds', greatest(interval '2 seconds', q.item_timeout / 2));

-- Calls are booked this far ahead, and the worker waits out the rest: pacing then does not depend on how fast it wakes.
-- Near a learned limit it is less, since what is booked still goes out after a refusal.
CREATE FUNCTION triage.lookahead(s triage.model_state) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN CASE triage.paced_by(s) WHEN 'provider' THEN interval '10 milliseconds' ELSE interval '50 milliseconds' END;

CREATE TYPE triage.job AS (
    lease bigint,
    -- Null for a canary.
    incident_id bigint,
    -- Seconds until the call may start.
    delay float8,
    progress jsonb
);

-- Leases up to n incidents, or one canary, as far as the model's pace allows.
CREATE FUNCTION triage.start_leases(
    q triage.queues, m triage.models, worker_id text, n integer, canary boolean, overhead integer, at timestamptz,
    INOUT qs triage.queue_state, INOUT ms triage.model_state, INOUT batch bigint,
    OUT jobs triage.job[], OUT held_back_by text
) LANGUAGE plpgsql AS $$
DECLARE
    c record;
    starts timestamptz;
    tokens integer;
    note_bytes integer := 0;
    furthest integer := 0;
    first_number constant bigint := ms.starts;
    ids bigint[] := '{}';
    times timestamptz[] := '{}';
    costs integer[] := '{}';
BEGIN
    FOR c IN
        SELECT * FROM triage.pick(q.name, qs.turn, n, qs.due_floor, at) WHERE NOT canary
        UNION ALL SELECT NULL, NULL, 0, 0 WHERE canary
    LOOP
        IF num_nonnulls(triage.token_limit(ms, m), m.tokens_per_day) > 0 THEN
            note_bytes := coalesce((SELECT octet_length(note) FROM triage.tenants WHERE name = c.tenant), 0);
        END IF;
        tokens := least(m.max_input_tokens, overhead + (c.bytes + note_bytes) / 3) + m.max_output_tokens;
        IF triage.token_limit(ms, m) IS NOT NULL THEN
            ms := triage.make_room(ms, m, tokens);
        END IF;
        starts := greatest(at, triage.next_start(ms));
        held_back_by := CASE WHEN triage.over_daily_cap(ms, m, starts, tokens) THEN 'daily_tokens'
                             WHEN starts > at + triage.lookahead(ms) THEN triage.paced_by(ms) END;
        EXIT WHEN held_back_by IS NOT NULL;
        ms := triage.book_start(ms, m, starts, tokens);
        ids := ids || c.incident_id;
        times := times || starts;
        costs := costs || tokens;
        IF c.place > furthest THEN
            furthest := c.place;
            qs.turn := c.tenant;
        END IF;
    END LOOP;
    IF cardinality(ids) = 0 THEN
        jobs := '{}';
        RETURN;
    END IF;
    qs.last_start_number := ms.starts;

    IF NOT canary THEN
        UPDATE triage.batches SET started = started + cardinality(ids) WHERE id = batch;
        IF NOT FOUND THEN
            INSERT INTO triage.batches (queue, worker, mode, started, opened_at)
            VALUES (q.name, worker_id, q.batch_mode, cardinality(ids), at) RETURNING id INTO batch;
        END IF;
    END IF;

    WITH taken AS (
        DELETE FROM triage.waiting WHERE incident_id = ANY (ids) RETURNING *
    ), leased AS (
        INSERT INTO triage.running (incident_id, tenant, queue, model, worker, batch_id, start_number,
                                    started_at, lease_until, reserved_tokens, bytes, attempts, progress,
                                    rebuffs, rebuffed_at)
        SELECT s.id, t.tenant, q.name, m.name, worker_id, CASE WHEN NOT canary THEN batch END, first_number + s.nth,
               s.starts, s.starts + triage.lease_length(q), s.cost,
               coalesce(t.bytes, 0), coalesce(t.attempts, 0), t.progress, coalesce(t.rebuffs, 0), t.rebuffed_at
        FROM unnest(ids, times, costs) WITH ORDINALITY s (id, starts, cost, nth)
        LEFT JOIN taken t ON t.incident_id = s.id
        RETURNING *
    )
    SELECT array_agg((lease, incident_id, date_part('epoch', started_at - at), progress)::triage.job ORDER BY start_number)
    INTO jobs FROM leased;
END $$;

-- Starts what the valve, the model's limits and the other queues leave room for.
-- `blocked` says why a worker with a free slot and due work got less than it asked for.
CREATE FUNCTION triage.claim(
    q triage.queues, m triage.models, worker_id text, want integer, freed integer, overhead integer, at timestamptz,
    INOUT qs triage.queue_state, INOUT ms triage.model_state, INOUT batch bigint,
    OUT jobs triage.job[], OUT blocked text, OUT look_at timestamptz, OUT busy boolean
) LANGUAGE plpgsql AS $$
DECLARE
    flight record;
    turn record;
    started record;
    next_due timestamptz;
    suspect_since timestamptz;
    canary boolean := false;
    ready boolean;
    valve_room integer;
    model_room integer;
    learned_room integer;
    n integer := 0;
    passes_lower boolean := false;
    sees_all constant boolean := qs.due_floor = '-infinity';
    wanted constant boolean := ms.wants ? q.name;
    my_want constant jsonb := jsonb_build_object(
        'priority', q.priority, 'served', qs.last_start_number, 'worker', worker_id, 'until', at + interval '1.5 seconds');
BEGIN
    jobs := '{}';
    IF ms.wants <> '{}' THEN
        ms.wants := (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(ms.wants)
                     WHERE (value ->> 'until')::timestamptz > at);
    END IF;

    SELECT count(*) FILTER (WHERE r.queue = q.name) AS in_queue,
           count(*) FILTER (WHERE r.model = m.name) AS in_model,
           count(*) FILTER (WHERE r.model = m.name AND r.started_at > at - interval '1 second') AS young,
           count(*) FILTER (WHERE r.queue = q.name AND r.incident_id IS NULL) AS canaries,
           max(r.started_at) FILTER (WHERE r.queue = q.name) AS last_start,
           min(r.lease_until) FILTER (WHERE r.queue = q.name) AS first_expiry
    INTO flight FROM triage.running r WHERE r.lease_until > at;
    valve_room := q.concurrency - flight.in_queue;
    -- A call that was not refused within a second was let in, so with no known limit only young calls are rationed.
    learned_room := CASE
        WHEN ms.learned_window IS NOT NULL THEN floor(ms.learned_window) - flight.in_model
        WHEN num_nonnulls(m.concurrency, m.requests_per_minute, m.tokens_per_minute) = 0 THEN floor(ms.ramp) - flight.young
    END;
    model_room := least(m.concurrency - flight.in_model, learned_room, 1e6);

    next_due := (SELECT min(due_at) FROM triage.waiting WHERE queue = q.name AND due_at >= qs.due_floor);
    ready := coalesce(next_due <= at, false);
    IF qs.probe_at IS NOT NULL THEN
        canary := qs.probe_at <= at AND flight.canaries = 0;
        ready := canary;
    ELSIF NOT ready AND next_due IS NOT NULL THEN
        -- No other call is under way, or about to be, that could show whether the model works.
        suspect_since := (SELECT min(w.suspect_since) FROM triage.waiting w WHERE w.queue = q.name AND w.due_at = 'infinity');
        canary := coalesce(suspect_since > coalesce(flight.last_start, '-infinity'), false) AND flight.canaries = 0;
        ready := canary;
    END IF;
    ready := ready AND q.attended AND m.attended AND q.paused_until <= at;

    IF ready AND want > 0 THEN
        blocked := CASE
            WHEN valve_room <= 0 THEN 'valve'
            WHEN triage.over_daily_cap(ms, m, at, overhead + m.max_output_tokens) THEN 'daily_tokens'
            WHEN flight.in_model >= m.concurrency THEN 'concurrency'
            WHEN learned_room <= 0 THEN 'provider'
            WHEN triage.next_start(ms) > at + triage.lookahead(ms) THEN triage.paced_by(ms)
        END;
        IF blocked IS NULL THEN
            n := least(want, q.batch_size, valve_room, model_room);
            IF ms.wants - q.name <> '{}' THEN
                turn := triage.next_turn(ms.wants || jsonb_build_object(q.name, my_want), ms.passed_over, model_room);
                n := CASE WHEN turn.queue = q.name THEN least(n, turn.share) ELSE 0 END;
                passes_lower := turn.passes_lower;
            END IF;
            IF n > 0 THEN
                started := triage.start_leases(q, m, worker_id, n, canary, overhead, at, qs, ms, batch);
                qs := started.qs;
                ms := started.ms;
                batch := started.batch;
                jobs := started.jobs;
                blocked := started.held_back_by;
                valve_room := valve_room - cardinality(jobs);
                model_room := model_room - cardinality(jobs);
                ms.passed_over := CASE WHEN passes_lower THEN ms.passed_over + cardinality(jobs)
                                       WHEN cardinality(jobs) = 0 THEN ms.passed_over ELSE 0 END;
                next_due := (SELECT min(due_at) FROM triage.waiting WHERE queue = q.name AND due_at >= qs.due_floor);
                ready := NOT canary AND coalesce(next_due <= at, false);
            END IF;
            IF blocked IS NULL AND ready AND cardinality(jobs) = n AND n < least(want, q.batch_size) THEN
                blocked := CASE WHEN valve_room <= 0 THEN 'valve'
                                WHEN flight.in_model + n >= m.concurrency THEN 'concurrency'
                                WHEN model_room <= 0 THEN 'provider'
                                ELSE 'priority' END;
            END IF;
        END IF;
    END IF;

    IF blocked <> 'valve' THEN
        qs.held_back_by := blocked;
        qs.held_back_at := at;
        -- A queue that has spent its share of the day could not take its turn, and the others would wait for it.
        ms.wants := CASE WHEN blocked = 'daily_tokens' THEN ms.wants - q.name ELSE ms.wants
            || jsonb_build_object(q.name, my_want || jsonb_build_object('served', qs.last_start_number)) END;
    ELSIF NOT ready OR valve_room <= 0 OR ms.wants -> q.name ->> 'worker' = worker_id THEN
        ms.wants := ms.wants - q.name;
    ELSIF wanted AND ms.wants ? q.name THEN
        ms.wants := jsonb_set(ms.wants, ARRAY[q.name, 'served'], to_jsonb(qs.last_start_number));
    END IF;

    -- Room that this worker leaves unused goes to whoever is next.
    IF model_room > 0 AND coalesce(blocked, 'valve') IN ('valve', 'priority') THEN
        IF ms.wants - q.name <> '{}' AND (blocked = 'priority' OR wanted OR freed > 0 OR cardinality(jobs) > 0) THEN
            PERFORM triage.wake((triage.next_turn(ms.wants, ms.passed_over, model_room)).queue, 'room');
        END IF;
        IF blocked IS NULL AND freed > cardinality(jobs) AND next_due IS NOT NULL THEN
            PERFORM triage.wake(q.name, 'room');
        END IF;
    END IF;

    IF sees_all THEN
        qs.due_floor := least(next_due, at) - interval '2 seconds';
    END IF;
    busy := next_due IS NOT NULL OR flight.in_queue > 0 OR cardinality(jobs) > 0;
    look_at := least(
        -- Leases that ran out are ended once a second.
        flight.first_expiry + interval '1 second',
        qs.spared_until + interval '1 second',
        -- What committed late may lie below the floor.
        CASE WHEN NOT sees_all AND NOT ready THEN qs.reaped_at + interval '1.01 seconds' END,
        CASE WHEN q.paused_until > at THEN q.paused_until END,
        CASE WHEN qs.probe_at > at THEN qs.probe_at END,
        CASE WHEN next_due > at THEN next_due END,
        -- More is due. If none of it could be had, a sender is adding alerts to it.
        CASE WHEN ready AND blocked IS NULL THEN at + interval '100 milliseconds' * (cardinality(jobs) = 0)::integer END,
        -- Often enough to keep the want alive.
        CASE WHEN blocked <> 'valve' THEN at + interval '500 milliseconds' END,
        CASE WHEN blocked <> 'valve' AND triage.next_start(ms) > at + triage.lookahead(ms)
             THEN triage.next_start(ms) - triage.lookahead(ms) / 2 END);
END $$;

-- What a worker calls. Each is one autocommit statement, so a frozen worker holds no lock.

-- Always the model before the queue.
CREATE FUNCTION triage.lock_model(name text) RETURNS void
LANGUAGE sql
RETURN pg_advisory_xact_lock(hashtext('triage.model'), hashtext(name));

CREATE FUNCTION triage.lock_queue(name text) RETURNS void
LANGUAGE sql
RETURN pg_advisory_xact_lock(hashtext('triage.queue'), hashtext(name));

CREATE FUNCTION triage.state_of_model(name text) RETURNS SETOF triage.model_state
LANGUAGE sql STABLE
AS $$ SELECT * FROM triage.model_state WHERE model = name ORDER BY version DESC LIMIT 1 $$;

CREATE FUNCTION triage.state_of_queue(name text) RETURNS SETOF triage.queue_state
LANGUAGE sql STABLE
AS $$ SELECT * FROM triage.queue_state WHERE queue = name ORDER BY version DESC LIMIT 1 $$;

CREATE FUNCTION triage.save_model_state(s triage.model_state) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM triage.model_state WHERE model = s.model AND version = s.version;
    s.version := s.version + 1;
    INSERT INTO triage.model_state SELECT s.*;
END $$;

CREATE FUNCTION triage.save_queue_state(s triage.queue_state) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM triage.queue_state WHERE queue = s.queue AND version = s.version;
    s.version := s.version + 1;
    INSERT INTO triage.queue_state SELECT s.*;
END $$;

-- The leases that ran out. If no worker of the queue has got through lately, the database may have been away,
-- so they first get time to report what they finished meanwhile.
CREATE FUNCTION triage.reap(q triage.queues, reported triage.outcome[], at timestamptz,
                            INOUT qs triage.queue_state, OUT lost triage.outcome[])
LANGUAGE plpgsql AS $$
BEGIN
    lost := ARRAY(
        SELECT triage.bare_outcome(r.lease, 'lease_lost', 'its worker died or froze')
        FROM triage.running r
        WHERE r.lease_until <= at AND r.queue = q.name AND r.lease NOT IN (SELECT o.lease FROM unnest(reported) o));
    IF qs.spared_until IS NULL AND qs.reaped_at < greatest(at - interval '3 seconds', pg_postmaster_start_time()) THEN
        qs.spared_until := at + least(interval '15 seconds', greatest(interval '3 seconds', q.item_timeout / 4));
    END IF;
    IF cardinality(lost) > 0 AND qs.spared_until > at THEN
        lost := '{}';
    ELSE
        qs.spared_until := NULL;
    END IF;
    qs.reaped_at := at;
END $$;

-- Reports finished work and takes new work in one step, so that a freed slot is refilled in one round trip.
-- `holding` is given after a lost reply: the worker's other leases are ones that it never heard of.
-- The planner settings keep every statement on its index whatever the statistics say.
CREATE FUNCTION triage.settle_and_claim(
    queue_name text, model_ref text, model_name text, worker_id text, outcomes triage.outcome[],
    want integer, overhead integer, holding bigint[], INOUT batch bigint,
    OUT verdicts text[], OUT jobs triage.job[], OUT blocked text, OUT look_in float8, OUT busy boolean,
    OUT lease_seconds float8, OUT settings_version bigint
) LANGUAGE plpgsql
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    q triage.queues;
    m triage.models;
    old_qs triage.queue_state;
    old_ms triage.model_state;
    qs triage.queue_state;
    ms triage.model_state;
    at timestamptz;
    step record;
    reaped record;
    settled record;
    freed integer := 0;
BEGIN
    -- Each later statement has a snapshot taken after the locks, and so counts every earlier claim.
    PERFORM triage.lock_model(model_ref), triage.lock_queue(queue_name);
    at := clock_timestamp();
    SELECT * INTO STRICT q FROM triage.queues WHERE name = queue_name;
    SELECT * INTO STRICT m FROM triage.models WHERE name = model_ref;
    SELECT * INTO STRICT old_qs FROM triage.state_of_queue(queue_name);
    SELECT * INTO STRICT old_ms FROM triage.state_of_model(model_ref);
    qs := old_qs;
    ms := old_ms;
    verdicts := '{}';
    IF triage.window_is_stale(ms, at) THEN
        ms.learned_window := NULL;
    END IF;
    IF m.tokens_per_day IS NOT NULL THEN
        IF EXISTS (SELECT FROM triage.queues WHERE model = m.name AND attended AND priority > q.priority) THEN
            m.tokens_per_day := triage.lower_priority_cap(m.tokens_per_day, at);
        END IF;
    END IF;

    IF holding IS NOT NULL THEN
        outcomes := outcomes || ARRAY(
            SELECT triage.bare_outcome(lease, 'released', 'the reply to the claim was lost')
            FROM triage.running
            WHERE lease_until > '-infinity' AND worker = worker_id AND lease <> ALL (holding));
    END IF;
    IF qs.reaped_at NOT BETWEEN at - interval '1 second' AND at THEN
        reaped := triage.reap(q, outcomes, at, qs);
        qs := reaped.qs;
        qs.due_floor := '-infinity';
        outcomes := outcomes || reaped.lost;
    END IF;
    IF cardinality(outcomes) > 0 THEN
        settled := triage.settle(q, m, model_name, outcomes, at, qs, ms);
        qs := settled.qs;
        ms := settled.ms;
        freed := settled.ended;
        verdicts := settled.verdicts;
    END IF;

    step := triage.claim(q, m, worker_id, want, freed, overhead, at, qs, ms, batch);
    IF step.qs IS DISTINCT FROM old_qs THEN
        PERFORM triage.save_queue_state(step.qs);
    END IF;
    IF step.ms IS DISTINCT FROM old_ms THEN
        PERFORM triage.save_model_state(step.ms);
    END IF;
    IF old_qs.probe_at IS NOT NULL AND qs.probe_at IS NULL THEN
        PERFORM triage.wake(queue_name, 'room');
    END IF;

    batch := step.batch;
    jobs := step.jobs;
    blocked := step.blocked;
    busy := step.busy;
    look_in := CASE WHEN isfinite(step.look_at) THEN greatest(0, date_part('epoch', step.look_at - at)) END;
    lease_seconds := date_part('epoch', triage.lease_length(q));
    settings_version := q.version + m.version;
END $$;

-- Always empty: writing to it gives a commit something to flush.
CREATE TABLE triage.flush () WITH (vacuum_truncate = off);

-- Locks are held until a commit is on disk, which would make every worker of a model wait for every other's disk write.
-- So the work commits without waiting, and a second commit, with no lock, waits for both before anything is returned.
CREATE PROCEDURE triage.exchange(
    queue_name text, model_ref text, model_name text, worker_id text, outcomes triage.outcome[],
    want integer, overhead integer, holding bigint[], batch bigint, OUT reply jsonb
) LANGUAGE plpgsql AS $$
DECLARE
    written tid;
BEGIN
    SET LOCAL synchronous_commit = off;
    reply := to_jsonb(triage.settle_and_claim(
        queue_name, model_ref, model_name, worker_id, outcomes, want, overhead, holding, batch));
    COMMIT;
    IF cardinality(outcomes) > 0 OR reply -> 'jobs' <> '[]' THEN
        INSERT INTO triage.flush DEFAULT VALUES RETURNING ctid INTO written;
        SET LOCAL enable_seqscan = off;
        DELETE FROM triage.flush WHERE ctid = written;
    END IF;
END $$;

-- Books a lease's second call and lengthens the lease by the wait. Returns the seconds to wait,
-- or null if the slot should be given up instead.
CREATE FUNCTION triage.book_another_call(queue_name text, model_ref text, held_lease bigint, tokens integer)
RETURNS float8 LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    m triage.models;
    ms triage.model_state;
    at timestamptz;
    starts timestamptz;
BEGIN
    PERFORM triage.lock_model(model_ref), triage.lock_queue(queue_name);
    at := clock_timestamp();
    SELECT * INTO STRICT m FROM triage.models WHERE name = model_ref;
    SELECT * INTO STRICT ms FROM triage.state_of_model(model_ref);
    ms := triage.make_room(ms, m, tokens);
    starts := greatest(at, triage.next_start(ms));
    -- A longer wait would outlast the pod's grace period.
    IF ms.paused_until > at OR starts > at + interval '20 seconds' OR triage.over_daily_cap(ms, m, starts, tokens) THEN
        RETURN NULL;
    END IF;
    ms := triage.book_start(ms, m, starts, tokens);
    UPDATE triage.running
    SET lease_until = lease_until + (starts - at), reserved_tokens = reserved_tokens + tokens, start_number = ms.starts
    WHERE lease = held_lease AND lease_until > at;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    PERFORM triage.save_model_state(ms);
    RETURN date_part('epoch', starts - at);
END $$;

-- Ending leases. Everything here runs inside triage.exchange, under its locks.

-- What a worker reports of one lease.
CREATE TYPE triage.outcome AS (
    lease bigint,
    -- As in triage.attempts.
    outcome text,
    error text,
    calls integer,
    input_tokens integer,
    output_tokens integer,
    -- Against the limit a minute and the daily cap. Null keeps what was reserved.
    charged_tokens integer,
    spent_tokens integer,
    latency float8,
    retry_after float8,
    advertised_requests integer,
    advertised_tokens bigint,
    progress jsonb,
    verdict text,
    confidence text,
    rationale text,
    simulated boolean,
    instructions_hash bytea,
    prompt text,
    reply text,
    omitted text
);

CREATE FUNCTION triage.bare_outcome(lease bigint, outcome text, error text) RETURNS triage.outcome
LANGUAGE sql STABLE
RETURN jsonb_populate_record(NULL::triage.outcome, jsonb_build_object(
    'lease', lease, 'outcome', outcome, 'error', error, 'calls', 0, 'input_tokens', 0, 'output_tokens', 0));

CREATE FUNCTION triage.backoff(q triage.queues, attempts integer) RETURNS interval
LANGUAGE sql
RETURN least(q.max_backoff, q.backoff * (2 ^ least(attempts - 1, 20) * (1 + 0.25 * random())));

-- A provider that keeps throttling one incident while it serves others objects to that incident, as to one that is
-- too large for its quota. Waiting will not help, and the incident has to end.
CREATE FUNCTION triage.outcome_after(outcome text, rebuffs smallint) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN outcome = 'throttled' AND rebuffs >= 30 THEN 'transient' ELSE outcome END;

-- As long as the provider asks. An incident that it singles out waits longer than it did the last time.
CREATE FUNCTION triage.throttled_wait(retry_after float8, singled_out boolean, last_wait interval) RETURNS interval
LANGUAGE sql
RETURN interval '1 second' * (1 + 0.25 * random())
    * least(60, greatest(coalesce(retry_after, 1), CASE WHEN singled_out THEN 1.25 * date_part('epoch', last_wait) END));

-- Writes the verdict, or puts the incident back, for each lease that still stands.
CREATE FUNCTION triage.end_leases(
    q triage.queues, model_name text, outcomes triage.outcome[], ms triage.model_state, at timestamptz
) RETURNS TABLE (
    outcome text, error text, canary boolean, first_attempt boolean, decided boolean, verdict text, batch_failed boolean,
    incident_id bigint, singled_out boolean,
    model text, start_number bigint, started_at timestamptz, calls integer,
    reserved integer, charged integer, spent integer,
    latency float8, retry_after float8, advertised_requests integer, advertised_tokens bigint
) LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH ended AS (
        DELETE FROM triage.running r USING unnest(outcomes) o
        WHERE r.lease = o.lease AND r.lease = ANY (ARRAY(SELECT lease FROM unnest(outcomes)))
        RETURNING o.*, r.incident_id, r.tenant, r.model, r.worker, r.batch_id, r.start_number, r.started_at,
            r.reserved_tokens, r.bytes, r.attempts, r.progress AS earlier_progress,
            triage.outcome_after(o.outcome, r.rebuffs) AS counts_as,
            triage.outcome_after(o.outcome, r.rebuffs) IN ('transient', 'timeout', 'lease_lost') AS suspect,
            least(100, r.rebuffs + (o.outcome = 'throttled' AND coalesce(
                ms.last_answered_at > r.rebuffed_at, r.rebuffed_at IS NULL))::integer)::smallint AS rebuffs,
            r.rebuffs >= 2 OR (r.incident_id = ms.last_refused_incident) IS TRUE AS singled_out,
            at - r.rebuffed_at AS last_wait,
            CASE WHEN o.outcome IN ('throttled', 'unavailable') THEN at ELSE r.rebuffed_at END AS rebuffed_at,
            r.incident_id IS NOT NULL AND (o.outcome IN ('answered', 'refused', 'too_large')
                OR o.outcome = 'malformed' AND r.attempts + 1 >= q.max_attempts) AS decided
    ), logged AS (
        INSERT INTO triage.attempts (lease, incident_id, tenant, queue, model, worker, batch_id, outcome, error,
                                     calls, input_tokens, output_tokens, started_at, ended_at)
        SELECT lease, incident_id, tenant, q.name, model, worker, batch_id, counts_as, error,
               calls, input_tokens, output_tokens, started_at, at
        FROM ended
    ), verdicts AS (
        INSERT INTO triage.verdict_log (incident_id, tenant, queue, verdict, confidence, rationale, source, reason,
            model, simulated, attempts, instructions_hash, prompt, reply, omitted, input_tokens, output_tokens, decided_at)
        SELECT incident_id, tenant, q.name, coalesce(verdict, 'needs_review'), confidence, coalesce(rationale, error),
               CASE outcome WHEN 'answered' THEN 'model' ELSE 'failure' END, nullif(outcome, 'answered'),
               model_name, simulated, attempts + 1, instructions_hash, prompt, reply, omitted,
               input_tokens, output_tokens, at
        FROM ended WHERE decided
    ), put_back AS (
        INSERT INTO triage.waiting (incident_id, queue, tenant, rank, due_at, bytes, attempts, suspect_since, progress,
                                    rebuffs, rebuffed_at)
        SELECT incident_id, q.name, tenant, '-infinity',
               CASE WHEN suspect THEN 'infinity'
                    WHEN outcome = 'malformed' THEN at + triage.backoff(q, attempts + 1)
                    WHEN outcome = 'throttled' THEN at + triage.throttled_wait(retry_after, singled_out, last_wait)
                    -- The canary may pass where this one cannot, as with credit for small prompts only.
                    WHEN outcome = 'unavailable' AND last_wait IS NOT NULL THEN at + q.probe_after
                    ELSE at END,
               bytes, attempts + (outcome = 'malformed')::integer, CASE WHEN suspect THEN at END,
               coalesce(progress, earlier_progress), rebuffs, rebuffed_at
        FROM ended WHERE NOT decided AND incident_id IS NOT NULL
    ), by_batch AS (
        SELECT batch_id, count(*) AS finished, count(*) FILTER (WHERE outcome = 'answered') AS answered,
               count(*) FILTER (WHERE suspect OR outcome = 'malformed') AS failed
        FROM ended GROUP BY batch_id
    ), batches AS (
        UPDATE triage.batches b
        SET finished = b.finished + n.finished, answered = b.answered + n.answered,
            failed = b.failed + n.failed, last_finished_at = at
        FROM by_batch n
        WHERE b.id = n.batch_id AND b.id = ANY (ARRAY(SELECT batch_id FROM by_batch))
        RETURNING b.failed >= 5 AND b.failed = b.started AS all_failed
    )
    SELECT counts_as, error, incident_id IS NULL, attempts = 0, decided, verdict,
           (SELECT coalesce(bool_or(all_failed), false) FROM batches), incident_id, singled_out,
           model, start_number, started_at, calls, reserved_tokens,
           coalesce(charged_tokens, reserved_tokens), coalesce(spent_tokens, reserved_tokens),
           latency, retry_after, advertised_requests, advertised_tokens
    FROM ended;
END $$;

-- The model answered a call made after these incidents failed, so the fault is theirs. Returns the verdicts written.
CREATE FUNCTION triage.charge_suspects(q triage.queues, model_name text, proven_at timestamptz, at timestamptz)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    decided integer;
BEGIN
    WITH guilty AS (
        SELECT incident_id, attempts + 1 >= q.max_attempts AS last FROM triage.waiting
        WHERE queue = q.name AND due_at = 'infinity' AND suspect_since <= proven_at
        FOR UPDATE SKIP LOCKED
    ), retried AS (
        UPDATE triage.waiting w
        SET attempts = w.attempts + 1, suspect_since = NULL,
            due_at = w.suspect_since + triage.backoff(q, w.attempts + 1)
        WHERE w.incident_id = ANY (ARRAY(SELECT incident_id FROM guilty WHERE NOT last))
    ), exhausted AS (
        DELETE FROM triage.waiting w
        WHERE w.incident_id = ANY (ARRAY(SELECT incident_id FROM guilty WHERE last))
        RETURNING w.incident_id, w.tenant, w.attempts + 1 AS attempts
    )
    INSERT INTO triage.verdict_log
        (incident_id, tenant, queue, verdict, rationale, source, reason, model, attempts, decided_at)
    SELECT e.incident_id, e.tenant, q.name, 'needs_review',
           format('No verdict after %s attempt(s). The last: %s', e.attempts, a.error),
           'failure', a.outcome, model_name, e.attempts, at
    FROM exhausted e LEFT JOIN LATERAL (
        SELECT outcome, error FROM triage.attempts WHERE incident_id = e.incident_id ORDER BY lease DESC LIMIT 1
    ) a ON true;
    GET DIAGNOSTICS decided = ROW_COUNT;
    RETURN decided;
END $$;

-- The model is out, so what failed meanwhile goes back at no cost.
CREATE FUNCTION triage.forgive_suspects(queue_name text, at timestamptz) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE triage.waiting SET due_at = at, suspect_since = NULL
    WHERE incident_id = ANY (ARRAY(
        SELECT incident_id FROM triage.waiting WHERE queue = queue_name AND due_at = 'infinity' FOR UPDATE SKIP LOCKED));
END $$;

CREATE FUNCTION triage.count_verdicts(qs triage.queue_state, verdicts integer, at timestamptz)
RETURNS triage.queue_state LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF qs.recent_at IS NULL OR at - qs.recent_at > interval '5 minutes' THEN
        qs.recent_since := at;
        qs.recent_verdicts := 0;
    ELSE
        qs.recent_verdicts := qs.recent_verdicts * exp(date_part('epoch', qs.recent_at - at) / 60) + verdicts;
    END IF;
    qs.recent_at := at;
    qs.verdicts_total := qs.verdicts_total + verdicts;
    RETURN qs;
END $$;

CREATE FUNCTION triage.stop(qs triage.queue_state, q triage.queues, reason text, at timestamptz)
RETURNS triage.queue_state LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    qs.stops_total := qs.stops_total + (qs.stopped_at IS NULL)::integer;
    qs.stopped_at := coalesce(qs.stopped_at, at);
    qs.stop_reason := reason;
    qs.probe_at := at + q.probe_after;
    RETURN qs;
END $$;

-- Ends the leases, and draws from them what the model's limits are and whether it works.
CREATE FUNCTION triage.settle(
    q triage.queues, m triage.models, model_name text, outcomes triage.outcome[], at timestamptz,
    INOUT qs triage.queue_state, INOUT ms triage.model_state, OUT ended integer, OUT verdicts text[]
) LANGUAGE plpgsql AS $$
DECLARE
    e record;
    was_stopped constant boolean := qs.stopped_at IS NOT NULL;
    limit_binds constant boolean :=
        coalesce(qs.held_back_by = 'provider' AND qs.held_back_at > at - interval '2 seconds', false);
    proven_at timestamptz;
    canary_passed boolean := false;
BEGIN
    ended := 0;
    verdicts := '{}';
    FOR e IN SELECT * FROM triage.end_leases(q, model_name, outcomes, ms, at) ORDER BY start_number LOOP
        ended := ended + 1;
        IF e.decided THEN
            verdicts := verdicts || e.verdict;
        END IF;

        IF e.model = m.name THEN
            ms := triage.settle_tokens(ms, m, e.started_at, e.reserved, e.charged, e.spent);
            IF num_nonnulls(e.advertised_requests, e.advertised_tokens, ms.advertised_at) > 0 THEN
                ms := triage.learn_from_headers(ms, at, e.advertised_requests, e.advertised_tokens, e.outcome = 'answered');
            END IF;
            IF e.outcome = 'answered' AND NOT e.canary THEN
                ms := triage.learn_from_answer(ms, at, e.latency, e.charged::float8 / greatest(1, e.calls), limit_binds);
            ELSIF e.outcome = 'throttled' THEN
                qs.throttled_total := qs.throttled_total + 1;
                -- The same incident refused again says more about it than about the limit.
                IF NOT e.singled_out THEN
                    ms := triage.learn_from_refusal(ms, at, e.start_number, (
                        SELECT count(*)::integer FROM triage.running r
                        WHERE r.lease_until > at AND r.model = m.name AND r.started_at <= at), e.retry_after);
                END IF;
                ms.last_refused_incident := e.incident_id;
                ms.last_refused_at := at;
            END IF;
        END IF;

        IF e.outcome IN ('answered', 'refused') THEN
            proven_at := greatest(proven_at, e.started_at);
            qs.failures_in_a_row := 0;
            IF e.canary THEN
                canary_passed := true;
                qs.probe_at := NULL;
                qs.stopped_at := NULL;
                qs.stop_reason := NULL;
            ELSE
                qs.failures_since_answer := 0;
                qs.last_failure := NULL;
            END IF;
        ELSIF e.outcome IN ('throttled', 'released', 'lease_lost') THEN
            NULL;
        ELSIF e.canary THEN
            qs := triage.stop(qs, q, e.error, at);
            -- It was an outage after all.
            qs.failures_since_answer := 0;
        ELSE
            qs.failures_in_a_row := qs.failures_in_a_row + e.first_attempt::integer;
            qs.failures_since_answer := qs.failures_since_answer + (e.first_attempt AND NOT was_stopped)::integer;
            qs.last_failure := e.error;
            -- Ask a canary before declaring a stop: a run of bad incidents looks just like an outage.
            IF qs.failures_in_a_row >= q.consecutive_failures OR e.batch_failed OR e.outcome = 'unavailable' THEN
                qs.probe_at := coalesce(qs.probe_at, at);
            END IF;
        END IF;
    END LOOP;

    IF was_stopped OR qs.stopped_at IS NOT NULL THEN
        PERFORM triage.forgive_suspects(q.name, at);
    ELSIF EXISTS (
        SELECT FROM triage.waiting WHERE queue = q.name AND due_at = 'infinity' AND suspect_since <= proven_at
    ) THEN
        verdicts := verdicts || array_fill(NULL::text, ARRAY[triage.charge_suspects(q, model_name, proven_at, at)]);
    END IF;
    -- A small prompt can pass where every real one fails, as when they take longer than itemTimeout. Stopping between
    -- runs keeps the backlog from being spent, and comes after the charge so that bad incidents still end.
    IF canary_passed AND NOT was_stopped AND qs.failures_since_answer >= 5 * q.consecutive_failures THEN
        qs := triage.stop(qs, q, 'it answers a small prompt, but incident after incident fails: ' || qs.last_failure, at);
    END IF;
    IF cardinality(verdicts) > 0 THEN
        qs := triage.count_verdicts(qs, cardinality(verdicts), at);
    END IF;
END $$;

-- Ending leases. Everything here runs inside triage.exchange, under its locks.

-- A lease that has just ended.
CREATE TYPE triage.ended AS (
    was triage.running,
    outcome triage.outcome,
    error text,
    cause text,
    finished boolean,
    move triage.move,
    next_model text,
    singled_out boolean,
    throttles smallint,
    latency float8,
    charged_tokens integer,
    spent_tokens integer,
    retry_after float8,
    advertised_requests integer,
    advertised_tokens bigint,
    advertised_output bigint,
    output_tokens integer,
    overloaded boolean,
    -- It timed out because we sent too many at once.
    crowded boolean,
    conclusion jsonb,
    progress jsonb
);

CREATE FUNCTION triage.share_of_price_in_job() RETURNS numeric
LANGUAGE sql IMMUTABLE
RETURN 0.5;

-- Deletes each reported lease that still stands, which is the fence, and stores its call.
CREATE FUNCTION triage.end_leases(q triage.queues, request triage.request, reports triage.report[], at timestamptz)
RETURNS triage.ended[] LANGUAGE plpgsql AS $$
DECLARE
    priced constant triage.models[] := ARRAY(
        SELECT m FROM triage.models m WHERE name = ANY (q.models || request.models) AND input_price IS NOT NULL);
    ended triage.ended[];
BEGIN
    WITH deleted AS (
        DELETE FROM triage.running r USING unnest(reports) o
        WHERE r.lease = o.lease AND r.lease = ANY (ARRAY(SELECT lease FROM unnest(reports)))
        RETURNING r AS was, o.*,
            CASE WHEN o.outcome = 'throttled' AND r.throttles >= triage.most_throttles() THEN 'transient'
                 ELSE o.outcome END AS counts_as
    ), stored AS (
        INSERT INTO triage.calls (lease, incident_id, tenant, queue, model, worker, batch_id, outcome, error, calls,
            input_tokens, output_tokens, started_at, ended_at, purpose, alerts, instructions_hash, prompt, reply,
            charged_tokens, cached_tokens, cost)
        SELECT lease, (was).incident_id, (was).tenant, q.name, (was).model, (was).worker, (was).batch_id, counts_as,
               error, (latency IS NOT NULL)::integer, coalesce(input_tokens, 0), coalesce(output_tokens, 0),
               (was).started_at, at, purpose, alerts, decode(instructions_hash, 'base64'), prompt, reply,
               coalesce(charged_tokens, (was).reserved_tokens), coalesce(cached_tokens, 0),
               (SELECT ((input_tokens - cached_tokens) * m.input_price + cached_tokens * m.cached_price
                        + output_tokens * m.output_price) * 0.000001
                       * CASE WHEN (was).job_id IS NULL THEN 1 ELSE triage.share_of_price_in_job() END
                FROM unnest(priced) m WHERE m.name = (was).model)
        FROM deleted
    )
    SELECT array_agg((
        was, counts_as, error, coalesce(cause, counts_as::text), finished IS TRUE,
        CASE WHEN (was).job_id IS NOT NULL
        THEN triage.next_move_in_job(counts_as, finished, (was).attempts + 1 >= q.max_attempts, failed.next_model IS NOT NULL)
        ELSE triage.next_move(
            outcome => counts_as, finished => finished, last_attempt => (was).attempts + 1 >= q.max_attempts,
            turned_away_before => (was).turned_away_at IS NOT NULL, has_other_model => failed.next_model IS NOT NULL,
            blameless => triage.is_model_out(q, failed.state) OR (was).started_at < (failed.state).recovered_at
                         OR failed.crowded) END,
        failed.next_model,
        outcome = 'throttled' AND triage.is_singled_out(was, failed.state),
        CASE outcome WHEN 'throttled' THEN triage.count_throttle(was, failed.state)
                     WHEN 'answered' THEN 0 ELSE (was).throttles END,
        latency, coalesce(charged_tokens, (was).reserved_tokens), coalesce(spent_tokens, (was).reserved_spending),
        retry_after, advertised_requests, advertised_tokens, advertised_output, coalesce(output_tokens, 0),
        overloaded IS TRUE, failed.crowded IS TRUE,
        coalesce(conclusion, (was).conclusion), coalesce(progress, (was).progress)
    )::triage.ended ORDER BY (was).start_number) INTO ended
    FROM deleted LEFT JOIN LATERAL (
        SELECT s AS state, outcome = 'timeout' AND triage.was_crowded(was, s) AS crowded,
               CASE WHEN outcome = 'refused' OR overdue THEN triage.untried_model(q, request, (was).refused_by || (was).model) END
               AS next_model
        FROM triage.state_of_model((was).model) s WHERE outcome <> 'answered' OFFSET 0) failed ON true;
    RETURN coalesce(ended, '{}');
END $$;

-- An incident whose triage is over.
CREATE TYPE triage.decided AS (
    incident_id bigint,
    tenant text,
    attempts integer,
    conclusion jsonb,
    -- Its last call.
    lease bigint,
    model text,
    outcome triage.outcome,
    error text
);

-- Whether a model has given a verdict that is worth more than a failure. One that the simulator made up is not, nor
-- one with which release 0.1.0 cleared an incident that it had shown only in part.
CREATE FUNCTION triage.has_sound_verdict(incident bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT source = 'model' AND NOT simulated
                   AND NOT (prompt_version IS NOT DISTINCT FROM '0.1.0' AND omitted IS NOT NULL
                            AND verdict IN ('benign', 'false_positive'))
            FROM triage.verdict_log WHERE incident_id = incident AND source <> 'analyst' AND NOT aside
            ORDER BY id DESC LIMIT 1) IS TRUE;
END $$;

-- Writes the verdicts, and returns how many there are of each kind.
CREATE FUNCTION triage.record_verdicts(q triage.queues, decided triage.decided[], at timestamptz) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    written jsonb;
BEGIN
    WITH added AS (
        INSERT INTO triage.verdict_log (incident_id, tenant, queue, verdict, confidence, rationale, source, reason,
            aside, next_step, model_ref, model_version, prompt_version,
            model, lease, simulated, attempts, omitted, input_tokens, output_tokens, decided_at)
        SELECT d.incident_id, d.tenant, q.name, coalesce(c.verdict, 'needs_review'), c.confidence,
               CASE WHEN c.verdict IS NOT NULL THEN c.rationale
                    WHEN d.attempts = 1 THEN d.error
                    ELSE format('No verdict after %s attempts. The last: %s', d.attempts, d.error) END,
               CASE WHEN c.verdict IS NULL OR c.unread THEN 'failure' ELSE 'model' END,
               CASE WHEN c.verdict IS NULL THEN d.outcome::text WHEN c.unread THEN 'unread' END,
               c.verdict IS NULL AND triage.has_sound_verdict(d.incident_id),
               c.next_step, coalesce(c.model_ref, d.model), c.model_version, c.prompt_version,
               coalesce(c.model, (SELECT spec ->> 'model' FROM triage.models WHERE name = d.model)),
               coalesce(c.lease, d.lease), c.simulated IS TRUE, d.attempts, c.omitted,
               coalesce(c.input_tokens, 0), coalesce(c.output_tokens, 0), at
        FROM unnest(decided) d, jsonb_populate_record(NULL::triage.conclusion, d.conclusion) c
        RETURNING model_ref, verdict, source
    )
    SELECT coalesce(jsonb_agg(n), '[]') INTO written
    FROM (SELECT model_ref AS model, verdict, source, count(*) FROM added GROUP BY 1, 2, 3) n;
    RETURN written;
END $$;

CREATE FUNCTION triage.put_back(q triage.queues, ended triage.ended[], at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO triage.waiting (incident_id, queue, tenant, rank, state, due_at, model, refused_by, bytes, attempts,
                                progress, conclusion, throttles, turned_away_at)
    -- What has begun goes ahead of its tenant's other incidents.
    SELECT (was).incident_id, q.name, (was).tenant, '-infinity',
           CASE WHEN next.is_held THEN 'parked' WHEN move = 'await_proof' THEN 'suspect' WHEN move = 'pass_on' THEN 'passed_on'
                ELSE triage.state_at(next.due_at, at) END,
           next.due_at,
           CASE WHEN next.is_held THEN NULL WHEN move = 'await_proof' THEN (was).model WHEN move = 'pass_on' THEN next_model END,
           CASE WHEN move = 'pass_on' THEN (was).refused_by || (was).model
                WHEN outcome <> 'answered' THEN (was).refused_by END,
           (was).bytes, (was).attempts + (move = 'back_off')::integer, progress, conclusion, throttles,
           CASE WHEN outcome IN ('throttled', 'unavailable') THEN at
                WHEN outcome <> 'answered' THEN (was).turned_away_at END
    FROM unnest(ended), LATERAL (SELECT at + CASE move
        WHEN 'back_off' THEN triage.backoff(q, (was).attempts + 1)
        WHEN 'wait_for_quota' THEN triage.throttled_wait(retry_after, singled_out, at - (was).turned_away_at)
        WHEN 'wait_for_probe' THEN q.probe_after
        ELSE interval '0' END AS due_at, triage.first_state((was).tenant) = 'parked' AS is_held) next
    WHERE move <> 'decide' AND (was).incident_id IS NOT NULL;
END $$;

-- True if a batch has just failed as a whole.
CREATE FUNCTION triage.count_in_batches(ended triage.ended[], at timestamptz) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    -- A smaller batch can fail whole by chance.
    telling_size constant integer := 5;
    failed_whole boolean;
BEGIN
    WITH counted AS (
        SELECT (was).batch_id, count(*) AS finished, count(*) FILTER (WHERE outcome = 'answered') AS answered,
               count(*) FILTER (WHERE outcome IN ('transient', 'timeout', 'lease_lost', 'malformed')) AS failed
        FROM unnest(ended) GROUP BY 1
    ), updated AS (
        UPDATE triage.batches b
        SET finished = b.finished + n.finished, answered = b.answered + n.answered,
            failed = b.failed + n.failed, last_finished_at = at
        FROM counted n
        WHERE b.id = n.batch_id AND b.id = ANY (ARRAY(SELECT batch_id FROM counted))
        RETURNING b.failed, b.started
    )
    SELECT bool_or(failed >= telling_size AND failed = started) IS TRUE INTO failed_whole FROM updated;
    RETURN failed_whole;
END $$;

-- Settles the tokens of a model's calls, and learns its limits from them.
CREATE FUNCTION triage.learn_limits(
    q triage.queues, m triage.models, ms triage.model_state, ended triage.ended[], at timestamptz
) RETURNS triage.model_state LANGUAGE plpgsql AS $$
DECLARE
    e triage.ended;
    was triage.running;
BEGIN
    FOREACH e IN ARRAY ended LOOP
        was := e.was;
        CONTINUE WHEN was.model <> m.name;
        ms := triage.settle_tokens(
            ms, m, was.started_at, was.reserved_tokens, e.charged_tokens, was.reserved_spending, e.spent_tokens);
        CONTINUE WHEN was.job_id IS NOT NULL;
        IF num_nonnulls(e.advertised_requests, e.advertised_tokens, ms.advertised_at, ms.advertised_requests_at) > 0 THEN
            ms := triage.learn_from_headers(
                ms, at, e.advertised_requests, e.advertised_tokens, e.advertised_output, e.outcome = 'answered');
        END IF;
        IF e.outcome IN ('answered', 'timeout') AND was.incident_id IS NOT NULL AND e.latency IS NOT NULL THEN
            IF e.outcome = 'answered' THEN
                ms := triage.learn_from_answer(ms, at, was.started_at, was.load, e.latency, e.charged_tokens, e.output_tokens);
            END IF;
            ms := triage.learn_from_latency(
                ms, at, was, e.latency, e.latency / triage.seconds(q.item_timeout), e.outcome = 'timeout');
        ELSIF e.outcome = 'throttled' THEN
            IF e.singled_out THEN
                ms.last_throttled_start := greatest(ms.last_throttled_start, was.start_number);
                ms.last_throttled_at := at;
            ELSE
                ms := triage.learn_from_throttle(ms, at, was.started_at, was.start_number, was.load, (
                    SELECT count(*)::integer FROM triage.running r
                    WHERE r.lease_until > at AND r.model = m.name AND r.started_at <= at), e.retry_after);
            END IF;
            ms.last_throttled_incident := was.incident_id;
        END IF;
    END LOOP;
    RETURN ms;
END $$;

-- Keeps the queue's total, and marks of it from which the present rate is read.
CREATE FUNCTION triage.count_verdicts(qs triage.queue_state, verdicts integer, at timestamptz)
RETURNS triage.queue_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- So the rate is that of the last ten seconds, or of the last ten verdicts if they took longer.
    marks constant integer := 11;
    apart constant interval := '1 second';
    last constant timestamptz := qs.marks_at[cardinality(qs.marks_at)];
    first_kept constant integer := CASE WHEN at - last > triage.rate_lasts() THEN marks + 1
                                        ELSE greatest(1, cardinality(qs.marks_at) - marks + 2) END;
BEGIN
    qs.verdicts_total := qs.verdicts_total + verdicts;
    IF (at - last < apart) IS NOT TRUE THEN
        qs.marks_at := qs.marks_at[first_kept:] || at;
        qs.marks_total := qs.marks_total[first_kept:] || qs.verdicts_total;
    END IF;
    RETURN qs;
END $$;

-- After a longer rest, the rate starts afresh.
CREATE FUNCTION triage.rate_lasts() RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '5 minutes';

CREATE FUNCTION triage.verdicts_per_minute(qs triage.queue_state, at timestamptz) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN at - qs.marks_at[cardinality(qs.marks_at)] < triage.rate_lasts()
            THEN 60 * (qs.verdicts_total - qs.marks_total[1]) / greatest(1, triage.seconds(at - qs.marks_at[1])) ELSE 0 END;

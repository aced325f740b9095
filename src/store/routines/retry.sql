-- What becomes of an incident after each call.

CREATE TYPE triage.move AS ENUM (
    -- Record its verdict.
    'decide',
    -- Its next call is due at once, at no cost.
    'go_on',
    -- The same, on a model that has not refused it.
    'pass_on',
    'wait_for_quota',
    'wait_for_probe',
    -- Charge an attempt, and try again later.
    'back_off',
    -- Whether this costs an attempt depends on whether the model works for others.
    'await_proof'
);

-- A failure is `blameless` during an outage, or when our own load caused it.
CREATE FUNCTION triage.next_move(
    outcome triage.outcome, finished boolean, last_attempt boolean, turned_away_before boolean,
    blameless boolean, has_other_model boolean
) RETURNS triage.move LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN finished THEN 'decide'::triage.move
    WHEN outcome IN ('answered', 'released', 'too_large') THEN 'go_on'
    WHEN outcome = 'throttled' THEN 'wait_for_quota'
    WHEN blameless THEN 'go_on'
    WHEN outcome = 'refused' AND has_other_model THEN 'pass_on'
    -- The canary may pass where this one cannot, as with credit for small prompts only.
    WHEN outcome = 'unavailable' AND turned_away_before THEN 'wait_for_probe'
    WHEN outcome = 'unavailable' THEN 'go_on'
    -- The model did answer, so there is no outage to rule out.
    WHEN outcome = 'malformed' AND last_attempt THEN 'decide'
    WHEN outcome = 'malformed' THEN 'back_off'
    ELSE 'await_proof'
END;

-- The same for a line of a job. The job's other lines have shown already whether the model works.
CREATE FUNCTION triage.next_move_in_job(outcome triage.outcome, finished boolean, last_attempt boolean, has_other_model boolean)
RETURNS triage.move LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN finished THEN 'decide'::triage.move
    WHEN has_other_model THEN 'pass_on'
    WHEN outcome IN ('answered', 'released', 'too_large', 'throttled', 'unavailable') THEN 'go_on'
    WHEN outcome = 'refused' OR last_attempt THEN 'decide'
    ELSE 'back_off'
END;

-- Keeps incidents that failed together from coming back together.
CREATE FUNCTION triage.with_jitter(wait interval) RETURNS interval
LANGUAGE plpgsql AS $$
DECLARE
    most_added constant float8 := 0.25;
BEGIN
    RETURN wait * (1 + most_added * random());
END $$;

CREATE FUNCTION triage.backoff(q triage.queues, attempts integer) RETURNS interval
LANGUAGE sql
RETURN least(q.max_backoff, triage.with_jitter(q.backoff * 2 ^ least(attempts - 1, 20)));

-- A provider that keeps throttling one incident while it serves others objects to that incident, as to one that is
-- too large for its quota. After this many times waiting will not help, and the incident has to end.
CREATE FUNCTION triage.most_throttles() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 30;

-- Whether a throttled call says more about its incident than about the model's limit.
CREATE FUNCTION triage.is_singled_out(r triage.running, s triage.model_state) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN r.throttles >= 2 OR (r.incident_id = s.last_throttled_incident) IS TRUE;

-- A throttled call counts against its incident only if the provider has served another since the last.
CREATE FUNCTION triage.count_throttle(r triage.running, s triage.model_state) RETURNS smallint
LANGUAGE sql IMMUTABLE
RETURN least(triage.most_throttles(),
             r.throttles + coalesce(s.last_answered_at > r.turned_away_at, r.turned_away_at IS NULL)::integer);

-- As long as the provider asks. An incident that it singles out waits longer than it did the last time.
CREATE FUNCTION triage.throttled_wait(retry_after float8, singled_out boolean, last_wait interval) RETURNS interval
LANGUAGE plpgsql AS $$
DECLARE
    unless_told constant float8 := 1;
    growth constant float8 := 1.25;
BEGIN
    RETURN triage.with_jitter(make_interval(secs => least(triage.longest_wait(), greatest(
        coalesce(retry_after, unless_told), CASE WHEN singled_out THEN growth * triage.seconds(last_wait) END))));
END $$;

-- The first of the models that is in service and has not been tried.
CREATE FUNCTION triage.untried_model(q triage.queues, r triage.request, tried text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT m.name FROM unnest(r.models) WITH ORDINALITY m (name, place)
            WHERE m.name <> ALL (tried || r.unfit) AND triage.in_service(q, m.name) ORDER BY place LIMIT 1);
END $$;

-- Whether a model is in service. A failed canary takes it out for every queue, unless the fault is one queue's own.

CREATE FUNCTION triage.health_of(queue_name text, model_name text) RETURNS triage.health
LANGUAGE plpgsql STABLE AS $$
DECLARE
    h triage.health;
BEGIN
    SELECT * INTO h FROM triage.health WHERE queue = queue_name AND model = model_name;
    IF NOT FOUND THEN
        h.queue := queue_name;
        h.model := model_name;
        h.failures_in_a_row := 0;
        h.failures_since_answer := 0;
    END IF;
    RETURN h;
END $$;

CREATE FUNCTION triage.save_health(h triage.health) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM triage.health WHERE queue = h.queue AND model = h.model;
    IF h.failures_in_a_row + h.failures_since_answer > 0 OR h.probe_at IS NOT NULL THEN
        INSERT INTO triage.health SELECT h.*;
    END IF;
END $$;

-- An evaluation brings a key and settings of its own, so it neither heeds nor changes the model's health.
CREATE FUNCTION triage.is_model_out(q triage.queues, ms triage.model_state) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN ms.stop_reason IS NOT NULL AND NOT triage.is_evaluation(q);

CREATE FUNCTION triage.stop_reason(q triage.queues, h triage.health, ms triage.model_state) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN triage.is_model_out(q, ms) THEN ms.stop_reason ELSE h.stop_reason END;

-- Null while the queue may send the model incidents. Otherwise, when it may send a canary.
CREATE FUNCTION triage.probe_at(q triage.queues, h triage.health, ms triage.model_state) RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN greatest(h.probe_at, CASE WHEN triage.is_model_out(q, ms) THEN ms.probe_at END);

CREATE FUNCTION triage.in_service(q triage.queues, model_name text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM triage.models m, triage.state_of_model(m.name) ms
        WHERE m.name = model_name AND m.attended AND m.held_until <= now()
          AND triage.stop_reason(q, triage.health_of(q.name, m.name), ms) IS NULL);
END $$;

-- Learning the limit of a server that queues calls and never throttles, as functions from state to state.
-- Slow calls alone prove nothing. The window is lowered only when calls near their timeout and take longer the more
-- there are in flight.

-- A running regression of the logarithm of latency on that of load.
CREATE FUNCTION triage.fit_latency(s triage.model_state, load integer, latency float8) RETURNS triage.model_state
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- Several rounds of calls. Within one, the longer calls began earlier, so any drift in load looks like their cause.
    calls_remembered constant integer := greatest(200, 3 * exp(s.fit_load));
    x constant float8 := ln(load) - s.fit_load;
    y constant float8 := ln(greatest(latency, 0.001)) - s.fit_latency;
    weight float8;
BEGIN
    s.fit_calls := least(s.fit_calls + 1, calls_remembered);
    weight := 1.0 / s.fit_calls;
    s.fit_load := s.fit_load + weight * x;
    s.fit_latency := s.fit_latency + weight * y;
    -- Rounded, because Postgres takes a number that fades to nothing for an error.
    s.fit_load_variance := round((1 - weight) * (s.fit_load_variance + weight * x * x) * 1e9) / 1e9;
    s.fit_latency_variance := round((1 - weight) * (s.fit_latency_variance + weight * y * y) * 1e9) / 1e9;
    s.fit_covariance := round((1 - weight) * (s.fit_covariance + weight * x * y) * 1e9) / 1e9;
    RETURN s;
END $$;

CREATE FUNCTION triage.latency_follows_load(s triage.model_state) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- Standard errors. It is asked after every call, so chance must very seldom reach it.
    telling constant float8 := 4;
    fewest_calls constant integer := 8;
    -- A full queue gives 1, and less where calls are cut off at their timeout.
    least_slope constant float8 := 0.2;
    -- Of the spread in latency, before a server is first taken to queue. Calls are not independent, so on a healthy
    -- provider a load that rises and falls can pass the test of standard errors.
    least_share constant float8 := CASE WHEN s.queue_window IS NULL THEN 0.3 ELSE 0 END;
    explained constant float8 := s.fit_covariance ^ 2;
    spread constant float8 := s.fit_load_variance * s.fit_latency_variance;
BEGIN
    RETURN s.fit_calls >= fewest_calls AND s.fit_covariance > least_slope * s.fit_load_variance
        AND explained > least_share * spread AND explained * (s.fit_calls - 2) > telling ^ 2 * (spread - explained);
END $$;

-- For a call that was answered or timed out. `strain` is its latency as a share of the timeout.
CREATE FUNCTION triage.learn_from_latency(
    s triage.model_state, at timestamptz, was triage.running, latency float8, strain float8, timed_out boolean
) RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    weight constant float8 := 0.15;
    -- Calls that begin together time out together, so a run of timeouts counts by its share of a round.
    timeout_weight constant float8 := least(weight, 4 / exp(s.fit_load));
    -- The window grows below the first, and is lowered above the second.
    at_ease constant float8 := 0.45;
    strained constant float8 := 0.6;
    -- So many timeouts among answers call for fewer calls, whether or not the cause shows yet.
    most_timeouts constant float8 := 0.75;
    lowered_to constant float8 := 0.7;
    follows boolean;
BEGIN
    s := triage.fit_latency(s, was.load, latency);
    IF was.start_number <= s.lowered_after THEN
        RETURN s;
    END IF;
    s.strain := s.strain + weight * (strain - s.strain);
    s.timeout_share := round((s.timeout_share + timeout_weight * (timed_out::integer - s.timeout_share)) * 1e9) / 1e9;
    IF s.queue_window IS NULL AND greatest(s.strain, strain) <= strained THEN
        RETURN s;
    END IF;
    follows := triage.latency_follows_load(s);
    -- While the load is rising fast, the mean lags too far behind.
    IF follows AND (s.strain > strained OR s.queue_window IS NULL)
        OR s.timeout_share > most_timeouts AND s.last_answered_at > was.started_at AND NOT s.silent AND was.load > 1
    THEN
        s.queue_window := greatest(1, lowered_to * least(s.queue_window, was.load));
        s.lowered_after := s.starts;
        s.window_bound_at := at;
        s.strain := at_ease;
        s.timeout_share := 0;
    ELSIF NOT timed_out AND was.load >= floor(s.queue_window) - 1 AND (s.strain < at_ease OR NOT follows) THEN
        -- Half a call more for each round of calls, and far more while they are quick.
        s.queue_window := s.queue_window + CASE WHEN s.strain < at_ease / 2 THEN 0.25 ELSE 0.5 / s.queue_window END;
    END IF;
    RETURN s;
END $$;

-- A timeout of a call that began among more others than the server has since shown room for is our own doing.
CREATE FUNCTION triage.was_crowded(was triage.running, s triage.model_state) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (was.load > s.queue_window AND was.start_number <= s.lowered_after) IS TRUE;

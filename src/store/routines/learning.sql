-- Learning a model's limits from its replies, as functions from state to state. They read no table and no clock.

-- With no window known, this many calls may be under a second old at first.
CREATE FUNCTION triage.first_ramp() RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 8;

-- What is not borne out for this long is dropped: a quiet night says little about the morning's flood.
CREATE FUNCTION triage.lesson_lasts() RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '5 minutes';

CREATE FUNCTION triage.longest_wait() RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 60;

-- Probes upward, but only while the learned limit is what keeps work waiting.
CREATE FUNCTION triage.learn_from_answer(
    s triage.model_state, at timestamptz, latency float8, tokens float8, limit_binds boolean
) RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- The means follow about the last ten calls.
    weight constant float8 := 0.1;
    -- One more call for 25 answers, since each probe past the limit costs a throttled call.
    careful_step constant float8 := 0.04;
    -- After this many answers in a row the limit has plainly been raised, and the step grows.
    patience constant float8 := 50;
    largest_step constant float8 := 0.5;
    answers_to_forget constant integer := 1000;
BEGIN
    s.mean_latency := coalesce(s.mean_latency + weight * (latency - s.mean_latency), latency);
    s.mean_tokens := coalesce(s.mean_tokens + weight * (tokens - s.mean_tokens), tokens);
    s.last_answered_at := at;
    IF s.learned_window IS NULL THEN
        s.ramp := s.ramp + limit_binds::integer;
        RETURN s;
    END IF;
    s.answers_since_throttle := s.answers_since_throttle + 1;
    IF s.answers_since_throttle >= answers_to_forget THEN
        s.ramp := greatest(triage.first_ramp(), s.learned_window);
        s.learned_window := NULL;
    ELSIF limit_binds THEN
        s.window_bound_at := at;
        s.learned_window := s.learned_window + CASE WHEN s.window_in_doubt THEN largest_step
            ELSE least(largest_step, careful_step * greatest(1, s.answers_since_throttle / patience) ^ 2) END;
    END IF;
    RETURN s;
END $$;

CREATE FUNCTION triage.window_is_stale(s triage.model_state, at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN s.learned_window IS NOT NULL AND at - greatest(s.last_throttled_at, s.window_bound_at) > triage.lesson_lasts();

-- Limits that answers have stopped stating are dropped: pods of an earlier baseUrl may have reported them.
CREATE FUNCTION triage.learn_from_headers(
    s triage.model_state, at timestamptz, requests integer, tokens bigint, answered boolean
) RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF num_nonnulls(requests, tokens) > 0 THEN
        s.advertised_requests := coalesce(requests, s.advertised_requests);
        s.advertised_tokens := coalesce(tokens, s.advertised_tokens);
        s.advertised_at := at;
    ELSIF answered AND at - s.advertised_at > triage.lesson_lasts() THEN
        s.advertised_requests := NULL;
        s.advertised_tokens := NULL;
        s.advertised_at := NULL;
    END IF;
    RETURN s;
END $$;

-- One throttled call lowers the window. Several in a row mean that nothing gets through: every pod pauses.
CREATE FUNCTION triage.learn_from_throttle(
    s triage.model_state, at timestamptz, start_number bigint, in_flight integer, retry_after float8
) RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- Seconds, doubled for each pause in a row, when the provider names no wait.
    shortest_pause constant float8 := 0.125;
    -- A limit on rate shows as calls in a row, and costs more each time it is met, so back further away from it.
    rate_cut constant float8 := 0.85;
    first_pause constant boolean := s.throttles_in_a_row = 0 AND at >= s.paused_until;
BEGIN
    s.window_in_doubt := s.learned_window IS NULL;
    IF abs(start_number - s.last_throttled_start) = 1 THEN
        s.throttles_in_a_row := s.throttles_in_a_row + (at >= s.paused_until)::integer;
        s.paused_until := greatest(s.paused_until, at + make_interval(secs => least(
            triage.longest_wait(), coalesce(retry_after, shortest_pause * 2 ^ least(s.throttles_in_a_row, 10)))));
        s.learned_window := greatest(1, coalesce(s.learned_window, in_flight) * CASE WHEN first_pause THEN rate_cut ELSE 1 END);
    ELSE
        s.throttles_in_a_row := 0;
        s.learned_window := greatest(1, least(s.learned_window - 1, in_flight));
    END IF;
    s.last_throttled_start := greatest(s.last_throttled_start, start_number);
    s.last_throttled_at := at;
    s.answers_since_throttle := 0;
    RETURN s;
END $$;

-- Learning a model's limits from the calls that it throttles, as functions from state to state. They read no table
-- and no clock. A limit on calls at once is kept as a window, and a limit on rate as a pace.

-- With no window known, this many calls may be under a second old at first.
CREATE FUNCTION triage.first_ramp() RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 4;

-- What is not borne out for this long is dropped: a quiet night says little about the morning's flood.
CREATE FUNCTION triage.lesson_lasts() RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '5 minutes';

CREATE FUNCTION triage.longest_wait() RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 60;

-- Each probe past a limit costs a throttled call, so one that was met again in the same place is probed less often.
-- This gives the call times for which a probe has been due, which are negative until it is.
CREATE FUNCTION triage.probing_for(s triage.model_state, holds integer, at timestamptz) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- In call times. The last is short enough that a raised quota is in use within thirty.
    rests constant float8[] := '{0, 12, 20}';
BEGIN
    RETURN triage.seconds(at - greatest(s.last_throttled_at, s.paused_until)) / greatest(s.mean_latency, 0.001)
        - rests[least(holds + 1, cardinality(rests))];
END $$;

CREATE FUNCTION triage.widen_window(s triage.model_state, at timestamptz) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- One more call for 25 answers, up to the first step past the limit.
    careful_step constant float8 := 0.04;
    -- Past that, the limit has plainly been raised.
    bold_step constant float8 := 0.5;
BEGIN
    RETURN s.learned_window + CASE
        WHEN s.accepted_load > s.window_limit AND s.learned_window >= s.window_limit + 1 THEN bold_step
        WHEN s.learned_window >= s.window_limit + 1 THEN careful_step / 4
        WHEN triage.probing_for(s, s.window_holds, at) < 0 THEN 0
        WHEN s.window_holds > 0 THEN 1
        ELSE greatest(careful_step, bold_step / s.learned_window) END;
END $$;

CREATE FUNCTION triage.quicken_pace(s triage.model_state, at timestamptz) RETURNS triage.model_state
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- The pace rises by this share in the first call time of a probe, and by twice as much in each after it.
    first_rise constant float8 := 0.03;
    probing constant float8 := triage.probing_for(s, s.rate_holds, at);
BEGIN
    IF probing >= 0 THEN
        -- Only the pace during the probe says where the limit is.
        IF s.learned_rate = s.rate_limit AND s.rate_holds > 0 THEN
            s.stretch_began := at;
            s.stretch_starts := 0;
        END IF;
        s.learned_rate := s.learned_rate * (1 + least(1, first_rise * 2 ^ least(probing, 10))
                                                / greatest(1, s.learned_rate * s.mean_latency));
    END IF;
    RETURN s;
END $$;

-- Probes upward, but only while a learned limit is what keeps work waiting.
CREATE FUNCTION triage.learn_from_answer(
    s triage.model_state, at timestamptz, started timestamptz, load integer, latency float8, tokens float8, output float8
) RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- The means follow about the last ten calls.
    weight constant float8 := 0.1;
    -- A limit that has been outgrown this many times over is gone.
    outgrown constant float8 := 4;
BEGIN
    s.mean_latency := coalesce(s.mean_latency + weight * (latency - s.mean_latency), latency);
    s.mean_tokens := coalesce(s.mean_tokens + weight * (tokens - s.mean_tokens), tokens);
    s.mean_output := coalesce(s.mean_output + weight * (output - s.mean_output), output);
    s.last_answered_at := at;
    IF started >= s.last_throttled_at THEN
        s.accepted_load := greatest(s.accepted_load, load);
    END IF;
    IF NOT triage.learned_limit_binds(s, at) THEN
        RETURN s;
    END IF;
    IF s.learned_window IS NULL THEN
        s.ramp := s.ramp + (load >= s.ramp / 2)::integer;
    ELSIF load >= s.learned_window / 2 THEN
        s.learned_window := triage.widen_window(s, at);
        IF s.learned_window > outgrown * (s.window_limit + 1) THEN
            s.ramp := s.learned_window;
            s.learned_window := NULL;
        END IF;
    END IF;
    IF s.learned_rate IS NOT NULL THEN
        s := triage.quicken_pace(s, at);
        s.learned_rate := CASE WHEN s.learned_rate <= outgrown * s.rate_limit THEN s.learned_rate END;
    END IF;
    RETURN s;
END $$;

-- A worker that a learned limit turns away asks again well within this time.
CREATE FUNCTION triage.learned_limit_binds(s triage.model_state, at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (s.window_bound_at > at - interval '2 seconds') IS TRUE;

CREATE FUNCTION triage.drop_stale_lessons(s triage.model_state, at timestamptz) RETURNS triage.model_state
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF at - greatest(s.last_throttled_at, s.window_bound_at) > triage.lesson_lasts() THEN
        s.learned_window := NULL;
        s.learned_rate := NULL;
        s.queue_window := NULL;
    END IF;
    RETURN s;
END $$;

-- Limits that answers have stopped stating are dropped: pods of an earlier baseUrl may have reported them.
CREATE FUNCTION triage.learn_from_headers(
    s triage.model_state, at timestamptz, requests integer, tokens bigint, output bigint, answered boolean
) RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF requests IS NOT NULL OR (answered AND at - s.advertised_requests_at > triage.lesson_lasts()) THEN
        s.advertised_requests := requests;
        s.advertised_requests_at := CASE WHEN requests IS NOT NULL THEN at END;
    END IF;
    IF tokens IS NOT NULL OR (answered AND at - s.advertised_at > triage.lesson_lasts()) THEN
        s.advertised_tokens := tokens;
        s.advertised_output := output;
        s.advertised_at := CASE WHEN tokens IS NOT NULL THEN at END;
    END IF;
    RETURN s;
END $$;

-- Nothing gets through, so every pod pauses. The pace becomes the rate that was accepted until then.
CREATE FUNCTION triage.learn_rate(s triage.model_state, at timestamptz, load integer, wait float8)
RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- Left for jitter on the way to the provider.
    share_used constant float8 := 0.98;
    same_place constant float8 := 0.05;
    -- A pause in which nothing is accepted must not bring the pace to nothing.
    slowest constant float8 := 1 / triage.longest_wait();
    resumes constant timestamptz := greatest(s.paused_until, at + make_interval(secs => least(triage.longest_wait(), wait)));
    accepted float8 := s.stretch_starts / greatest(0.001, triage.seconds(resumes - s.stretch_began));
BEGIN
    IF s.learned_rate IS NULL THEN
        accepted := load / coalesce(greatest(s.mean_latency, 0.001), 1);
    ELSIF s.stretch_starts <= 0 THEN
        accepted := s.learned_rate;
    ELSE
        accepted := share_used * greatest(s.learned_rate / 2, least(s.learned_rate, accepted));
    END IF;
    -- Met with no probe under way, the limit is a little lower than it seemed, or the provider throttles at random.
    s.rate_holds := CASE WHEN (abs(accepted / s.rate_limit - 1) < same_place) IS NOT TRUE OR s.learned_rate IS NULL THEN 0
                         WHEN s.learned_rate > s.rate_limit THEN least(s.rate_holds + 1, 3)
                         ELSE greatest(s.rate_holds - 1, 0) END;
    s.rate_limit := greatest(slowest, accepted);
    s.learned_rate := s.rate_limit;
    s.paused_until := resumes;
    s.stretch_began := resumes;
    s.stretch_starts := 0;
    RETURN s;
END $$;

-- `load` is the calls in flight as the throttled one began, and `in_flight` the others now.
CREATE FUNCTION triage.learn_from_throttle(
    s triage.model_state, at timestamptz, started timestamptz, start_number bigint, load integer, in_flight integer,
    retry_after float8
) RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- Seconds, doubled for each pause in a row, when the provider names no wait.
    shortest_pause constant float8 := 0.125;
    -- Our count of calls in flight can be ahead of the provider's by about this share.
    miscount constant float8 := 0.1;
    is_news constant boolean := (started < s.last_throttled_at) IS NOT TRUE;
    level constant integer := greatest(1, least(floor(s.learned_window) - 1, greatest(load - 1, in_flight)));
    -- Reports come in any order, so those of the calls in between may still be on their way.
    follows constant boolean := start_number - s.last_throttled_start = 1
        OR retry_after IS NOT NULL AND start_number - s.starts_when_throttled = 1;
BEGIN
    s.stretch_starts := s.stretch_starts - (started >= s.stretch_began IS TRUE)::integer;
    IF is_news THEN
        s.throttles_in_a_row := CASE WHEN follows THEN s.throttles_in_a_row + 1 ELSE 0 END;
    END IF;
    s.last_throttled_start := greatest(s.last_throttled_start, start_number);
    IF NOT is_news THEN
        RETURN s;
    END IF;

    -- Fewer calls at once did not help. Limits on rate usually name a wait, and without one it takes more to show.
    IF s.throttles_in_a_row >= 1 + (retry_after IS NULL)::integer THEN
        s := triage.learn_rate(s, at, load, coalesce(retry_after, shortest_pause * 2 ^ least(s.throttles_in_a_row - 1, 10)));
        s.accepted_load := 0;
        s.ramp := greatest(triage.first_ramp(), load);
        s.learned_window := CASE WHEN retry_after IS NULL THEN level END;
        s.window_limit := level;
        s.window_holds := 0;
    -- More calls at once than this were accepted, so it is the pace.
    ELSIF s.learned_rate IS NOT NULL AND load < coalesce(floor(s.learned_window), 'infinity'::float8)
        AND (load < s.accepted_load * (1 - miscount) OR retry_after IS NOT NULL AND load <= s.accepted_load)
    THEN
        s := triage.learn_rate(s, at, load, CASE WHEN s.learned_rate > s.rate_limit THEN coalesce(retry_after, 0) ELSE 0 END);
    ELSE
        s.window_holds := CASE WHEN level = s.window_limit AND s.learned_window IS NOT NULL THEN s.window_holds + 1 ELSE 0 END;
        s.window_limit := level;
        s.learned_window := level;
        s.accepted_load := least(s.accepted_load, level);
    END IF;
    s.last_throttled_at := at;
    s.starts_when_throttled := s.starts;
    RETURN s;
END $$;

-- A model's shared limits, as functions from state to state. They read no table and no clock.

CREATE FUNCTION triage.request_limit(s triage.model_state, m triage.models) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN least(m.requests_per_minute, s.advertised_requests);

CREATE FUNCTION triage.token_limit(s triage.model_state, m triage.models) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN least(m.tokens_per_minute, s.advertised_tokens);

-- The time that an amount takes at an even pace. Two percent is left for jitter on the way to the provider.
CREATE FUNCTION triage.even_share(amount float8, per_minute bigint) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '1 minute' * (amount / (0.98::float8 * per_minute));

CREATE FUNCTION triage.next_start(s triage.model_state) RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN greatest(s.next_request_at, s.next_tokens_at, s.next_spaced_at, s.paused_until);

CREATE FUNCTION triage.paced_by(s triage.model_state) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE triage.next_start(s)
    WHEN s.next_request_at THEN 'requests' WHEN s.next_tokens_at THEN 'tokens' ELSE 'provider' END;

CREATE FUNCTION triage.utc_day(at timestamptz) RETURNS date
LANGUAGE sql IMMUTABLE
RETURN (at AT TIME ZONE 'UTC')::date;

CREATE FUNCTION triage.tokens_on(s triage.model_state, at timestamptz) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN s.day >= triage.utc_day(at) THEN s.day_tokens ELSE 0 END;

CREATE FUNCTION triage.over_daily_cap(s triage.model_state, m triage.models, at timestamptz, tokens integer)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN m.tokens_per_day IS NOT NULL AND triage.tokens_on(s, at) + tokens > m.tokens_per_day;

-- What a queue below the highest priority may bring the day's spending to. Half the cap is kept for live work,
-- and let go evenly through the day so that none is left over.
CREATE FUNCTION triage.lower_priority_cap(cap bigint, at timestamptz) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN cap * (0.5 + 0.5 * date_part('epoch', (at AT TIME ZONE 'UTC')::time) / 86400);

-- An even pace alone would let one large call carry a minute past the limit. This holds the next start
-- until the call fits into every 60 seconds that it is part of, or has them to itself.
CREATE FUNCTION triage.make_room(s triage.model_state, m triage.models, tokens integer)
RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    room bigint := triage.token_limit(s, m) - tokens;
    second bigint := s.minute_ends;
    booked bigint;
BEGIN
    FOREACH booked IN ARRAY s.minute_tokens LOOP
        room := room - booked;
        IF room < 0 AND booked > 0 THEN
            s.next_tokens_at := greatest(s.next_tokens_at, to_timestamp(second + 61));
            EXIT;
        END IF;
        second := second - 1;
    END LOOP;
    RETURN s;
END $$;

-- Books a call that starts at the given time. Time left unused is not saved up, so there are no bursts.
CREATE FUNCTION triage.book_start(s triage.model_state, m triage.models, at timestamptz, tokens integer)
RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    second constant bigint := floor(date_part('epoch', at));
    passed integer;
    covered float8;
BEGIN
    s.starts := s.starts + 1;
    s.day_tokens := triage.tokens_on(s, at) + tokens;
    s.day := greatest(s.day, triage.utc_day(at));
    IF triage.request_limit(s, m) IS NOT NULL THEN
        s.next_request_at := at + triage.even_share(1, triage.request_limit(s, m));
    END IF;
    IF triage.token_limit(s, m) IS NOT NULL THEN
        covered := least(s.token_credit, tokens);
        s.token_credit := s.token_credit - covered;
        s.next_tokens_at := at + triage.even_share(tokens - covered, triage.token_limit(s, m));
        passed := least(61, greatest(0, second - s.minute_ends));
        s.minute_tokens := (array_fill(0::bigint, ARRAY[passed]) || s.minute_tokens)[1:61];
        s.minute_tokens[1] := coalesce(s.minute_tokens[1], 0) + tokens;
        s.minute_ends := greatest(s.minute_ends, second);
    END IF;
    -- The unknown limit may be on rate as well as on calls at once, so spread the window over a call's time.
    IF s.learned_window < coalesce(m.concurrency, 'infinity'::float8) THEN
        s.next_spaced_at := at + interval '0.8 seconds' * (coalesce(s.mean_latency, 1) / s.learned_window);
    END IF;
    RETURN s;
END $$;

-- Replaces a reservation by what the provider charged to the minute, and what was spent of the day.
CREATE FUNCTION triage.settle_tokens(
    s triage.model_state, m triage.models, started timestamptz, reserved integer, charged integer, spent integer
) RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    place constant bigint := s.minute_ends - floor(date_part('epoch', started)) + 1;
BEGIN
    IF triage.token_limit(s, m) IS NOT NULL THEN
        -- Capped, or refunds saved up through a quiet hour would come out as one burst.
        s.token_credit := least(s.token_credit + reserved - charged, 2.0 * reserved);
        IF place BETWEEN 1 AND cardinality(s.minute_tokens) THEN
            s.minute_tokens[place] := s.minute_tokens[place] - reserved + charged;
        END IF;
    END IF;
    IF s.day = triage.utc_day(started) THEN
        s.day_tokens := greatest(0, s.day_tokens - reserved + spent);
    END IF;
    RETURN s;
END $$;

-- Probes upward, but only while the learned limit is what holds work back.
CREATE FUNCTION triage.learn_from_answer(
    s triage.model_state, at timestamptz, latency float8, tokens float8, limit_binds boolean
) RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    s.mean_latency := coalesce(0.9 * s.mean_latency + 0.1 * latency, latency);
    s.mean_tokens := coalesce(0.9 * s.mean_tokens + 0.1 * tokens, tokens);
    s.last_answered_at := at;
    IF s.learned_window IS NULL THEN
        s.ramp := s.ramp + limit_binds::integer;
        RETURN s;
    END IF;
    s.answers_since_refusal := s.answers_since_refusal + 1;
    IF s.answers_since_refusal >= 1000 THEN
        s.ramp := greatest(8, s.learned_window);
        s.learned_window := NULL;
    ELSIF limit_binds THEN
        s.window_bound_at := at;
        -- One more call for 25 answers; faster once the limit has plainly been raised.
        s.learned_window := s.learned_window + CASE WHEN s.window_in_doubt THEN 0.5
            ELSE least(0.5, 0.04 * greatest(1, s.answers_since_refusal / 50.0::float8) ^ 2) END;
    END IF;
    RETURN s;
END $$;

-- A window from a quiet night says little about the morning's flood.
CREATE FUNCTION triage.window_is_stale(s triage.model_state, at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN s.learned_window IS NOT NULL AND at - greatest(s.last_refused_at, s.window_bound_at) > interval '5 minutes';

-- Limits that answers have stopped stating are dropped: pods of an earlier baseUrl may have reported them.
CREATE FUNCTION triage.learn_from_headers(
    s triage.model_state, at timestamptz, requests integer, tokens bigint, answered boolean
) RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF num_nonnulls(requests, tokens) > 0 THEN
        s.advertised_requests := coalesce(requests, s.advertised_requests);
        s.advertised_tokens := coalesce(tokens, s.advertised_tokens);
        s.advertised_at := at;
    ELSIF answered AND at - s.advertised_at > interval '5 minutes' THEN
        s.advertised_requests := NULL;
        s.advertised_tokens := NULL;
        s.advertised_at := NULL;
    END IF;
    RETURN s;
END $$;

-- One refusal lowers the window. Refusals in a row mean that nothing gets through: every pod pauses.
CREATE FUNCTION triage.learn_from_refusal(
    s triage.model_state, at timestamptz, start_number bigint, in_flight integer, retry_after float8
) RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    first_pause constant boolean := s.refusals_in_a_row = 0 AND at >= s.paused_until;
BEGIN
    s.window_in_doubt := s.learned_window IS NULL;
    IF abs(start_number - s.last_refused_start) = 1 THEN
        s.refusals_in_a_row := s.refusals_in_a_row + (at >= s.paused_until)::integer;
        s.paused_until := greatest(s.paused_until, at + interval '1 second'
            * least(60, coalesce(retry_after, 0.125 * 2 ^ least(s.refusals_in_a_row, 10))));
        -- A limit on rate shows this way, and costs more refusals each time it is met, so back further away from it.
        s.learned_window := greatest(1, coalesce(s.learned_window, in_flight) * CASE WHEN first_pause THEN 0.85 ELSE 1 END);
    ELSE
        s.refusals_in_a_row := 0;
        s.learned_window := greatest(1, least(s.learned_window - 1, in_flight));
    END IF;
    s.last_refused_start := greatest(s.last_refused_start, start_number);
    s.last_refused_at := at;
    s.answers_since_refusal := 0;
    RETURN s;
END $$;

-- Which of the queues that want the model goes next, and the most starts that it may take of the room.
-- Higher priority first and equals in turn, but a lower priority gets one start in ten.
CREATE FUNCTION triage.next_turn(
    wants jsonb, passed_over integer, room integer, OUT queue text, OUT share integer, OUT passes_lower boolean
) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    WITH wanting AS (
        SELECT key AS queue, (value ->> 'served')::bigint AS served,
               rank() OVER (ORDER BY (value ->> 'priority')::integer DESC) = 1 AS top
        FROM jsonb_each(wants)
    ), field AS (
        SELECT count(*) FILTER (WHERE top) AS equals, NOT bool_and(top) AS has_lower FROM wanting
    )
    SELECT w.queue,
           CASE WHEN NOT w.top THEN 1
                ELSE least(ceil(room::float8 / equals), CASE WHEN has_lower THEN 9 - passed_over END) END::integer,
           w.top AND has_lower
    FROM wanting w, field
    WHERE w.top <> (has_lower AND passed_over >= 9)
    ORDER BY w.served, w.queue
    LIMIT 1;
END;

-- Keeping to a model's limits on rate, as functions from state to state. They read no table and no clock.

-- The time that an amount takes at an even pace. A fiftieth of the limit is left for jitter on the way to the provider.
CREATE FUNCTION triage.even_share(amount float8, per_minute bigint) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '1 minute' * (amount / (0.98::float8 * per_minute));

CREATE FUNCTION triage.next_start(s triage.model_state) RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN greatest(s.next_request_at, s.next_tokens_at, s.next_spaced_at);

CREATE FUNCTION triage.paced_by(s triage.model_state) RETURNS triage.obstacle
LANGUAGE sql IMMUTABLE
RETURN CASE triage.next_start(s)
    WHEN s.next_request_at THEN 'requests'::triage.obstacle WHEN s.next_tokens_at THEN 'tokens' ELSE 'provider' END;

-- Calls are booked this far ahead, and the worker waits out the rest: pacing then does not depend on how fast it wakes.
-- Near a learned limit it is less, since what is booked still goes out after a call is throttled.
CREATE FUNCTION triage.lookahead(s triage.model_state) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN CASE triage.paced_by(s) WHEN 'provider' THEN interval '10 milliseconds' ELSE interval '50 milliseconds' END;

CREATE FUNCTION triage.tokens_on(s triage.model_state, at timestamptz) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN s.day >= triage.utc_day(at) THEN s.day_tokens ELSE 0 END;

CREATE FUNCTION triage.over_daily_cap(s triage.model_state, m triage.models, at timestamptz, tokens integer)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN m.tokens_per_day IS NOT NULL AND triage.tokens_on(s, at) + tokens > m.tokens_per_day;

-- What a queue below the highest priority may bring the day's spending to.
CREATE FUNCTION triage.lower_priority_cap(cap bigint, at timestamptz) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- Kept for live work at midnight, and let go evenly through the day so that none is left over.
    reserve constant float8 := 0.5;
    day_gone constant float8 := date_part('epoch', (at AT TIME ZONE 'UTC')::time) / 86400;
BEGIN
    RETURN cap * (1 - reserve * (1 - day_gone));
END $$;

-- The seconds that minute_tokens covers: a minute that starts within one second ends within the 61st.
CREATE FUNCTION triage.booked_seconds() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 61;

-- An even pace alone would let one large call carry a minute past the limit. This puts the next start off
-- until the call fits into every 60 seconds that it is part of, or has them to itself.
CREATE FUNCTION triage.make_room(s triage.model_state, m triage.models, tokens integer)
RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    room bigint := m.tokens_per_minute - tokens;
    second bigint := s.minute_ends;
    booked bigint;
BEGIN
    FOREACH booked IN ARRAY s.minute_tokens LOOP
        room := room - booked;
        IF room < 0 AND booked > 0 THEN
            s.next_tokens_at := greatest(s.next_tokens_at, to_timestamp(second + triage.booked_seconds()));
            EXIT;
        END IF;
        second := second - 1;
    END LOOP;
    RETURN s;
END $$;

-- Moves each pace on for a call that starts at the given time. Time left unused is not saved up, so there are no bursts.
CREATE FUNCTION triage.pace(s triage.model_state, m triage.models, t triage.terms, at timestamptz, tokens integer)
RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    second constant bigint := floor(date_part('epoch', at));
    passed integer;
    covered float8;
BEGIN
    s.next_request_at := coalesce(at + triage.even_share(1, m.requests_per_minute), s.next_request_at);
    s.next_spaced_at := coalesce(at + make_interval(secs => 1 / t.per_second), s.next_spaced_at);
    IF m.tokens_per_minute IS NOT NULL THEN
        covered := least(s.token_credit, tokens);
        s.token_credit := s.token_credit - covered;
        s.next_tokens_at := at + greatest(triage.even_share(tokens - covered, m.tokens_per_minute),
                                          triage.even_share(t.mean_output, t.advertised_output));
        passed := least(triage.booked_seconds(), greatest(0, second - s.minute_ends));
        s.minute_tokens := (array_fill(0::bigint, ARRAY[passed]) || s.minute_tokens)[1:triage.booked_seconds()];
        s.minute_tokens[1] := coalesce(s.minute_tokens[1], 0) + tokens;
        s.minute_ends := greatest(s.minute_ends, second);
    END IF;
    RETURN s;
END $$;

-- Replaces a reservation by what the provider charged to the minute.
CREATE FUNCTION triage.settle_minute(s triage.model_state, started timestamptz, reserved integer, charged integer)
RETURNS triage.model_state LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    -- Credit is capped at this many calls, or refunds saved up through a quiet hour would come out as one burst.
    calls_of_credit constant float8 := 2;
    place constant bigint := s.minute_ends - floor(date_part('epoch', started)) + 1;
BEGIN
    s.token_credit := least(s.token_credit + reserved - charged, calls_of_credit * reserved);
    IF place BETWEEN 1 AND cardinality(s.minute_tokens) THEN
        s.minute_tokens[place] := s.minute_tokens[place] - reserved + charged;
    END IF;
    RETURN s;
END $$;

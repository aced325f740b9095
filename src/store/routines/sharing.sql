-- Which of the queues that share a model goes next. A queue counts while it has a want: a note in the model's state
-- that one of its workers has a free slot and due work.

-- A worker renews its want well within this time, so that only a dead worker's lapses.
CREATE FUNCTION triage.want_lasts() RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN interval '1.5 seconds';

-- After this many starts in a row, a lower priority gets one. While tokens are scarce, a larger one counts as several.
CREATE FUNCTION triage.most_passed_over() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 9;

CREATE FUNCTION triage.want(q triage.queues, qs triage.queue_state, worker text, at timestamptz) RETURNS jsonb
LANGUAGE sql STABLE
RETURN jsonb_build_object(q.name, jsonb_build_object(
    'priority', q.priority, 'served', qs.last_start_number, 'tokens', qs.call_tokens, 'worker', worker,
    'until', at + triage.want_lasts()));

CREATE FUNCTION triage.live_wants(wants jsonb, at timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF wants = '{}' THEN
        RETURN wants;
    END IF;
    RETURN (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(wants)
            WHERE (value ->> 'until')::timestamptz > at);
END $$;

-- Which of the queues that want the model goes next, and the most starts that it may take of the room.
-- Higher priority first and equals in turn. If it is a lower one's turn, `passed_tokens` is what a higher one's call takes.
CREATE FUNCTION triage.next_turn(
    wants jsonb, passed_over float8, room integer,
    OUT queue text, OUT share integer, OUT passes_lower boolean, OUT passed_tokens float8
) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    WITH wanting AS (
        SELECT key AS queue, (value ->> 'served')::bigint AS served, (value ->> 'tokens')::float8 AS tokens,
               rank() OVER (ORDER BY (value ->> 'priority')::integer DESC) = 1 AS top
        FROM jsonb_each(wants)
    ), field AS (
        SELECT count(*) FILTER (WHERE top) AS equals, NOT bool_and(top) AS has_lower,
               avg(tokens) FILTER (WHERE top) AS top_tokens
        FROM wanting
    )
    SELECT w.queue,
           CASE WHEN NOT w.top THEN 1
                ELSE least(ceil(room::float8 / equals), CASE WHEN has_lower THEN ceil(triage.most_passed_over() - passed_over) END) END::integer,
           w.top AND has_lower, CASE WHEN NOT w.top THEN top_tokens END
    FROM wanting w, field
    WHERE w.top <> (has_lower AND passed_over >= triage.most_passed_over())
    ORDER BY w.served, w.queue
    LIMIT 1;
END;

-- The count of starts in a row after a claim. It goes below zero for a lower priority's large call.
CREATE FUNCTION triage.count_passed_over(
    ms triage.model_state, started integer, tokens integer, passes_lower boolean, passed_tokens float8
) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN passes_lower THEN ms.passed_over + started
    WHEN passed_tokens > 0 AND triage.paced_by(ms) = 'tokens'
        THEN triage.most_passed_over() * (1 - greatest(1, tokens / passed_tokens))
    ELSE least(0, ms.passed_over + started) END;

-- The wants after a claim. `could_start_more` is whether the queue has due work and room in its valve.
CREATE FUNCTION triage.update_wants(
    wants jsonb, q triage.queues, qs triage.queue_state, worker text, blocked triage.obstacle, could_start_more boolean,
    at timestamptz
) RETURNS jsonb LANGUAGE sql STABLE
RETURN CASE
    -- A queue that has spent its share of the day could not take its turn, and the others would wait for it.
    WHEN blocked = 'daily_tokens' THEN wants - q.name
    WHEN blocked <> 'valve' THEN wants || triage.want(q, qs, worker, at)
    WHEN NOT could_start_more OR wants -> q.name ->> 'worker' = worker THEN wants - q.name
    -- Another of its workers still waits.
    WHEN wants ? q.name THEN jsonb_set(wants, ARRAY[q.name, 'served'], to_jsonb(qs.last_start_number))
    ELSE wants
END;

CREATE FUNCTION triage.is_outranked(q triage.queues, model_name text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM triage.queues WHERE model_name = ANY (models) AND attended AND priority > q.priority);
END $$;

-- The model as a queue sees it: below the highest priority, the daily cap is lower. One on hold counts as absent.
CREATE FUNCTION triage.model_for(q triage.queues, model_name text, t triage.terms, at timestamptz) RETURNS triage.models
LANGUAGE plpgsql STABLE AS $$
DECLARE
    m triage.models;
BEGIN
    SELECT * INTO STRICT m FROM triage.models WHERE name = model_name;
    m.attended := m.attended AND m.held_until <= at AND t.is_unfit IS NOT TRUE;
    m.deferred := m.deferred AND t.defers IS NOT FALSE;
    m.requests_per_minute := least(m.requests_per_minute, t.advertised_requests);
    m.tokens_per_minute := least(m.tokens_per_minute, t.advertised_tokens);
    IF m.tokens_per_day IS NOT NULL AND triage.is_outranked(q, m.name) THEN
        m.tokens_per_day := triage.lower_priority_cap(m.tokens_per_day, at);
    END IF;
    RETURN m;
END $$;

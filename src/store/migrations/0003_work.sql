-- The work itself, in small tables apart from the record.

CREATE TABLE triage.waiting (
    incident_id bigint CONSTRAINT waiting_pkey PRIMARY KEY,
    queue text NOT NULL,
    tenant text NOT NULL,
    -- The order within a tenant: triage.rank() at first, -infinity for a retry.
    rank timestamptz NOT NULL,
    -- Null parks the incident of a held tenant. Infinity: see suspect_since.
    due_at timestamptz,
    -- Bytes of evidence, from which a claim reserves tokens.
    bytes integer NOT NULL,
    -- True while alerts may still join. Whoever adds one locks this row; claims skip locked rows.
    open boolean NOT NULL DEFAULT false,
    -- Failed attempts that were charged to the incident.
    attempts integer NOT NULL DEFAULT 0,
    -- When it failed in a way that may be an outage. It waits until the model is shown to work or not.
    suspect_since timestamptz,
    -- What the worker keeps between leases, such as the first of two answers.
    progress jsonb,
    -- How often the provider throttled it and served others in between, and when it last turned it away.
    rebuffs smallint NOT NULL DEFAULT 0,
    rebuffed_at timestamptz
) WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = off
);
CREATE INDEX waiting_by_turn ON triage.waiting (queue, tenant, rank, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX waiting_by_due ON triage.waiting (queue, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX waiting_parked ON triage.waiting (tenant) WHERE due_at IS NULL;

-- A row is a lease. Every write for an incident deletes its row first, which is the fence.
CREATE TABLE triage.running (
    lease bigint GENERATED ALWAYS AS IDENTITY CONSTRAINT running_pkey PRIMARY KEY,
    -- Null, with tenant, for a canary.
    incident_id bigint CONSTRAINT running_once UNIQUE,
    tenant text,
    queue text NOT NULL,
    model text NOT NULL,
    -- The pod's name, a slash, and an id of the process.
    worker text NOT NULL,
    batch_id bigint,
    -- Its place among the model's starts, which shows whether refusals came in a row.
    start_number bigint NOT NULL,
    started_at timestamptz NOT NULL,
    lease_until timestamptz NOT NULL,
    reserved_tokens integer NOT NULL,
    bytes integer NOT NULL,
    attempts integer NOT NULL,
    progress jsonb,
    rebuffs smallint NOT NULL DEFAULT 0,
    rebuffed_at timestamptz
) WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
    autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off
);
-- Counting from now onward passes over old row versions, however long a snapshot keeps them.
CREATE INDEX running_by_expiry ON triage.running (lease_until);

-- The two state tables have one row per name, changed only under that name's advisory lock.
-- Each change raises the version, which is indexed: reading the highest finds the live row first.

CREATE TABLE triage.model_state (
    model text NOT NULL,
    version bigint NOT NULL DEFAULT 0,
    starts bigint NOT NULL DEFAULT 0,
    -- By queue: a worker with a free slot and due work that asks, briefly, for the next capacity.
    wants jsonb NOT NULL DEFAULT '{}',
    -- Starts in a row that went past a waiting queue of lower priority.
    passed_over integer NOT NULL DEFAULT 0,
    -- The earliest next start by each kind of pacing.
    next_request_at timestamptz NOT NULL DEFAULT '-infinity',
    next_tokens_at timestamptz NOT NULL DEFAULT '-infinity',
    next_spaced_at timestamptz NOT NULL DEFAULT '-infinity',
    -- Tokens reserved and not charged; negative when calls cost more than was reserved.
    token_credit float8 NOT NULL DEFAULT 0,
    -- Tokens booked in each of 61 seconds, newest first, and the newest of those seconds since the epoch.
    minute_tokens bigint[] NOT NULL DEFAULT '{}',
    minute_ends bigint NOT NULL DEFAULT 0,
    day date NOT NULL DEFAULT '-infinity',
    day_tokens bigint NOT NULL DEFAULT 0,
    -- From the provider's headers.
    advertised_requests integer,
    advertised_tokens bigint,
    advertised_at timestamptz,
    -- Calls at once, as learned from refusals. Null while the provider has shown no limit.
    learned_window float8,
    -- True while the window rests on one refusal, which may have been a stray.
    window_in_doubt boolean NOT NULL DEFAULT false,
    window_bound_at timestamptz,
    -- With no learned window: how many calls may be under a second old.
    ramp float8 NOT NULL DEFAULT 8,
    answers_since_refusal integer NOT NULL DEFAULT 0,
    last_refused_start bigint NOT NULL DEFAULT -1,
    last_refused_incident bigint,
    refusals_in_a_row integer NOT NULL DEFAULT 0,
    last_refused_at timestamptz,
    last_answered_at timestamptz,
    paused_until timestamptz NOT NULL DEFAULT '-infinity',
    mean_latency float8,
    mean_tokens float8,
    CONSTRAINT model_state_pkey PRIMARY KEY (model, version)
) WITH (autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off);

CREATE TABLE triage.queue_state (
    queue text NOT NULL,
    version bigint NOT NULL DEFAULT 0,
    -- The tenant whose turn it was last.
    turn text NOT NULL DEFAULT '',
    last_start_number bigint NOT NULL DEFAULT 0,
    -- Which of the model's limits last turned a worker away, and when.
    held_back_by text,
    held_back_at timestamptz,
    failures_in_a_row integer NOT NULL DEFAULT 0,
    -- The same, but a canary's success does not end the run. With the last one's error.
    failures_since_answer integer NOT NULL DEFAULT 0,
    last_failure text,
    -- While set, only a canary starts, and not before then.
    probe_at timestamptz,
    stopped_at timestamptz,
    stop_reason text,
    -- When lost leases were last looked for.
    reaped_at timestamptz NOT NULL DEFAULT '-infinity',
    -- Leases that ran out are spared until then.
    spared_until timestamptz,
    -- Nothing that waited then was due before this. Claims look from here on, which passes over the
    -- old row versions that a long snapshot keeps; once a second one looks at everything.
    due_floor timestamptz NOT NULL DEFAULT '-infinity',
    -- Verdicts, fading with a time constant of one minute, since the current spell of work began.
    recent_verdicts float8 NOT NULL DEFAULT 0,
    recent_since timestamptz,
    recent_at timestamptz,
    verdicts_total bigint NOT NULL DEFAULT 0,
    throttled_total bigint NOT NULL DEFAULT 0,
    stops_total bigint NOT NULL DEFAULT 0,
    CONSTRAINT queue_state_pkey PRIMARY KEY (queue, version)
) WITH (autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off);

-- A day of samples, for charts. The newest also tells the command line how many pods there are.
CREATE TABLE triage.queue_history (
    queue text NOT NULL,
    at timestamptz NOT NULL,
    waiting bigint NOT NULL,
    in_flight integer NOT NULL,
    replicas integer NOT NULL,
    verdicts_total bigint NOT NULL,
    throttled_total bigint NOT NULL,
    CONSTRAINT queue_history_pkey PRIMARY KEY (queue, at)
);

-- Each step of severity is worth ten minutes of waiting, so severe goes first and nothing starves.
CREATE FUNCTION triage.rank(arrived timestamptz, severity smallint) RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE
RETURN arrived - severity * interval '10 minutes';

-- A hint to the queue's workers: 'work' has arrived, there is 'room', or 'settings' changed.
CREATE FUNCTION triage.wake(queue text, why text) RETURNS void
LANGUAGE sql
RETURN pg_notify('triage', why || ':' || queue);

-- Runs with its owner's rights, so that an application needs none on the tables.
CREATE FUNCTION triage.enqueue(queue text, tenant text, external_id text, payload jsonb)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    body text := payload::text;
    digest bytea := sha256(convert_to(jsonb_build_array(external_id, payload)::text, 'UTF8'));
    arrived timestamptz := clock_timestamp();
    level smallint := coalesce(array_position(ARRAY['info', 'low', 'medium', 'high', 'critical'],
        replace(lower(payload ->> 'severity'), 'informational', 'info')) - 1, 2);
    heading text := left(coalesce(payload ->> 'title', ''), 256);
    incident bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM triage.queues q WHERE q.name = queue) THEN
        RAISE EXCEPTION 'unknown queue "%"', queue
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Apply a TriageQueue of that name first.';
    ELSIF coalesce(octet_length(tenant), 0) NOT BETWEEN 1 AND 256 OR tenant ~ '[\u0001-\u001f\u007f-\u009f]|^ | $' THEN
        RAISE EXCEPTION 'tenant must be 1 to 256 bytes, without control characters or a space at either end'
            USING ERRCODE = 'invalid_parameter_value';
    ELSIF coalesce(octet_length(external_id), 0) NOT BETWEEN 1 AND 1024 THEN
        RAISE EXCEPTION 'external_id must be 1 to 1024 bytes' USING ERRCODE = 'invalid_parameter_value';
    ELSIF payload IS NULL THEN
        RAISE EXCEPTION 'payload must not be null' USING ERRCODE = 'invalid_parameter_value';
    END IF;

    INSERT INTO triage.alerts AS a
        (incident_id, tenant, fingerprint, external_id, format, event_time, severity, rule, title, payload)
    VALUES (nextval('triage.incident_ids'), tenant, digest, external_id, 'incident', arrived, level,
            left(coalesce(payload ->> 'rule', ''), 256), heading, body)
    ON CONFLICT ON CONSTRAINT alerts_once DO NOTHING
    RETURNING a.incident_id INTO incident;
    IF NOT FOUND THEN
        RETURN (SELECT a.incident_id FROM triage.alerts a WHERE a.tenant = tenant AND a.fingerprint = digest);
    END IF;

    INSERT INTO triage.incidents (id, tenant, queue, external_id, title, severity, first_event_at, follows)
    VALUES (incident, tenant, queue, external_id, heading, level, arrived, (
        SELECT max(i.id) FROM triage.incidents i
        WHERE i.tenant = tenant AND i.external_id = external_id AND i.group_key IS NULL));
    INSERT INTO triage.waiting (incident_id, queue, tenant, rank, due_at, bytes)
    VALUES (incident, queue, tenant, triage.rank(arrived, level),
            CASE WHEN NOT EXISTS (SELECT FROM triage.tenants t WHERE t.name = tenant AND t.held) THEN arrived END,
            octet_length(body));
    PERFORM triage.wake(queue, 'work');
    RETURN incident;
END $$;
REVOKE EXECUTE ON FUNCTION triage.enqueue FROM PUBLIC;

-- Sends decided incidents round again, and returns how many. One that waits or runs is left alone.
-- So is an oversized alert's: only a part was kept, and a model must not clear it on that.
CREATE FUNCTION triage.triage_again(ids bigint[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    queues text[];
    sent bigint;
BEGIN
    -- Two callers take turns, so the second sees the first one's rows, claimed since or not.
    PERFORM FROM triage.incidents WHERE id = ANY (ids) ORDER BY id FOR NO KEY UPDATE;
    WITH added AS (
        INSERT INTO triage.waiting (incident_id, queue, tenant, rank, due_at, bytes)
        SELECT i.id, i.queue, i.tenant, triage.rank(clock_timestamp(), i.severity),
               CASE WHEN NOT EXISTS (SELECT FROM triage.tenants t WHERE t.name = i.tenant AND t.held)
                    THEN clock_timestamp() END,
               (SELECT least(coalesce(sum(octet_length(a.payload)), 0), 1e9)
                FROM triage.alerts a WHERE a.incident_id = i.id)
        FROM triage.incidents i
        WHERE i.id = ANY (ids)
          AND NOT EXISTS (SELECT FROM triage.waiting w WHERE w.incident_id = i.id)
          AND NOT EXISTS (SELECT FROM triage.running r WHERE r.incident_id = i.id)
          AND NOT EXISTS (SELECT FROM triage.verdict_log v WHERE v.incident_id = i.id AND v.reason = 'oversized')
        RETURNING queue
    )
    SELECT array_agg(DISTINCT queue), count(*) INTO queues, sent FROM added;
    PERFORM triage.wake(queue, 'work') FROM unnest(queues) queue;
    RETURN sent;
END $$;

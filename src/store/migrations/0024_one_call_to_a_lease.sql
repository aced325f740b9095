-- Which routines are installed. It has one row.
CREATE TABLE triage.installed (
    release text CONSTRAINT installed_pkey PRIMARY KEY,
    -- A hash of their source.
    digest text NOT NULL,
    -- What the next install drops, as {"function": [...], ...}. The schema may hold other people's objects too.
    objects jsonb NOT NULL
);

CREATE TYPE triage.wait_state AS ENUM (
    -- May start.
    'due',
    -- Becomes due at due_at. Claims never look at these, however many there are.
    'scheduled',
    -- Failed on `model` at due_at, in a way that may be an outage. Waits until that model is shown to work or not.
    'suspect',
    -- Refused by one model, and due on `model` only.
    'passed_on',
    -- Its tenant's budget is spent.
    'over_budget',
    -- Its tenant is on hold.
    'parked'
);

DROP INDEX triage.waiting_by_turn, triage.waiting_by_due, triage.waiting_parked;
ALTER TABLE triage.waiting
    ADD COLUMN state triage.wait_state NOT NULL DEFAULT 'due',
    ADD COLUMN model text,
    -- The models that refused its next call.
    ADD COLUMN refused_by text[],
    -- What to record if no further call succeeds: a triage.conclusion.
    ADD COLUMN conclusion jsonb;
UPDATE triage.waiting
SET state = CASE WHEN due_at IS NULL THEN 'parked' WHEN due_at > now() THEN 'scheduled' ELSE 'due' END::triage.wait_state,
    due_at = coalesce(nullif(due_at, 'infinity'), now()),
    -- A first answer of 0.1.0 may rest on reduced evidence, so it is asked for again.
    progress = NULL
WHERE due_at IS NULL OR due_at > now() OR progress IS NOT NULL;
ALTER TABLE triage.waiting ALTER state DROP DEFAULT, ALTER due_at SET NOT NULL, DROP suspect_since;
-- How often the provider throttled it and served others in between, and when it last turned it away.
ALTER TABLE triage.waiting RENAME rebuffs TO throttles;
ALTER TABLE triage.waiting RENAME rebuffed_at TO turned_away_at;
CREATE INDEX waiting_by_turn ON triage.waiting (queue, state, tenant, rank, due_at);
CREATE INDEX waiting_by_due ON triage.waiting (queue, state, due_at);
CREATE INDEX waiting_parked ON triage.waiting (tenant) WHERE state = 'parked';

ALTER TABLE triage.running
    ADD COLUMN refused_by text[],
    ADD COLUMN conclusion jsonb,
    -- An upgrade may have cut its worker off, so running out costs the incident nothing.
    ADD COLUMN predates_upgrade boolean NOT NULL DEFAULT false;
ALTER TABLE triage.running RENAME rebuffs TO throttles;
ALTER TABLE triage.running RENAME rebuffed_at TO turned_away_at;
UPDATE triage.running SET progress = NULL;

-- A lease is one call now, and holds the prompt and reply that 0.1.0 kept with the verdict.
ALTER TABLE triage.attempts RENAME TO calls;
ALTER INDEX triage.attempts_by_incident RENAME TO calls_by_incident;
ALTER INDEX triage.attempts_by_time RENAME TO calls_by_time;
ALTER TABLE triage.calls
    -- What the call asked for, in words.
    ADD COLUMN purpose text,
    ADD COLUMN instructions_hash bytea,
    ADD COLUMN prompt text,
    ADD COLUMN reply text,
    -- It has no key, and without this a publication would forbid deleting from it.
    REPLICA IDENTITY FULL;
-- The call that the verdict rests on.
ALTER TABLE triage.verdict_log ADD COLUMN lease bigint;

-- Setting it gives a commit something to write to disk. No publication includes a sequence's changes.
DROP TABLE triage.flush;
CREATE SEQUENCE triage.flush;

-- What keeps a queue from starting a call.
CREATE TYPE triage.obstacle AS ENUM (
    'valve', 'concurrency', 'requests', 'tokens', 'daily_tokens', 'provider', 'priority'
);

-- How a queue's calls to one of its models fare. There is a row only while some fail.
CREATE TABLE triage.health (
    queue text NOT NULL,
    model text NOT NULL,
    failures_in_a_row integer NOT NULL,
    -- The same, but a canary's success does not end the run.
    failures_since_answer integer NOT NULL,
    last_failure text,
    -- While set, the queue sends the model only a canary, and not before then.
    probe_at timestamptz,
    -- Set while the model is out for this queue alone.
    stop_reason text,
    CONSTRAINT health_pkey PRIMARY KEY (queue, model)
);

ALTER TABLE triage.model_state
    -- Set while the model is out for every queue, with when the next canary may start.
    ADD COLUMN stop_reason text,
    ADD COLUMN probe_at timestamptz,
    -- When it last came back.
    ADD COLUMN recovered_at timestamptz NOT NULL DEFAULT '-infinity';
ALTER TABLE triage.model_state RENAME answers_since_refusal TO answers_since_throttle;
ALTER TABLE triage.model_state RENAME last_refused_start TO last_throttled_start;
ALTER TABLE triage.model_state RENAME last_refused_incident TO last_throttled_incident;
ALTER TABLE triage.model_state RENAME refusals_in_a_row TO throttles_in_a_row;
ALTER TABLE triage.model_state RENAME last_refused_at TO last_throttled_at;

-- The reason that 0.1.0 kept can quote a reply, so it is not carried over.
INSERT INTO triage.health (queue, model, failures_in_a_row, failures_since_answer, probe_at, stop_reason)
SELECT q.name, q.model, 0, 0, now(), 'it was failing before the upgrade'
FROM triage.queues q JOIN triage.queue_state s ON s.queue = q.name WHERE s.stopped_at IS NOT NULL;
ALTER TABLE triage.queue_state
    DROP failures_in_a_row, DROP failures_since_answer, DROP last_failure, DROP probe_at, DROP stop_reason,
    DROP held_back_by, DROP held_back_at,
    -- What last turned a worker away, and when.
    ADD COLUMN limited_by triage.obstacle,
    ADD COLUMN limited_at timestamptz,
    -- The settings that the last exchange saw.
    ADD COLUMN settings_version bigint NOT NULL DEFAULT 0;

-- Why a queue's workers cannot report or claim, as the last of them to fail wrote it.
CREATE TABLE triage.worker_faults (
    queue text CONSTRAINT worker_faults_pkey PRIMARY KEY,
    cause text NOT NULL,
    at timestamptz NOT NULL
);

-- A run of `triage eval`. Its cases wait in a queue of their own, under ids that no incident has.
CREATE TABLE triage.evaluations (
    queue text CONSTRAINT evaluations_pkey PRIMARY KEY,
    cases bigint[] NOT NULL
);

-- The runs of feed positions that this database has given out.
CREATE TABLE triage.feed_spans (
    first_position bigint CONSTRAINT feed_spans_pkey PRIMARY KEY,
    last_position bigint NOT NULL,
    -- As triage.incarnation() gave it.
    incarnation text NOT NULL
);
INSERT INTO triage.feed_spans SELECT 0, last_value * is_called::integer, '' FROM triage.feed_positions;

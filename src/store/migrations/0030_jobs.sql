CREATE TYPE triage.job_state AS ENUM (
    -- It is given its lines. The provider does not know of it.
    'filling',
    -- It may or may not have reached the provider.
    'creating',
    'open',
    -- Only its files at the provider are left to delete.
    'collected'
);

-- Calls that a provider answers together, within hours. Its lines are rows of triage.running.
CREATE TABLE triage.jobs (
    id bigint GENERATED ALWAYS AS IDENTITY CONSTRAINT jobs_pkey PRIMARY KEY,
    -- Marks the job and its lines at the provider, where other installs may have jobs too.
    key text NOT NULL DEFAULT replace(gen_random_uuid()::text, '-', ''),
    queue text NOT NULL,
    model text NOT NULL,
    state triage.job_state NOT NULL DEFAULT 'filling',
    opened_at timestamptz NOT NULL,
    deadline timestamptz NOT NULL,
    poll interval NOT NULL,
    -- Each worker that takes the job raises the turn, and has it to itself until look_at.
    turn integer NOT NULL DEFAULT 0,
    look_at timestamptz NOT NULL,
    -- Looks since its deadline. Time with no worker must not count as waiting for it to end.
    late_looks integer NOT NULL DEFAULT 0,
    lines integer NOT NULL DEFAULT 0,
    done integer NOT NULL DEFAULT 0,
    -- Input, as estimated.
    tokens bigint NOT NULL DEFAULT 0,
    provider_id text,
    files text[] NOT NULL DEFAULT '{}',
    -- What its prompts have in common, as JSON.
    shared bytea,
    error text
);

-- What each tenant's lines may spend, so that a claim need not add them up.
CREATE TABLE triage.job_spending (
    tenant text NOT NULL,
    job_id bigint NOT NULL,
    tokens bigint NOT NULL,
    CONSTRAINT job_spending_pkey PRIMARY KEY (tenant, job_id)
);

-- A line has no lease_until. It ends with its job, and claims of ordinary calls never read it.
ALTER TABLE triage.running ALTER lease_until DROP NOT NULL, ADD COLUMN job_id bigint, ADD COLUMN call bytea;
CREATE INDEX running_lines ON triage.running (queue, job_id, lease) WHERE job_id IS NOT NULL;

ALTER TABLE triage.models ADD COLUMN deferred boolean NOT NULL DEFAULT false;
ALTER TABLE triage.model_state
    ADD COLUMN next_job_at timestamptz NOT NULL DEFAULT '-infinity',
    ADD COLUMN failed_jobs integer NOT NULL DEFAULT 0,
    -- The limit on enqueued tokens as learned from a refusal, and until when that is believed.
    ADD COLUMN learned_enqueued bigint,
    ADD COLUMN learned_enqueued_until timestamptz;

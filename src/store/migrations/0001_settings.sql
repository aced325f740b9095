-- What the manifests say. The operator, or `triage run`, writes these rows and workers obey them.

-- Orders every change of settings, so that a write can be made conditional on the last one read.
CREATE SEQUENCE triage.settings_version;

CREATE TABLE triage.models (
    name text CONSTRAINT models_pkey PRIMARY KEY,
    owner text NOT NULL,
    version bigint NOT NULL DEFAULT nextval('triage.settings_version'),
    -- False once the TriageModel is deleted.
    attended boolean NOT NULL DEFAULT true,
    spec jsonb NOT NULL,
    -- The parts of the spec that a claim reads.
    concurrency integer,
    requests_per_minute integer,
    tokens_per_minute bigint,
    tokens_per_day bigint,
    max_input_tokens integer NOT NULL,
    max_output_tokens integer NOT NULL
);

CREATE TABLE triage.queues (
    name text CONSTRAINT queues_pkey PRIMARY KEY,
    owner text NOT NULL,
    version bigint NOT NULL DEFAULT nextval('triage.settings_version'),
    -- False once the TriageQueue is deleted. Its incidents stay.
    attended boolean NOT NULL DEFAULT true,
    spec jsonb NOT NULL,
    hold jsonb,
    -- The parts of the spec and hold that a claim reads.
    model text NOT NULL,
    priority integer NOT NULL,
    concurrency integer NOT NULL,
    paused_until timestamptz NOT NULL,
    batch_size integer NOT NULL,
    batch_mode text NOT NULL,
    item_timeout interval NOT NULL,
    max_attempts integer NOT NULL,
    backoff interval NOT NULL,
    max_backoff interval NOT NULL,
    consecutive_failures integer NOT NULL,
    probe_after interval NOT NULL
);

-- Only tenants that are held or have a note need a row.
CREATE TABLE triage.tenants (
    name text CONSTRAINT tenants_pkey PRIMARY KEY,
    held boolean NOT NULL DEFAULT false,
    note text
);

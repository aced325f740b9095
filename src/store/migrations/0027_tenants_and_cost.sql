ALTER TABLE triage.tenants
    -- The TriageTenant that declares it, whoever mirrors that, and its spec. All are null for an undeclared tenant.
    ADD COLUMN resource text,
    ADD COLUMN owner text,
    ADD COLUMN spec jsonb,
    ADD COLUMN version bigint NOT NULL DEFAULT nextval('triage.settings_version'),
    ADD COLUMN last_alert_at timestamptz;

-- The budgets of the tenants that have one, and what their ended calls have spent.
CREATE TABLE triage.budgets (
    tenant text CONSTRAINT budgets_pkey PRIMARY KEY,
    tokens_per_day bigint,
    tokens_per_month bigint,
    exempt_from smallint NOT NULL,
    day date NOT NULL,
    day_tokens bigint NOT NULL,
    month_tokens bigint NOT NULL,
    -- Set while incidents wait for the budget.
    resumes_at timestamptz
) WITH (fillfactor = 50);

CREATE TABLE triage.tenant_tokens (
    sha256 bytea NOT NULL,
    tenant text NOT NULL,
    token jsonb NOT NULL,
    CONSTRAINT tenant_tokens_pkey PRIMARY KEY (sha256, tenant)
);
CREATE INDEX tenant_tokens_by_tenant ON triage.tenant_tokens (tenant);

-- People who have signed on. Their rights follow from their groups at each request.
CREATE TABLE triage.sessions (
    sha256 bytea CONSTRAINT sessions_pkey PRIMARY KEY,
    name text NOT NULL,
    groups text[] NOT NULL,
    expires_at timestamptz NOT NULL
);

-- For a million tokens.
ALTER TABLE triage.models ADD COLUMN input_price numeric, ADD COLUMN cached_price numeric, ADD COLUMN output_price numeric;

-- Cached tokens are among the input tokens. The cost is null if the model had no price.
ALTER TABLE triage.calls ADD COLUMN cached_tokens integer NOT NULL DEFAULT 0, ADD COLUMN cost numeric;
ALTER TABLE triage.usage_archive
    ADD COLUMN cached_tokens bigint NOT NULL DEFAULT 0,
    ADD COLUMN cost numeric NOT NULL DEFAULT 0,
    ADD COLUMN priced_tokens bigint NOT NULL DEFAULT 0;

-- What reports need of each incident that retention has removed, with its first triage's verdict.
CREATE TABLE triage.incident_archive (
    tenant text NOT NULL,
    severity smallint NOT NULL,
    opened_at timestamptz NOT NULL,
    decided_at timestamptz,
    verdict text
);
ALTER TABLE triage.incident_archive REPLICA IDENTITY FULL;
CREATE INDEX incident_archive_by_time ON triage.incident_archive USING brin (opened_at, decided_at);

-- One that is set aside is due at infinity.
ALTER TABLE triage.outbox ADD COLUMN refusal text;

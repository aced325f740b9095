-- Grouping alerts into incidents, and the records that could not be read.

-- The distinct rules of a grouped incident, which tell a follow-up whether it brings news.
ALTER TABLE triage.incidents ADD COLUMN rules text[];
CREATE INDEX incidents_by_group ON triage.incidents (tenant, group_key, queue, first_event_at)
    WHERE group_key IS NOT NULL;

CREATE TABLE triage.rejected (
    id bigint GENERATED ALWAYS AS IDENTITY CONSTRAINT rejected_pkey PRIMARY KEY,
    -- Empty when the record should have named its tenant.
    tenant text NOT NULL,
    fingerprint bytea NOT NULL,
    source text NOT NULL,
    line bigint NOT NULL,
    reason text NOT NULL,
    text text NOT NULL,
    rejected_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    CONSTRAINT rejected_once UNIQUE (tenant, fingerprint)
);

-- Whoever adds a tenant's alerts, or holds, connects, moves or erases it, takes turns here. Workers
-- and triage.enqueue never do. Tenants share 1,024 locks, taken in order, so the number is bounded.
CREATE FUNCTION triage.lock_tenants(names text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A frozen sender must not keep its tenants' other senders out.
    SET LOCAL idle_in_transaction_session_timeout = '60s';
    -- What follows are lookups by key, whatever the statistics say while a table grows.
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off;
    PERFORM pg_advisory_xact_lock(hashtext('triage.intake'), lock)
    FROM (SELECT DISTINCT hashtext(name) & 1023 AS lock FROM unnest(names) name ORDER BY 1) locks;
END $$;

-- The tenants that have parked incidents, at one index lookup each.
CREATE FUNCTION triage.parked_tenants() RETURNS SETOF text LANGUAGE sql STABLE
SET enable_seqscan = off SET jit = off
BEGIN ATOMIC
    WITH RECURSIVE parked (tenant) AS (
        SELECT min(tenant) FROM triage.waiting WHERE due_at IS NULL
        UNION ALL
        SELECT (SELECT min(w.tenant) FROM triage.waiting w WHERE w.due_at IS NULL AND w.tenant > p.tenant)
        FROM parked p WHERE p.tenant IS NOT NULL
    )
    SELECT tenant FROM parked WHERE tenant IS NOT NULL;
END;

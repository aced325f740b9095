-- Webhook deliveries. Each receiver reads the feed at its own pace, into rows of its own.

CREATE TABLE triage.receivers (
    name text CONSTRAINT receivers_pkey PRIMARY KEY,
    -- The feed up to here has been copied to the outbox.
    position bigint NOT NULL,
    -- When a gateway last had it in its configuration.
    seen_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

-- A row stays until its receiver has answered 2xx.
CREATE TABLE triage.outbox (
    receiver text NOT NULL
        CONSTRAINT outbox_receiver_known REFERENCES triage.receivers ON DELETE CASCADE,
    incident_id bigint NOT NULL,
    position bigint NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    -- Also the lease: taking a row moves this past the time that a delivery can take.
    due_at timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT outbox_pkey PRIMARY KEY (receiver, incident_id, position)
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = off);
CREATE INDEX outbox_by_due ON triage.outbox (receiver, due_at, position);

-- Copies the next part of the feed to a receiver's outbox, and returns how many entries it read.
-- A null filter lets everything through.
CREATE FUNCTION triage.fill_outbox(receiver text, verdicts text[], tenants text[], most integer)
RETURNS integer LANGUAGE plpgsql SET jit = off SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    copied bigint;
    reached bigint;
    entries integer;
BEGIN
    SELECT r.position INTO copied FROM triage.receivers r
    WHERE r.name = receiver AND r.position < (SELECT max(f.position) FROM triage.feed f)
    FOR NO KEY UPDATE SKIP LOCKED;

    WITH part AS (
        SELECT * FROM triage.feed f WHERE f.position > copied ORDER BY f.position LIMIT most
    ), added AS (
        INSERT INTO triage.outbox (receiver, incident_id, position)
        SELECT receiver, p.incident_id, p.position
        FROM part p
        WHERE (tenants IS NULL OR p.tenant = ANY (tenants))
          -- Whoever was told of a verdict is also told of the one that replaces it.
          AND (verdicts IS NULL OR (
              SELECT bool_or(f.verdict = ANY (verdicts)) FROM triage.feed f
              WHERE f.incident_id = p.incident_id AND f.position <= p.position))
    )
    SELECT max(p.position), count(*) INTO reached, entries FROM part p;

    UPDATE triage.receivers r SET position = reached WHERE r.name = receiver AND entries > 0;
    RETURN entries;
END $$;

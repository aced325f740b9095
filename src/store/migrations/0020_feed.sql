-- Verdict ids do not commit in order, so a verdict gets its place in the feed after it commits.
-- All that a worker pays for this is one small row.

CREATE TABLE triage.unpublished (
    verdict_id bigint CONSTRAINT unpublished_pkey PRIMARY KEY
) WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = off
);

CREATE FUNCTION triage.note_unpublished() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO triage.unpublished SELECT id FROM added;
    RETURN NULL;
END $$;

CREATE TRIGGER note_unpublished AFTER INSERT ON triage.verdict_log
REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION triage.note_unpublished();

INSERT INTO triage.unpublished SELECT id FROM triage.verdict_log;

-- It repeats what incidents are filtered by, so that those indexes stay off the workers' path.
CREATE TABLE triage.feed (
    position bigint GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME triage.feed_positions) CONSTRAINT feed_pkey PRIMARY KEY,
    verdict_id bigint NOT NULL,
    incident_id bigint NOT NULL,
    tenant text NOT NULL,
    queue text NOT NULL,
    severity smallint NOT NULL,
    verdict text NOT NULL,
    -- When the incident was opened.
    created_at timestamptz NOT NULL,
    -- True of an incident's last entry only.
    standing boolean NOT NULL DEFAULT true
);
CREATE INDEX feed_by_tenant ON triage.feed (tenant, position);
CREATE INDEX feed_by_incident ON triage.feed (incident_id, position);

-- Held to commit, so that positions become visible in order.
CREATE FUNCTION triage.lock_feed() RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(hashtextextended('triage.feed', 0));

-- Moves committed verdicts to the feed, and returns how many it looked at.
-- Each step is a lookup by key, so the plan holds whatever the statistics say.
CREATE FUNCTION triage.publish(most integer) RETURNS integer LANGUAGE plpgsql
SET jit = off SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    taken bigint[];
    decided bigint[];
BEGIN
    PERFORM triage.lock_feed();
    taken := ARRAY(SELECT verdict_id FROM triage.unpublished ORDER BY verdict_id LIMIT most);
    IF cardinality(taken) = 0 THEN
        RETURN 0;
    END IF;

    WITH added AS (
        INSERT INTO triage.feed (verdict_id, incident_id, tenant, queue, severity, verdict, created_at)
        SELECT v.id, i.id, i.tenant, i.queue, i.severity, v.verdict, i.created_at
        FROM triage.verdict_log v
        JOIN triage.incidents i ON i.id = v.incident_id
        WHERE v.id = ANY (taken)
          -- Nothing may follow a verdict that outranks it: readers keep the last one that they see.
          AND NOT EXISTS (
              SELECT FROM triage.verdict_log other
              WHERE other.incident_id = v.incident_id
                AND (other.source = 'analyst', other.id) > (v.source = 'analyst', v.id)
                AND (other.id < v.id
                     OR NOT EXISTS (SELECT FROM triage.unpublished u WHERE u.verdict_id = other.id)))
        ORDER BY v.id
        RETURNING incident_id
    )
    SELECT array_agg(incident_id) INTO decided FROM added;

    UPDATE triage.feed f SET standing = false
    WHERE f.incident_id = ANY (decided) AND f.standing
      AND f.position < (SELECT max(l.position) FROM triage.feed l WHERE l.incident_id = f.incident_id);
    DELETE FROM triage.unpublished WHERE verdict_id = ANY (taken);
    RETURN cardinality(taken);
END $$;

-- Webhook deliveries.

-- Copies the next part of the feed to a receiver's outbox, and returns how many entries it read.
-- A null filter lets everything through.
CREATE FUNCTION triage.fill_outbox(receiver text, verdicts text[], tenants text[], severities smallint[], most integer)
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
        WHERE (tenants IS NULL OR p.tenant = ANY (tenants)) AND (severities IS NULL OR p.severity = ANY (severities))
          -- Whoever was told of a verdict is also told of the one that replaces it.
          AND (verdicts IS NULL OR (
              SELECT bool_or(f.verdict = ANY (verdicts)) FROM triage.feed f
              WHERE f.incident_id = p.incident_id AND f.position <= p.position))
    )
    SELECT max(p.position), count(*) INTO reached, entries FROM part p;

    UPDATE triage.receivers r SET position = reached WHERE r.name = receiver AND entries > 0;
    RETURN entries;
END $$;

-- Removing everything about a tenant.

-- Returns how many incidents it had, or null if one may still be worked on. The caller has put the tenant on hold
-- and has its lock. triage.enqueue takes no lock, so an incident can commit meanwhile: that one is left whole.
CREATE FUNCTION triage.erase_tenant(erased text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[];
BEGIN
    -- Taking a live lease away would free its slot while the call goes on, and overfill the valve.
    DELETE FROM triage.running WHERE tenant = erased AND lease_until < clock_timestamp();
    -- The lock waits for a review or a second triage, and keeps further ones out.
    ids := ARRAY(SELECT id FROM triage.incidents WHERE tenant = erased ORDER BY id FOR UPDATE);
    PERFORM FROM triage.running WHERE tenant = erased AND job_id IS NOT NULL ORDER BY lease FOR UPDATE;
    IF EXISTS (SELECT FROM triage.running WHERE tenant = erased AND job_id IS NULL)
        OR EXISTS (SELECT FROM triage.waiting WHERE tenant = erased AND state <> 'parked')
    THEN
        RETURN NULL;
    END IF;

    -- A job is not waited for. With its line gone, a result is never stored.
    DELETE FROM triage.running WHERE tenant = erased;
    DELETE FROM triage.job_spending WHERE tenant = erased;
    -- First, since that waits for whoever is storing their entities.
    DELETE FROM triage.unindexed WHERE incident_id = ANY (ids);
    DELETE FROM triage.entities WHERE incident_id = ANY (ids);
    DELETE FROM triage.incidents WHERE id = ANY (ids);
    DELETE FROM triage.words WHERE incident_id = ANY (ids);
    DELETE FROM triage.waiting t WHERE tenant = erased AND NOT EXISTS (SELECT FROM triage.incidents WHERE id = t.incident_id);
    DELETE FROM triage.alerts t WHERE tenant = erased AND NOT EXISTS (SELECT FROM triage.incidents WHERE id = t.incident_id);
    DELETE FROM triage.calls t WHERE tenant = erased AND NOT EXISTS (SELECT FROM triage.incidents WHERE id = t.incident_id);
    DELETE FROM triage.verdict_log t WHERE tenant = erased AND NOT EXISTS (SELECT FROM triage.incidents WHERE id = t.incident_id);

    PERFORM triage.lock_feed();
    PERFORM FROM triage.receivers ORDER BY name FOR NO KEY UPDATE;
    WITH gone AS (
        DELETE FROM triage.feed t WHERE tenant = erased AND NOT EXISTS (SELECT FROM triage.incidents WHERE id = t.incident_id)
        RETURNING position)
    DELETE FROM triage.outbox o USING gone WHERE o.position = gone.position;

    DELETE FROM triage.usage_archive WHERE tenant = erased;
    DELETE FROM triage.incident_archive WHERE tenant = erased;
    DELETE FROM triage.rejected WHERE tenant = erased;
    DELETE FROM triage.unread_fields WHERE tenant = erased;
    DELETE FROM triage.agreement WHERE tenant = erased;
    DELETE FROM triage.actions WHERE tenant = erased OR (action = 'connect' AND target = erased);
    DELETE FROM triage.tenants WHERE name = erased;
    RETURN cardinality(ids);
END $$;

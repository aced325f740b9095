-- Other incidents of the same tenant, found by entity or rule. Every lookup reads a few rows from one place in an
-- index, so the cost does not grow with the record.

-- Those of the incidents whose entities are not known yet, or that share one with another incident.
CREATE FUNCTION triage.may_have_history(incidents bigint[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(
        SELECT incident FROM unnest(incidents) incident
        WHERE EXISTS (SELECT FROM triage.unindexed WHERE incident_id = incident OFFSET 0) OR EXISTS (
            SELECT FROM triage.entities own, LATERAL (
                SELECT FROM triage.entities e
                WHERE (e.key, e.tenant, e.kind) = (own.key, own.tenant, own.kind) AND e.incident_id <> incident LIMIT 1) other
            WHERE own.incident_id = incident AND own.kind <> 'rule' OFFSET 0));
END $$;

-- An incident as it stood at a time: an Earlier in the Rust code.
CREATE FUNCTION triage.describe_earlier(incident bigint, shared text[], as_of timestamptz, alert_length integer)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object(
            'at', i.first_event_at, 'title', i.title, 'shared', shared,
            'model_raised_it', (model.verdict = 'true_positive' AND NOT model.simulated) IS TRUE,
            'analyst_verdict', analyst.verdict, 'analyst_note', analyst.rationale,
            'alert', (SELECT left(payload, alert_length) FROM triage.alerts
                      WHERE incident_id = incident AND alert_length > 0 ORDER BY severity DESC, id LIMIT 1))
        FROM triage.incidents i
        LEFT JOIN LATERAL (SELECT verdict, rationale FROM triage.verdict_log
                           WHERE incident_id = incident AND source = 'analyst' AND decided_at < as_of
                           ORDER BY id DESC LIMIT 1) analyst ON true
        LEFT JOIN LATERAL (SELECT verdict, simulated FROM triage.verdict_log
                           WHERE incident_id = incident AND source = 'model' AND decided_at < as_of
                           ORDER BY id DESC LIMIT 1) model ON true
        WHERE i.id = incident);
END $$;

-- For each incident that has any, the latest others on its entities, and those that analysts decided however many
-- came after them. With `as_it_was`, only what was known when the incident was opened.
CREATE FUNCTION triage.history(incidents bigint[], span interval, as_it_was boolean)
RETURNS TABLE (incident_id bigint, earlier jsonb) LANGUAGE plpgsql STABLE
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    -- Of each kind, for each entity and in all.
    most constant integer := 8;
    -- An incident with more entities looks up the latest for only this many. Analysts' decisions are found for all.
    most_entities constant integer := 32;
BEGIN
    RETURN QUERY
    SELECT wanted.id, found.earlier
    FROM unnest(incidents) wanted (id)
    CROSS JOIN LATERAL (
        SELECT CASE WHEN as_it_was THEN (SELECT created_at FROM triage.incidents WHERE id = wanted.id) ELSE 'infinity' END
        AS as_of) known
    CROSS JOIN LATERAL (
        SELECT triage.describe_earlier(id, shared, as_of, 0) AS earlier FROM (
            SELECT other.incident_id AS id, array_agg(DISTINCT own.value) AS shared,
                   row_number() OVER (PARTITION BY bool_or(other.confirmed) ORDER BY max(other.at) DESC) AS place
            FROM (SELECT *, row_number() OVER () AS nth FROM (
                      SELECT * FROM triage.entities WHERE incident_id = wanted.id AND kind < 'rule' ORDER BY kind, key) e
                 ) own
            CROSS JOIN LATERAL (
                (SELECT incident_id, at, NULL::boolean AS confirmed FROM triage.entities
                 WHERE (key, tenant, kind) = (own.key, own.tenant, own.kind) AND own.nth <= most_entities
                   AND at >= own.at - span AND (at, incident_id) < (own.at, wanted.id)
                 ORDER BY at DESC, incident_id DESC LIMIT most)
                UNION ALL
                -- An alert's own time must not be a way around a decision, so one that was opened earlier counts too.
                SELECT reviewed.* FROM unnest('{true,false}'::boolean[]) attack, LATERAL (
                    SELECT incident_id, at, confirmed FROM triage.entities e
                    WHERE (key, tenant, kind) = (own.key, own.tenant, own.kind) AND confirmed = attack
                      AND at BETWEEN own.at - span AND own.at + span AND (incident_id < wanted.id OR at < own.at)
                      AND EXISTS (SELECT FROM triage.verdict_log v
                                  WHERE v.incident_id = e.incident_id AND source = 'analyst' AND decided_at < as_of OFFSET 0)
                    ORDER BY at DESC LIMIT most) reviewed) other
            GROUP BY other.incident_id) ranked
        WHERE place <= most) found;
END $$;

-- The analysts' latest decisions on the same rules, attacks and harmless ones in turn.
CREATE FUNCTION triage.examples(incidents bigint[], most integer, as_it_was boolean)
RETURNS TABLE (incident_id bigint, earlier jsonb) LANGUAGE plpgsql STABLE
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    alert_length constant integer := 8192;
BEGIN
    RETURN QUERY
    SELECT i.id, triage.describe_earlier(found.id, found.shared, as_of, alert_length)
    FROM triage.incidents i
    CROSS JOIN LATERAL (SELECT CASE WHEN as_it_was THEN i.created_at ELSE 'infinity' END AS as_of) known
    CROSS JOIN LATERAL (
        SELECT other.incident_id AS id, array_agg(DISTINCT own.value) AS shared
        FROM triage.entities own, unnest('{true,false}'::boolean[]) attack, LATERAL (
            SELECT incident_id, at FROM triage.entities e
            WHERE (key, tenant, kind) = (own.key, own.tenant, own.kind) AND confirmed = attack AND incident_id <> i.id
              AND EXISTS (SELECT FROM triage.verdict_log v
                          WHERE v.incident_id = e.incident_id AND source = 'analyst' AND decided_at < as_of OFFSET 0)
            ORDER BY at DESC LIMIT most) other
        WHERE own.incident_id = i.id AND own.kind = 'rule'
        GROUP BY other.incident_id, attack
        ORDER BY row_number() OVER (PARTITION BY attack ORDER BY max(other.at) DESC), attack DESC LIMIT most) found
    WHERE i.id = ANY (incidents);
END $$;

-- Stores the entities that were read from some alerts, unless their incident is gone or another process was first.
CREATE FUNCTION triage.index_entities(read jsonb, named jsonb) RETURNS void LANGUAGE plpgsql
SET jit = off SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    -- The table is usually almost empty, and without these the planner would read all of it after a flood too.
    ids constant bigint[] := ARRAY(SELECT incident_id FROM jsonb_populate_recordset(NULL::triage.unindexed, read));
    done bigint[];
BEGIN
    WITH taken AS (
        SELECT u.* FROM jsonb_populate_recordset(NULL::triage.unindexed, read) r
        JOIN triage.unindexed u USING (incident_id, first_alert) WHERE u.incident_id = ANY (ids) ORDER BY 1, 2 FOR UPDATE OF u
    ), deleted AS (
        DELETE FROM triage.unindexed u USING taken t
        WHERE (u.incident_id, u.first_alert) = (t.incident_id, t.first_alert) AND u.incident_id = ANY (ids)
        RETURNING u.incident_id
    )
    SELECT array_agg(DISTINCT incident_id) INTO done FROM deleted;
    INSERT INTO triage.entities
    SELECT i.id, e.kind, e.key, e.value, i.tenant, i.first_event_at, (
        SELECT triage.confirms(verdict) FROM triage.verdict_log WHERE incident_id = i.id AND source = 'analyst'
        ORDER BY id DESC LIMIT 1)
    FROM jsonb_populate_recordset(NULL::triage.entities, named) e JOIN triage.incidents i ON i.id = e.incident_id
    WHERE e.incident_id = ANY (done) ORDER BY 1, 2, 3
    ON CONFLICT DO NOTHING;
    INSERT INTO triage.unworded (incident_id) SELECT unnest(done);
END $$;

-- An analyst's needs_review decides nothing.
CREATE FUNCTION triage.confirms(verdict text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN nullif(verdict, 'needs_review') = 'true_positive';

-- Finding incidents by their words.

-- The words, with the one that the fewest incidents have first. A search walks through that one's incidents.
CREATE FUNCTION triage.rarest_first(wanted text[], of_tenant text) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT array_agg(one ORDER BY CASE
        WHEN cardinality(wanted) = 1 THEN 0
        WHEN of_tenant IS NULL THEN (SELECT count(*) FROM (SELECT FROM triage.words WHERE word = one LIMIT 2000) few)
        ELSE (SELECT count(*) FROM (SELECT FROM triage.words WHERE (tenant, word) = (of_tenant, one) LIMIT 2000) few)
    END, length(one) DESC)
    FROM unnest(wanted) one
$$;

CREATE FUNCTION triage.has_words(incident bigint, wanted text[]) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN (SELECT count(*) FROM triage.words WHERE word = ANY (wanted) AND incident_id = incident) = cardinality(wanted);
END $$;

-- The lock on each incident keeps words from outliving one that is being erased.
CREATE FUNCTION triage.index_words(read bigint[], ids bigint[], spelt text[]) RETURNS void LANGUAGE plpgsql
SET jit = off SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM triage.unworded WHERE id = ANY (read);
    WITH kept AS MATERIALIZED (SELECT id, tenant FROM triage.incidents WHERE id = ANY (ids) ORDER BY id FOR KEY SHARE)
    INSERT INTO triage.words
    SELECT word, id, tenant FROM unnest(ids, spelt) read_word (id, word) JOIN kept USING (id) ORDER BY 1, 2
    ON CONFLICT DO NOTHING;
END $$;

-- The incidents nearest in time on each of this one's entities, and those that it follows or that follow it.
CREATE FUNCTION triage.related(incident bigint) RETURNS TABLE (related_id bigint, shared text[]) LANGUAGE plpgsql STABLE
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    each_way constant integer := 15;
    most_entities constant integer := 32;
    most constant integer := 60;
BEGIN
    RETURN QUERY
    SELECT id, coalesce(array_agg(DISTINCT value) FILTER (WHERE value IS NOT NULL), '{}') FROM (
        SELECT other.incident_id AS id, own.value, abs(triage.seconds(other.at - own.at)) AS apart
        FROM (SELECT * FROM triage.entities WHERE incident_id = incident AND kind < 'rule' ORDER BY kind, key LIMIT most_entities) own,
        LATERAL ((SELECT incident_id, at FROM triage.entities
                  WHERE (key, tenant, kind) = (own.key, own.tenant, own.kind) AND (at, incident_id) < (own.at, incident)
                  ORDER BY at DESC, incident_id DESC LIMIT each_way)
                 UNION ALL
                 (SELECT incident_id, at FROM triage.entities
                  WHERE (key, tenant, kind) = (own.key, own.tenant, own.kind) AND (at, incident_id) > (own.at, incident)
                  ORDER BY at, incident_id LIMIT each_way)) other
        UNION ALL SELECT follows, NULL, 0 FROM triage.incidents WHERE id = incident AND follows IS NOT NULL
        UNION ALL (SELECT id, NULL, 0 FROM triage.incidents WHERE follows = incident LIMIT each_way)) near
    GROUP BY id ORDER BY min(apart) LIMIT most;
END $$;

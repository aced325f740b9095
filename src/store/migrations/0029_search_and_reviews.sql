-- The words by which an incident is found, in lower case.
CREATE TABLE triage.words (
    word text COLLATE "C" NOT NULL,
    incident_id bigint NOT NULL,
    tenant text NOT NULL,
    CONSTRAINT words_pkey PRIMARY KEY (word, incident_id)
);
CREATE INDEX words_by_tenant ON triage.words (tenant, word, incident_id);
CREATE INDEX words_by_incident ON triage.words (incident_id);

-- Incidents whose words have not been read since their entities were. One may be listed several times.
CREATE TABLE triage.unworded (
    id bigint GENERATED ALWAYS AS IDENTITY CONSTRAINT unworded_pkey PRIMARY KEY,
    incident_id bigint NOT NULL
) WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = off
);

CREATE INDEX incidents_following ON triage.incidents (follows) WHERE follows IS NOT NULL;
CREATE INDEX verdict_log_by_tenant ON triage.verdict_log (tenant, verdict, incident_id);
DROP INDEX triage.verdict_log_by_time;
CREATE INDEX verdict_log_by_time ON triage.verdict_log (decided_at);
CREATE UNIQUE INDEX actions_pause_ended ON triage.actions (target, at) WHERE action = 'pause_ended';

-- For an analyst's verdict, the one that it confirmed or replaced.
ALTER TABLE triage.verdict_log ADD COLUMN saw bigint;
UPDATE triage.verdict_log v
SET saw = (SELECT id FROM triage.verdict_log WHERE incident_id = v.incident_id AND id < v.id
           ORDER BY source = 'analyst' DESC, source = 'model' DESC, id DESC LIMIT 1)
WHERE source = 'analyst';

ALTER TABLE triage.agreement
    -- Reviews of a model's needs_review, and of incidents that no model judged.
    ADD COLUMN resolved integer NOT NULL DEFAULT 0,
    ADD COLUMN unjudged integer NOT NULL DEFAULT 0;

-- Release 0.1.0 counted the first kind as disagreement, and left out the second.
INSERT INTO triage.agreement AS total
SELECT last.tenant, worst.rule, -count(*) FILTER (WHERE is_open),
       -count(*) FILTER (WHERE is_open AND last.verdict = 'needs_review'), 0,
       -count(*) FILTER (WHERE is_open AND seen.simulated),
       count(*) FILTER (WHERE is_open), count(*) FILTER (WHERE seen.source = 'failure')
FROM (SELECT DISTINCT ON (incident_id) incident_id, tenant, verdict,
             first_value(saw) OVER (PARTITION BY incident_id ORDER BY id) AS saw
      FROM triage.verdict_log WHERE source = 'analyst' ORDER BY incident_id, id DESC) last
JOIN triage.verdict_log seen ON seen.id = last.saw,
LATERAL (SELECT seen.source = 'model' AND seen.verdict = 'needs_review' AS is_open) kind,
LATERAL (SELECT rule FROM triage.alerts WHERE incident_id = last.incident_id ORDER BY severity DESC, id LIMIT 1) worst
GROUP BY 1, 2
ON CONFLICT ON CONSTRAINT agreement_pkey DO UPDATE
SET reviewed = total.reviewed + excluded.reviewed, agreed = total.agreed + excluded.agreed,
    simulated = total.simulated + excluded.simulated,
    resolved = excluded.resolved, unjudged = excluded.unjudged;

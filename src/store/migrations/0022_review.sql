-- What people do through the gateway, and the indexes behind the list of incidents.

CREATE TABLE triage.actions (
    id bigint GENERATED ALWAYS AS IDENTITY CONSTRAINT actions_pkey PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- The name of the token.
    actor text NOT NULL,
    action text NOT NULL,
    target text NOT NULL,
    -- Set when the target is one of a tenant's incidents.
    tenant text,
    detail text NOT NULL
);
CREATE INDEX actions_by_tenant ON triage.actions (tenant, id);

-- Running totals, so that reading them costs the same however many reviews there are.
CREATE TABLE triage.agreement (
    tenant text NOT NULL,
    rule text NOT NULL,
    reviewed integer NOT NULL,
    agreed integer NOT NULL,
    missed integer NOT NULL,
    simulated integer NOT NULL,
    CONSTRAINT agreement_pkey PRIMARY KEY (tenant, rule)
);

-- Adds an incident to the totals (weight 1) or takes it out (-1). It compares the analysts' last
-- word with the model verdict that the first of them saw, under the incident's most severe rule.
CREATE FUNCTION triage.count_agreement(incident bigint, weight integer) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO triage.agreement AS total
    SELECT analyst.tenant, worst.rule, weight,
           weight * (analyst.verdict = model.verdict)::integer,
           weight * (analyst.verdict = 'true_positive'
                     AND model.verdict IN ('false_positive', 'benign'))::integer,
           weight * model.simulated::integer
    FROM (SELECT tenant, verdict, min(id) OVER () AS first_id FROM triage.verdict_log
          WHERE incident_id = incident AND source = 'analyst' ORDER BY id DESC LIMIT 1) analyst,
         LATERAL (SELECT verdict, simulated FROM triage.verdict_log
                  WHERE incident_id = incident AND source = 'model' AND id < analyst.first_id
                  ORDER BY id DESC LIMIT 1) model,
         (SELECT rule FROM triage.alerts WHERE incident_id = incident
          ORDER BY severity DESC, id LIMIT 1) worst
    ON CONFLICT ON CONSTRAINT agreement_pkey DO UPDATE
    SET reviewed = total.reviewed + excluded.reviewed, agreed = total.agreed + excluded.agreed,
        missed = total.missed + excluded.missed, simulated = total.simulated + excluded.simulated;
END;

-- Stores an analyst's verdict. False if the incident has no verdict yet: alerts may still join it.
CREATE FUNCTION triage.review(incident bigint, analyst text, verdict text, note text)
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    subject triage.incidents;
    earlier text;
BEGIN
    SELECT * INTO subject FROM triage.incidents i WHERE i.id = incident FOR NO KEY UPDATE;
    SELECT v.verdict INTO earlier FROM triage.current_verdicts v WHERE v.incident_id = incident;
    IF NOT FOUND THEN
        RETURN false;
    END IF;

    PERFORM triage.count_agreement(incident, -1);
    INSERT INTO triage.verdict_log (incident_id, tenant, queue, verdict, rationale, source, analyst)
    VALUES (incident, subject.tenant, subject.queue, verdict, note, 'analyst', analyst);
    PERFORM triage.count_agreement(incident, 1);
    INSERT INTO triage.actions (actor, action, target, tenant, detail)
    VALUES (analyst, 'review', incident::text, subject.tenant,
            CASE WHEN verdict = earlier THEN 'confirmed ' || verdict
                 ELSE format('changed %s to %s', earlier, verdict) END);
    RETURN true;
END $$;

-- A page merges the newest rows of each combination of queue, severity and verdict that its filter
-- allows. So these serve every filter, and one that matches nothing is as quick as any other.
-- The predicate is always true. It keeps the planner from taking these for grouping's lookups while statistics are stale.
CREATE INDEX incidents_listed ON triage.incidents (queue, severity, created_at, id)
    WHERE severity IS NOT NULL;
CREATE INDEX incidents_listed_by_tenant ON triage.incidents (tenant, queue, severity, created_at, id)
    WHERE severity IS NOT NULL;
CREATE INDEX feed_listed ON triage.feed (verdict, queue, severity, created_at, incident_id)
    WHERE standing;
CREATE INDEX feed_listed_by_tenant ON triage.feed (tenant, verdict, queue, severity, created_at, incident_id)
    WHERE standing;

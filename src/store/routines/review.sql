-- Analysts' verdicts, and how often they agree with the model.

-- An incident's current verdict is its analysts' latest, else its latest that was not set aside.
CREATE VIEW triage.current_verdicts AS
SELECT v.*
FROM triage.verdict_log v
WHERE NOT v.aside AND NOT EXISTS (
    SELECT FROM triage.verdict_log other
    WHERE other.incident_id = v.incident_id AND NOT other.aside
      AND (other.source = 'analyst', other.id) > (v.source = 'analyst', v.id)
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
    UPDATE triage.entities e SET confirmed = triage.confirms(verdict) WHERE e.incident_id = incident;
    INSERT INTO triage.actions (actor, action, target, tenant, detail)
    VALUES (analyst, 'review', incident::text, subject.tenant,
            CASE WHEN verdict = earlier THEN 'confirmed ' || verdict
                 ELSE format('changed %s to %s', earlier, verdict) END);
    RETURN true;
END $$;

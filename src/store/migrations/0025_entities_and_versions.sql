CREATE TYPE triage.entity_kind AS ENUM ('host', 'user', 'address', 'rule');

-- The hosts, users, addresses and rules of each incident.
CREATE TABLE triage.entities (
    incident_id bigint NOT NULL,
    kind triage.entity_kind NOT NULL,
    -- In lower case, or an address in its usual form.
    key text COLLATE "C" NOT NULL,
    value text NOT NULL,
    tenant text NOT NULL,
    -- The incident's first event.
    at timestamptz NOT NULL,
    -- Null until an analyst has decided the incident, and then whether it is an attack.
    confirmed boolean,
    CONSTRAINT entities_pkey PRIMARY KEY (incident_id, kind, key)
);
CREATE INDEX entities_by_key ON triage.entities (key, tenant, kind, at, incident_id);
CREATE INDEX entities_reviewed ON triage.entities (key, tenant, kind, confirmed, at) WHERE confirmed IS NOT NULL;

-- Alerts whose entities have not been read yet: those of an incident from first_alert on.
CREATE TABLE triage.unindexed (
    incident_id bigint NOT NULL,
    first_alert bigint NOT NULL,
    CONSTRAINT unindexed_pkey PRIMARY KEY (incident_id, first_alert)
) WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = off
);
INSERT INTO triage.unindexed SELECT id, 0 FROM triage.incidents;

-- The alerts that the call showed something of.
ALTER TABLE triage.calls ADD COLUMN alerts bigint[];

ALTER TABLE triage.verdict_log
    ADD COLUMN next_step text,
    -- The TriageModel, and the model's name as the provider reported it.
    ADD COLUMN model_ref text,
    ADD COLUMN model_version text,
    ADD COLUMN prompt_version text DEFAULT '0.1.0',
    -- A failed second triage, which leaves the model's earlier verdict standing.
    ADD COLUMN aside boolean NOT NULL DEFAULT false;
ALTER TABLE triage.verdict_log ALTER prompt_version DROP DEFAULT;
UPDATE triage.verdict_log SET prompt_version = NULL WHERE source = 'analyst' OR reason = 'oversized';

-- What belongs to the install as a whole. It has one row.
CREATE TABLE triage.site (
    -- For the hashes that stand for tenants at a provider.
    hash_key text CONSTRAINT site_pkey PRIMARY KEY,
    -- Where people reach the console, as the last gateway to start was told.
    public_url text
);
INSERT INTO triage.site VALUES (concat(gen_random_uuid(), gen_random_uuid()));

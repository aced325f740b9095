-- Fields of alerts that could not be read: one row for each source, format and field.
CREATE TABLE triage.unread_fields (
    tenant text NOT NULL,
    source text NOT NULL,
    format text NOT NULL,
    field text NOT NULL,
    message text NOT NULL,
    alerts bigint NOT NULL,
    last_at timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT unread_fields_pkey PRIMARY KEY (tenant, source, format, field)
);

-- Small conversions that every subject uses.

CREATE FUNCTION triage.severity_name(severity smallint) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (ARRAY['info', 'low', 'medium', 'high', 'critical'])[severity + 1];

CREATE FUNCTION triage.utc_day(at timestamptz) RETURNS date
LANGUAGE sql IMMUTABLE
RETURN (at AT TIME ZONE 'UTC')::date;

CREATE FUNCTION triage.seconds(span interval) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN date_part('epoch', span);

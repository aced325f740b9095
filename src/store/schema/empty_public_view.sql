-- Users' own views may rest on triage.verdicts, so it cannot be dropped. For the time of an install it keeps its
-- columns and selects nothing, which frees everything that it rested on.
DO $$
BEGIN
    IF to_regclass('triage.verdicts') IS NOT NULL THEN
        EXECUTE (
            SELECT format('CREATE OR REPLACE VIEW triage.verdicts AS SELECT %s WHERE false',
                          string_agg(format('NULL::%s AS %I', format_type(atttypid, atttypmod), attname), ', ' ORDER BY attnum))
            FROM pg_attribute WHERE attrelid = to_regclass('triage.verdicts') AND attnum > 0);
    END IF;
END $$;

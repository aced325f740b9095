-- Drops what the last install made. Nothing cascades: if someone else's object rests on one of these, the error names it.
DO $$
DECLARE
    made constant jsonb := (SELECT objects FROM triage.installed);
    name text;
    kind text;
BEGIN
    FOR name IN SELECT jsonb_array_elements_text(made -> 'trigger') LOOP
        EXECUTE 'DROP TRIGGER IF EXISTS ' || name;
    END LOOP;
    FOREACH kind IN ARRAY ARRAY['view', 'routine', 'type'] LOOP
        CONTINUE WHEN NOT made ? kind;
        EXECUTE format('DROP %s IF EXISTS %s', kind, (SELECT string_agg(n, ', ') FROM jsonb_array_elements_text(made -> kind) n));
    END LOOP;
END $$;

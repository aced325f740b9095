-- Every object in the schema of a kind that an install makes, but for the two public ones, as DROP names it.
SELECT kind, (pg_identify_object(catalog, oid, 0)).identity AS name
FROM (SELECT 'trigger' AS kind, t.tableoid AS catalog, t.oid, c.relnamespace AS schema
      FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid WHERE NOT t.tgisinternal
      UNION ALL
      SELECT 'view', tableoid, oid, relnamespace FROM pg_class WHERE relkind = 'v' AND relname <> 'verdicts'
      UNION ALL
      SELECT 'routine', tableoid, oid, pronamespace FROM pg_proc WHERE proname <> 'enqueue'
      UNION ALL
      SELECT 'type', t.tableoid, t.oid, t.typnamespace FROM pg_type t LEFT JOIN pg_class c ON c.oid = t.typrelid
      WHERE t.typtype = 'e' OR c.relkind = 'c') objects
WHERE schema = 'triage'::regnamespace
ORDER BY 1, 2

-- Depth, at a cost that does not grow with it: counted up to a cap, estimated from a few pages beyond.

CREATE FUNCTION triage.depths(only_queue text)
RETURNS TABLE (queue text, waiting bigint, due bigint, estimated boolean, oldest_due timestamptz)
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    cap constant integer := 10000;
    at constant timestamptz := statement_timestamp();
    pages constant bigint := pg_relation_size('triage.waiting') / current_setting('block_size')::integer;
    sampled jsonb;
    later bigint;
BEGIN
    FOR queue IN SELECT name FROM triage.queues WHERE name = only_queue OR only_queue IS NULL LOOP
        SELECT count(*), min(d.due_at) INTO due, oldest_due FROM (
            SELECT w.due_at FROM triage.waiting w WHERE w.queue = depths.queue AND w.due_at <= at
            ORDER BY w.due_at LIMIT cap + 1) d;
        SELECT count(*) INTO later FROM (
            SELECT FROM triage.waiting w WHERE w.queue = depths.queue AND w.due_at > at
            ORDER BY w.due_at LIMIT cap + 1) d;
        estimated := due > cap OR later > cap;
        IF estimated THEN
            -- Evenly spaced pages: rows arrive and leave in runs, which a random sample would make jump about.
            sampled := coalesce(sampled, (
                SELECT jsonb_object_agg(s.queue, jsonb_build_array(s.due, s.later)) FROM (
                    SELECT w.queue, count(*) FILTER (WHERE w.due_at <= at) * greatest(1, pages / 100) AS due,
                           count(*) FILTER (WHERE w.due_at > at) * greatest(1, pages / 100) AS later
                    FROM generate_series(0, pages - 1, greatest(1, pages / 100)) page
                    CROSS JOIN LATERAL (
                        SELECT w.queue, w.due_at FROM triage.waiting w
                        WHERE w.ctid >= format('(%s,0)', page)::tid AND w.ctid < format('(%s,0)', page + 1)::tid
                        OFFSET 0) w
                    GROUP BY w.queue) s), '{}');
            due := CASE WHEN due > cap THEN greatest(due, (sampled -> queue ->> 0)::bigint) ELSE due END;
            later := CASE WHEN later > cap THEN greatest(later, (sampled -> queue ->> 1)::bigint) ELSE later END;
        END IF;
        waiting := due + later;
        RETURN NEXT;
    END LOOP;
END $$;

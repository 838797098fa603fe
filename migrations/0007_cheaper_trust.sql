-- Every change of a pod begins with this. The check is spelt out, because Postgres keeps the plans of PL/pgSQL, and
-- would plan the body of is_trusted() at every call.
CREATE OR REPLACE FUNCTION require_trust() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM continuity WHERE singleton AND run = server_run()) THEN
        RAISE 'it has restarted or was restored, and the caches are checking that it lost no lease';
    END IF;
END $$;

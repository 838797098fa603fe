-- Every grant and every change of a pod asks this. Postgres keeps the plans of PL/pgSQL, and would plan the body of an
-- SQL function at every call.
CREATE OR REPLACE FUNCTION is_trusted() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM continuity WHERE singleton AND run = server_run());
END $$;

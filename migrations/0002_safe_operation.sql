-- The templates that the provisioner has itself read from the API server. Pods are made from no other.
CREATE TABLE revisions (
    pool_uid     text COLLATE "C" NOT NULL REFERENCES pools ON DELETE CASCADE,
    revision     text NOT NULL,
    spec         jsonb NOT NULL,
    template     text NOT NULL,
    confirmed_at timestamptz NOT NULL,
    -- The pool's last revision of which a pod has been ready.
    proven       boolean NOT NULL DEFAULT false,
    -- Why the API server refused a dry run of it.
    refusal      jsonb,
    PRIMARY KEY (pool_uid, revision)
);
INSERT INTO revisions (pool_uid, revision, spec, template, confirmed_at, proven)
SELECT uid, spec->>'revision', spec, template, now(),
       EXISTS (SELECT FROM pods WHERE pool_uid = p.uid AND revision = p.spec->>'revision' AND proved_at IS NOT NULL)
FROM pools p WHERE spec IS NOT NULL AND template IS NOT NULL;

-- A pool makes no pod until the provisioner has confirmed its generation, and listed its pods as often as asked.
ALTER TABLE pools
    ADD COLUMN confirmed_generation bigint NOT NULL DEFAULT 0,
    ADD COLUMN recounts_asked       bigint NOT NULL DEFAULT 1,
    ADD COLUMN recounts_done        bigint NOT NULL DEFAULT 0;

-- Leases whose renewal failed through no fault of their holders, who get a whole ttl from then.
CREATE TABLE excuses (
    lease text COLLATE "C" PRIMARY KEY,
    at    timestamptz NOT NULL
);

-- No commit is lost while this stays the same: it changes with a restart, a failover and any restore.
CREATE FUNCTION server_run() RETURNS text LANGUAGE sql STABLE
    RETURN unix_ms(pg_postmaster_start_time())::text || ' ' || pg_relation_filepath('leases');

-- This outlasts a restart, and changes with a promotion or a restore, unless that is of a disk's snapshot.
CREATE FUNCTION server_lineage() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN concat_ws(' ', (pg_control_system()).system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8),
                     (SELECT oid FROM pg_database WHERE datname = current_database()), 'leases'::regclass::oid);
EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR object_not_in_prerequisite_state OR undefined_function THEN
    -- A hosted server may withhold them. Any restart then counts as a failover.
    RETURN server_run();
END $$;

-- The run that was last found to have every lease. No pod is granted or changed in any other.
CREATE TABLE continuity (
    singleton       boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    run             text,
    lineage         text,
    recovering      boolean NOT NULL DEFAULT false,
    -- A lease from before this may be missing: it was purged, or its loss has been dealt with.
    forgiven_before timestamptz NOT NULL DEFAULT 'epoch'
);
INSERT INTO continuity DEFAULT VALUES;

CREATE FUNCTION is_trusted() RETURNS boolean LANGUAGE sql STABLE
    RETURN EXISTS (SELECT FROM continuity WHERE singleton AND run = server_run());

CREATE FUNCTION require_trust() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT is_trusted() THEN
        RAISE 'it has restarted or was restored, and the caches are checking that it lost no lease';
    END IF;
END $$;

-- The running caches, each with the last run in which it found its latest grants.
CREATE TABLE caches (
    id        text PRIMARY KEY,
    first_run text NOT NULL,
    run       text NOT NULL,
    seen_at   timestamptz NOT NULL
);

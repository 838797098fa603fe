-- A release must run on the next one's schema, since replicas are replaced one by one:
-- a migration only adds, and a new column has a default.

CREATE FUNCTION unix_ms(timestamptz) RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE
    RETURN floor(date_part('epoch', $1) * 1000 + 0.0005)::bigint;
CREATE FUNCTION from_unix_ms(bigint) RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
    RETURN timestamptz 'epoch' + $1 * interval '1 millisecond';

CREATE TABLE pools (
    uid              text COLLATE "C" PRIMARY KEY,
    namespace        text COLLATE "C" NOT NULL,
    name             text COLLATE "C" NOT NULL,
    resource_version bigint NOT NULL,
    generation       bigint NOT NULL,
    -- The latest valid spec and its template; null if there never was one.
    spec             jsonb,
    template         text,
    invalid          text,
    deleting         boolean NOT NULL,
    -- The row outlives the resource, so that a late report cannot bring the pool back.
    gone_at          timestamptz,
    status           jsonb NOT NULL DEFAULT '{}',
    -- The status on the resource is behind while these two differ.
    status_version   bigint NOT NULL DEFAULT 0,
    status_published bigint NOT NULL DEFAULT 0,
    -- When a pod that Kubernetes called Ready was last retired for its silence.
    condemned_at     timestamptz
);
CREATE INDEX pools_by_name ON pools (namespace, name);

-- `doc` is the pod. The columns after it are derived from it, to be searched.
CREATE TABLE pods (
    namespace text COLLATE "C" NOT NULL,
    name      text COLLATE "C" NOT NULL,
    pool_uid  text COLLATE "C" NOT NULL,
    pool      text NOT NULL,
    revision  text NOT NULL,
    slots     integer NOT NULL,
    version   bigint NOT NULL DEFAULT 0,
    doc       jsonb NOT NULL,
    state     text NOT NULL,
    node      text,
    -- Whenever it has a free slot. A grant does not change the row.
    grantable boolean NOT NULL,
    disputed  boolean NOT NULL,
    proved_at timestamptz,
    failed_at timestamptz,
    gone_at   timestamptz,
    PRIMARY KEY (namespace, name)
) WITH (fillfactor = 70);
CREATE INDEX pods_present ON pods (pool_uid, state) WHERE gone_at IS NULL;
CREATE INDEX pods_proved ON pods (pool_uid, revision, proved_at) WHERE proved_at IS NOT NULL;
CREATE INDEX pods_failed ON pods (pool_uid, failed_at) WHERE failed_at IS NOT NULL;
CREATE INDEX pods_gone ON pods (gone_at) WHERE gone_at IS NOT NULL;

CREATE TABLE leases (
    id             text COLLATE "C" PRIMARY KEY,
    namespace      text COLLATE "C" NOT NULL,
    pool_uid       text COLLATE "C" NOT NULL,
    pool           text NOT NULL,
    pod            text COLLATE "C" NOT NULL,
    shared         boolean NOT NULL,
    -- Which of the pod's slots it holds; null once it has ended.
    slot           integer,
    holder         text COLLATE "C" NOT NULL,
    key            text COLLATE "C",
    place          jsonb NOT NULL,
    metadata       jsonb,
    state          text NOT NULL DEFAULT 'ACTIVE',
    reason         text NOT NULL DEFAULT '',
    message        text NOT NULL DEFAULT '',
    ttl_ms         bigint NOT NULL,
    created_at     timestamptz NOT NULL,
    expires_at     timestamptz NOT NULL,
    max_expires_at timestamptz NOT NULL,
    ended_at       timestamptz
);
-- This is what keeps a slot from being granted twice.
CREATE UNIQUE INDEX leases_by_slot ON leases (namespace, pod, slot) WHERE slot IS NOT NULL;
CREATE INDEX leases_last_use ON leases (namespace, pod, ended_at) WHERE shared AND ended_at IS NOT NULL;
CREATE UNIQUE INDEX leases_by_key ON leases (pool_uid, holder, key) WHERE ended_at IS NULL AND key IS NOT NULL;
CREATE INDEX leases_due ON leases (expires_at) WHERE ended_at IS NULL;
CREATE INDEX leases_ended ON leases (ended_at) WHERE ended_at IS NOT NULL;

CREATE FUNCTION free_slots(uid text) RETURNS bigint LANGUAGE sql STABLE
    RETURN (SELECT coalesce(sum(p.slots - (SELECT count(*) FROM leases l
                                           WHERE l.namespace = p.namespace AND l.pod = p.name AND l.slot IS NOT NULL)), 0)
            FROM pods p WHERE p.pool_uid = uid AND p.gone_at IS NULL AND p.state = 'Ready' AND p.grantable);

-- The Services of shared pools, each with the pod that it was last given to.
CREATE TABLE services (
    pool_uid text COLLATE "C" NOT NULL REFERENCES pools ON DELETE CASCADE,
    name     text COLLATE "C" NOT NULL,
    headless boolean NOT NULL,
    pod      text COLLATE "C" NOT NULL,
    given_at timestamptz NOT NULL,
    -- It is being deleted, and passes to no other pod.
    doomed   boolean NOT NULL DEFAULT false,
    PRIMARY KEY (pool_uid, name)
);

-- The pods' history, and the outbox of what NATS has yet to be told.
CREATE TABLE events (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at        timestamptz NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    pod       text COLLATE "C" NOT NULL,
    pool_uid  text NOT NULL,
    pool      text NOT NULL,
    kind      text NOT NULL,
    reason    text NOT NULL,
    message   text NOT NULL,
    lease     text,
    trace     text NOT NULL,
    published boolean NOT NULL DEFAULT false
);
CREATE INDEX events_by_pod ON events (namespace, pod, id);
CREATE INDEX events_unpublished ON events (id) WHERE NOT published;

-- Callers who wait for a pod, in order of arrival. The replica that holds the call keeps its entry alive.
CREATE TABLE waiters (
    ticket      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    pool_uid    text COLLATE "C" NOT NULL,
    alive_until timestamptz NOT NULL,
    trace       text NOT NULL
);
CREATE INDEX waiters_by_pool ON waiters (pool_uid, ticket);

-- How recent the watchers' view of Kubernetes is, by namespace; '' stands for all of them.
CREATE TABLE views (
    scope   text COLLATE "C" PRIMARY KEY,
    seen_at timestamptz NOT NULL
);

CREATE TABLE probers (
    id          text PRIMARY KEY,
    alive_until timestamptz NOT NULL
);

-- One row for all caches. After a gap in the beat, holders get a whole ttl from `resumed_at` to renew.
CREATE TABLE heartbeat (
    singleton  boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    beat_at    timestamptz NOT NULL,
    resumed_at timestamptz NOT NULL
);
INSERT INTO heartbeat (beat_at, resumed_at) VALUES ('epoch', 'epoch');

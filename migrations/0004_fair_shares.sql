LOCK waiters IN SHARE UPDATE EXCLUSIVE MODE;
SET LOCAL lock_timeout = '100ms';

ALTER TABLE waiters
    ADD COLUMN holder   text COLLATE "C" NOT NULL DEFAULT '',
    ADD COLUMN key      text COLLATE "C",
    ADD COLUMN priority text NOT NULL DEFAULT 'NORMAL',
    ADD COLUMN batch    boolean NOT NULL DEFAULT false,
    ADD COLUMN count    integer NOT NULL DEFAULT 1,
    ADD COLUMN min      integer NOT NULL DEFAULT 1,
    -- It was served once, and needs pods in place of those whose hook failed.
    ADD COLUMN resumed  boolean NOT NULL DEFAULT false,
    -- How many slots have gone to others while this batch waited.
    ADD COLUMN passed   integer NOT NULL DEFAULT 0;
CREATE INDEX waiters_of_normal_priority ON waiters (pool_uid) WHERE priority = 'NORMAL';

-- When each identity was last served from a pool for which callers waited.
CREATE TABLE turns (
    pool_uid  text COLLATE "C" NOT NULL,
    holder    text COLLATE "C" NOT NULL,
    served_at timestamptz NOT NULL,
    PRIMARY KEY (pool_uid, holder)
);

-- Each pool's waiters by identity, as the model's `Queue` reads them.
CREATE VIEW queues AS
SELECT p.uid AS pool_uid, (
    SELECT coalesce(json_agg(caller), '[]') FROM (
        SELECT holder,
               json_agg(json_build_object('ticket', ticket, 'key', key, 'priority', priority, 'batch', batch,
                                          'count', count, 'min', min, 'resumed', resumed, 'passed', passed)) AS waiters,
               (SELECT unix_ms(served_at) FROM turns WHERE pool_uid = p.uid AND holder = w.holder) AS served_at,
               (SELECT count(*) FROM leases WHERE p.spec->>'max_per_caller' IS NOT NULL AND namespace = p.namespace
                    AND pool COLLATE "C" = p.name AND holder = w.holder AND pool_uid = p.uid AND ended_at IS NULL) AS held
        FROM waiters w WHERE pool_uid = p.uid AND alive_until > now() GROUP BY holder
    ) AS caller
) AS callers
FROM pools p;

-- The part of each pool that its leases' notices depend on, as the model's `PoolNotices` reads it.
CREATE VIEW pool_notices AS
SELECT uid AS pool_uid, json_build_object(
    'status', CASE WHEN status->>'waiting' <> '0' THEN status END,
    'drain_timeout', spec->'drain_timeout',
    'has_waiters', EXISTS (SELECT FROM waiters WHERE pool_uid = uid AND alive_until > now())
) AS notices
FROM pools;

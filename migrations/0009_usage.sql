LOCK waiters IN SHARE UPDATE EXCLUSIVE MODE;
SET LOCAL lock_timeout = '100ms';

-- What a WarmPool's metadata says. It changes without a new generation, and no grant reads it.
CREATE TABLE pool_metadata (
    pool_uid         text COLLATE "C" PRIMARY KEY REFERENCES pools ON DELETE CASCADE,
    labels           jsonb NOT NULL,
    created_at       timestamptz NOT NULL,
    resource_version bigint NOT NULL,
    written_at       timestamptz NOT NULL
);

-- What each pool did in each step of time, as the model's `Usage` reads it. Writers only add to a row.
CREATE TABLE usage (
    pool_uid                 text COLLATE "C" NOT NULL,
    -- Both in milliseconds.
    step                     bigint NOT NULL,
    start                    bigint NOT NULL,
    hits                     bigint NOT NULL,
    misses                   bigint NOT NULL,
    wait_counts              integer[] NOT NULL,
    wait_seconds             float8 NOT NULL,
    longest_wait_seconds     float8 NOT NULL,
    starts                   bigint NOT NULL,
    start_seconds            float8 NOT NULL,
    free_pod_seconds         float8 NOT NULL,
    leased_pod_seconds       float8 NOT NULL,
    starting_pod_seconds     float8 NOT NULL,
    free_cpu_seconds         float8 NOT NULL,
    free_memory_byte_seconds float8 NOT NULL,
    PRIMARY KEY (pool_uid, step, start)
) WITH (fillfactor = 70);
CREATE INDEX usage_by_age ON usage (step, start);

-- The time for which the pods' seconds are in `usage`. The statement that adds more also moves `until`, so no second
-- is added twice.
CREATE TABLE meter (
    singleton  boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    since      timestamptz NOT NULL,
    until      timestamptz NOT NULL,
    -- Every event from `until` on has a higher ID.
    last_event bigint NOT NULL
);
INSERT INTO meter (since, until, last_event)
SELECT from_unix_ms(unix_ms(now())), from_unix_ms(unix_ms(now())), CASE WHEN is_called THEN last_value ELSE 0 END FROM events_id_seq;

ALTER TABLE waiters ADD COLUMN since timestamptz NOT NULL DEFAULT now();

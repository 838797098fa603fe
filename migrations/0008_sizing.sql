-- The reference below would hold up the writes of pools behind it.
SET LOCAL lock_timeout = '100ms';

-- The pods that callers have lately asked of pools with `autoWarm`. Caches only add rows, and a plan takes them away.
CREATE TABLE arrivals (
    pool_uid text COLLATE "C" NOT NULL,
    at       timestamptz NOT NULL,
    hits     integer NOT NULL,
    misses   integer NOT NULL
);
CREATE INDEX arrivals_by_pool ON arrivals (pool_uid);

-- What such a pool has learned, as JSON. Only a plan writes it, under the pool's lock.
CREATE TABLE sizings (
    pool_uid text COLLATE "C" PRIMARY KEY REFERENCES pools ON DELETE CASCADE,
    learned  text NOT NULL
);
-- In its row, each version is pruned without a vacuum.
ALTER TABLE sizings ALTER COLUMN learned SET STORAGE MAIN;

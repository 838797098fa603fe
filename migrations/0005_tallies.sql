LOCK pods IN SHARE UPDATE EXCLUSIVE MODE;
SET LOCAL lock_timeout = '100ms';

-- The sum of `counted` over a large pool's pods. Only a plan writes either, under the pool's lock.
CREATE TABLE tallies (
    pool_uid     text COLLATE "C" PRIMARY KEY REFERENCES pools ON DELETE CASCADE,
    tally        jsonb NOT NULL,
    -- The pool's spec when all its pods were last read, less what no entry depends on; and when that was.
    basis        jsonb NOT NULL,
    recounted_at timestamptz NOT NULL
);

-- The plan takes a pod out of the tally long before its row is purged. Should a counted row go all the same, the pool
-- is counted anew.
CREATE FUNCTION ask_recount_of_pool() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pools SET recounts_asked = recounts_asked + 1 WHERE uid = OLD.pool_uid AND gone_at IS NULL;
    RETURN NULL;
END $$;

ALTER TABLE pods
    -- What it adds to its pool's tally, and the `version` of which that is true.
    ADD COLUMN counted         jsonb,
    ADD COLUMN counted_version bigint;
CREATE TRIGGER counted_pod_purged AFTER DELETE ON pods
    FOR EACH ROW WHEN (OLD.counted IS NOT NULL) EXECUTE FUNCTION ask_recount_of_pool();

-- Grants must go on during a migration, however large the history. So a migration changes one busy table at most,
-- rewrites and indexes none that holds history, and waits only a moment for a lock that grants would queue behind:
-- the cache tries again. The first lock holds up no grant, and ends an autovacuum that would be in the way.
-- Indexes on these tables are built in the background, by shared/store/src/indexes.rs.
LOCK leases IN SHARE UPDATE EXCLUSIVE MODE;
SET LOCAL lock_timeout = '100ms';

ALTER TABLE leases
    -- The key of the batch that it came in. Its own `key` is then null.
    ADD COLUMN batch_key text COLLATE "C",
    -- Its pool's count of quiet pods has taken note of it.
    ADD COLUMN counted   boolean NOT NULL DEFAULT false,
    -- The indexes of live leases keep an entry for each ended one until a vacuum.
    SET (autovacuum_vacuum_scale_factor = 0.05);

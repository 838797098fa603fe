-- The size of the history, in slices of rows that ended one after another. A row is measured once, so a cache finds
-- what no longer fits without reading the rest.
CREATE TABLE history_slices (
    kind         text NOT NULL,
    -- The sum of the slices before it. Two caches that measure the same rows arrive at the same key, and one loses.
    bytes_before bigint NOT NULL,
    bytes        bigint NOT NULL,
    -- When its last row ended.
    until        timestamptz NOT NULL,
    -- Events are measured in the order of their IDs.
    last_event   bigint,
    PRIMARY KEY (kind, bytes_before)
);
CREATE INDEX history_slices_by_age ON history_slices (kind, until);

-- Format 5. A job's options may now hold its pools, priority and name.

-- A client's pools and limits, or a pool's price.
CREATE TABLE terms (
    login TEXT PRIMARY KEY,
    terms BLOB NOT NULL
) WITHOUT ROWID;

-- The bytes of a job's inputs or, once it has ended, of its result. An older job has NULL until
-- its client's total is first needed.
ALTER TABLE jobs ADD COLUMN stored INTEGER;

-- Seconds of slots, by the Unix time at which their quarter of an hour began. Pruning leaves them.
CREATE TABLE usage (
    period   INTEGER NOT NULL,
    pool     TEXT NOT NULL,
    client   TEXT NOT NULL,
    price    REAL NOT NULL, -- -1 if the pool had none
    accepted REAL NOT NULL,
    wasted   REAL NOT NULL,
    PRIMARY KEY (period, pool, client, price)
) WITHOUT ROWID;

-- Seconds of running attempts. Those that an owner finds here when it starts were wasted.
CREATE TABLE undecided_work (
    job     TEXT NOT NULL,
    pool    TEXT NOT NULL,
    client  TEXT NOT NULL,
    seconds REAL NOT NULL,
    PRIMARY KEY (job, pool)
) WITHOUT ROWID;

-- Format 1 of the ledger. Columns of type BLOB hold msgpack.
CREATE TABLE parties (
    login    TEXT PRIMARY KEY,
    party    BLOB NOT NULL,
    state    TEXT NOT NULL DEFAULT 'active',
    reason   TEXT NOT NULL DEFAULT '',
    accepted INTEGER NOT NULL DEFAULT 0,
    rejected INTEGER NOT NULL DEFAULT 0,
    lost     INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE jobs (
    position        INTEGER PRIMARY KEY,
    id              TEXT NOT NULL UNIQUE,
    client          TEXT NOT NULL,
    kind            TEXT NOT NULL,
    idempotency_key TEXT,
    deadline        REAL,
    submission      BLOB NOT NULL,
    state           TEXT NOT NULL DEFAULT 'queued',
    ended           REAL,
    ending          BLOB,
    UNIQUE (client, idempotency_key)
);
CREATE INDEX jobs_by_state ON jobs (state, kind, position);
CREATE INDEX jobs_by_deadline ON jobs (deadline) WHERE ended IS NULL AND deadline IS NOT NULL;

CREATE TABLE inputs (
    job    TEXT PRIMARY KEY REFERENCES jobs (id),
    inputs BLOB NOT NULL
);

CREATE TABLE attempts (
    job      TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    number   INTEGER NOT NULL,
    attempt  BLOB NOT NULL,
    verdicts BLOB NOT NULL,
    PRIMARY KEY (job, number)
) WITHOUT ROWID;

-- AUTOINCREMENT, so that pruning never lets a number be used again.
CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    job    TEXT REFERENCES jobs (id) ON DELETE CASCADE,
    event  BLOB NOT NULL
);
CREATE INDEX events_by_job ON events (job);

-- Operators' recent requests, so that a replayed one changes nothing.
CREATE TABLE requests (
    id      TEXT PRIMARY KEY,
    time    REAL NOT NULL,
    changed INTEGER NOT NULL
) WITHOUT ROWID;

-- Format 6. A party may now be a viewer or the gateway.

-- Bearer tokens, by their hash.
CREATE TABLE tokens (
    id     TEXT PRIMARY KEY,
    client TEXT NOT NULL,
    token  BLOB NOT NULL
) WITHOUT ROWID;
CREATE INDEX tokens_by_client ON tokens (client);

CREATE TABLE webhooks (
    name      TEXT PRIMARY KEY,
    webhook   BLOB NOT NULL,
    delivered INTEGER NOT NULL DEFAULT 0,
    abandoned INTEGER NOT NULL DEFAULT 0,
    error     TEXT NOT NULL DEFAULT ''
);

-- The messages that no receiver has acknowledged yet. Pruning their jobs leaves them.
CREATE TABLE webhook_messages (
    id       TEXT NOT NULL UNIQUE,
    webhook  TEXT NOT NULL REFERENCES webhooks (name) ON DELETE CASCADE,
    body     BLOB NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0,
    due      REAL NOT NULL
);
CREATE INDEX webhook_messages_by_due ON webhook_messages (webhook, due);

-- So that a page of one client's jobs, or of those in one state, reads no others.
DROP INDEX jobs_by_state;
CREATE INDEX jobs_by_state ON jobs (state, position, client);
CREATE INDEX jobs_by_client ON jobs (client, position);

-- So that the dashboard finds the latest rejected and lost attempts at once; see recent.py.
CREATE INDEX events_rejected ON events (number)
    WHERE instr(event, x'a6616374696f6eb0617474656d70742e72656a6563746564');
CREATE INDEX events_lost ON events (number)
    WHERE instr(event, x'a6616374696f6eac617474656d70742e6c6f7374');

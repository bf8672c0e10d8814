-- Format 7. Each `folder` lies under state/studies/, and holds keys or ciphertexts.
CREATE TABLE studies (
    id      TEXT PRIMARY KEY,
    analyst TEXT NOT NULL,
    name    TEXT NOT NULL,
    terms   BLOB NOT NULL, -- JSON, as in terms.json
    created REAL NOT NULL,
    folder  TEXT NOT NULL,
    keys    BLOB NOT NULL,
    closed  INTEGER NOT NULL DEFAULT 0,
    UNIQUE (analyst, name)
);

CREATE TABLE contributions (
    study  TEXT NOT NULL REFERENCES studies (id) ON DELETE CASCADE,
    site   TEXT NOT NULL,
    folder TEXT NOT NULL,
    rows   BLOB NOT NULL,
    PRIMARY KEY (study, site)
) WITHOUT ROWID;

-- The charges against a study's budget. Their jobs hold the answers, and are not pruned.
CREATE TABLE questions (
    study  TEXT NOT NULL REFERENCES studies (id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    share  INTEGER NOT NULL,
    job    TEXT NOT NULL UNIQUE REFERENCES jobs (id),
    PRIMARY KEY (study, number)
) WITHOUT ROWID;

-- Format 3. A dataset's contents begin with a page of zeros; see entries.py.
CREATE TABLE datasets (
    id       TEXT PRIMARY KEY,
    client   TEXT NOT NULL,
    name     TEXT NOT NULL,
    status   BLOB NOT NULL,
    contents BLOB NOT NULL,
    UNIQUE (client, name)
);

-- The dataset of an open job, which cannot be removed until this row is gone.
ALTER TABLE inputs ADD COLUMN dataset TEXT REFERENCES datasets (id);
CREATE INDEX inputs_by_dataset ON inputs (dataset) WHERE dataset IS NOT NULL;

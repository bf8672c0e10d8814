-- Format 2. Inputs, endings and checkpoints may begin with a page of zeros; see entries.py.

-- An event of a job names the client that submitted it; other events have NULL.
ALTER TABLE events ADD COLUMN client TEXT;
UPDATE events SET client = (SELECT client FROM jobs WHERE id = events.job) WHERE job IS NOT NULL;
CREATE INDEX events_by_client ON events (client);

-- Where an open job can resume.
CREATE TABLE checkpoints (
    job        TEXT PRIMARY KEY REFERENCES jobs (id),
    checkpoint BLOB NOT NULL
);

-- So that each batch of a prune finds its jobs without reading the others.
CREATE INDEX jobs_by_end ON jobs (ended) WHERE ended IS NOT NULL;

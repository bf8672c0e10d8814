"""Deletes ended jobs in batches small enough for a disk that is nearly full."""

from vericlust_owner.ledger.database import Database, DiskFullError

# Deleted rows are overwritten through the write-ahead log, so a batch needs its own size free.
_PRUNE_JOBS = 64
_PRUNE_BYTES = 2**19


def prune_batch(database: Database, ended_before: float) -> list[str]:
    """Delete and commit one batch, and return its ids. No transaction may be open."""
    database.shrink()  # The last batch's pages make room for this one.
    jobs, room = [], _PRUNE_BYTES
    for job, size in database.read(
        "SELECT id, length(submission) + length(ending) FROM jobs"
        " WHERE ended <= ? AND id NOT IN (SELECT job FROM questions) ORDER BY ended LIMIT ?",
        *(ended_before, _PRUNE_JOBS),
    ):
        if room > 0:
            jobs.append(job)
            room -= size
    try:
        for job in jobs:
            database.write("DELETE FROM jobs WHERE id = ?", job)
        database.commit()
    except DiskFullError:
        database.rollback()
        raise
    return jobs

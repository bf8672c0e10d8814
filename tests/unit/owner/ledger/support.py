"""Jobs for a ledger, without an owner."""

import errno
import shutil

from vericlust_common.protocol.events import Event
from vericlust_common.protocol.payloads import Blob, Manifest, WirePayload
from vericlust_common.protocol.records import DatasetStatus, JobOptions, JobState
from vericlust_owner.ledger import DatasetContents, DatasetEntry, Ending, Inputs, Submission


def saved_payload(contents, folder=None):
    """One array: inline, or in a file in `folder`."""
    ref = Blob(contents).ref
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ref.sha256).write_bytes(contents)
    return WirePayload(b"", {"rows": ref}, {} if folder else {ref.sha256: contents})


def add_job(ledger, job, rows=b"rows", client="c", kind="kmeans", folder=None):
    saved = saved_payload(rows, folder)
    request = Manifest(b"", saved.blobs)
    submission = Submission(
        job=job, client=client, kind=kind, time=0, options=JobOptions(), request=request
    )
    ledger.add_job(submission, Inputs(saved))
    ledger.add_event(Event(action="job.submitted", job=job))


def add_job_on_dataset(ledger, job, rows, folder):
    saved, name = saved_payload(rows, folder), folder.name
    sizes = {"rows": len(rows), "columns": 1, "shards": 1, "size": len(rows)}
    status = DatasetStatus(name=name, id=name, client="c", dtype="uint8", added=0, **sizes)
    ledger.add_dataset(DatasetEntry(status, DatasetContents(rows=saved, attachment=None, tops=[])))
    submission = Submission(
        job=job, client="c", kind="kmeans", time=0, options=JobOptions(), request=saved
    )
    ledger.add_job(submission, Inputs(saved, dataset=name))


def end_job(ledger, job, result=b"result"):
    ledger.end_job(job, JobState.ACCEPTED, Ending(result=saved_payload(result)))


def ledger_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.glob("ledger.sqlite*"))


def fill(disk):
    with (disk / "filler").open("ab", buffering=0) as file:
        try:
            for _ in range(shutil.disk_usage(disk).total // 2**20 + 2):
                file.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    assert shutil.disk_usage(disk).free == 0

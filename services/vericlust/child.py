"""Runs one embedded job in a child process, so that all its memory is returned when it ends.

Pyfhel frees nothing, and a notebook or a parameter search would grow by gigabytes. This is no
isolation: owner, worker and verifier still share the child. Both ends are ours, so they pickle.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from vericlust.arrays import as_rows
from vericlust.embedded import Embedded
from vericlust.jobs import Job, Outcome, checked_options
from vericlust_common.errors import UnfinishedError, VericlustError
from vericlust_common.protocol.records import Event, JobOptions

_MOST_COPIED_BYTES = 2**30
"""A copy of larger rows, which are likely a memory map, would cost more than it saves."""


def run_in_child(
    job: Job,
    options: JobOptions | None,
    threads: int | None,
    on_event: Callable[[Event], None] | None,
) -> Outcome:
    """Raises what `Embedded.run` does."""
    job = replace(job, rows=as_rows(job.rows))
    job.request()  # What cannot be a job may not pickle either.
    if job.rows.nbytes > _MOST_COPIED_BYTES:
        return Embedded(threads=threads).run(job, options, on_event)
    order = replace(job, attachment=None), checked_options(options), threads
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin
        assert child.stdout
        try:
            with suppress(BrokenPipeError), child.stdin:
                pickle.dump(order, child.stdin, pickle.HIGHEST_PROTOCOL)
            while isinstance(reply := pickle.load(child.stdout), Event):
                if on_event:
                    on_event(reply)
        except (EOFError, pickle.UnpicklingError) as error:
            raise UnfinishedError(f"the job's process died with status {child.wait()}") from error
        finally:
            child.kill()
            child.wait()
    if isinstance(reply, VericlustError):
        raise reply
    outcome: Outcome = replace(reply, attachment=job.attachment)
    return outcome


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # An orphan ends at its next event.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.

    def reply(message: Event | Outcome | VericlustError) -> None:
        pickle.dump(message, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    job, options, threads = pickle.load(sys.stdin.buffer)
    try:
        reply(Embedded(threads=threads).run(job, options, reply))
    except VericlustError as error:
        reply(error)


if __name__ == "__main__":
    _serve()

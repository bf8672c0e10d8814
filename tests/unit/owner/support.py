"""The owner's parts with a real ledger and real files, but no Redis, threads or workers."""

import time

import numpy as np

from tests.integration import toy_kind
from vericlust_common import kinds
from vericlust_common.protocol import keyspace, signing
from vericlust_common.protocol.credentials import Credential, Endpoint
from vericlust_common.protocol.messages import Presence, TaskMessage
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.receipts import PublicKeys
from vericlust_common.protocol.records import JobOptions
from vericlust_common.runtime.handlers import run_task
from vericlust_owner.execution import Recorder, TaskExecutor, admit
from vericlust_owner.files import JobFiles
from vericlust_owner.loop import Loop
from vericlust_owner.scheduling import Policy, Scheduler, stimuli
from vericlust_owner.state import StateFolder
from vericlust_verifier.handler import Verifier
from vericlust_worker.handler import handle_honestly

NUMBERS = np.arange(10_000)[::-1]  # Too many to lie in the ledger.


def request(numbers=NUMBERS):
    return Payload.of({"kind": "sort"}, numbers=numbers)


class SteppedLoop(Loop):
    """Does background work on the test's thread, when the loop next makes its calls."""

    def in_background(self, work, then):
        self.call(lambda: self.call(then, work()))


class Tasks(dict):
    """A transport that keeps the open tasks by lease."""

    def send(self, task):
        self[task.lease] = task

    def close(self, closing):
        del self[closing.lease]


class Parts:
    """An executor with one pool, `a`, for the toy kind."""

    def __init__(self, folder, monkeypatch):
        monkeypatch.setattr(kinds, "all_kinds", lambda: {"sort": toy_kind.KIND})
        self.state = StateFolder(folder / "state")
        self.state.create()
        self.ledger, self.loop, self.tasks = self.state.open_ledger(), SteppedLoop(), Tasks()
        self.files = JobFiles(self.state, self.ledger, self.loop)
        self.key, self.verifier = signing.new_key(), Verifier(signing.new_key(), signing.new_key())
        self.keys = PublicKeys(*map(signing.public_key, (self.key, self.verifier.signing_key)))
        self.listeners = []
        self.pool = self.credential("pool", "a")
        self.ledger.put_party(self.pool.party())
        self.executor = TaskExecutor(
            scheduler=Scheduler(Policy(), time.time),
            recorder=Recorder(self.ledger, self.key, self.keys, True, self._on_event),
            transport=self.tasks,
            files=self.files,
            background=self.loop,
            seal_key=self.verifier.seal_key,
        )
        self._start()

    def credential(self, role, name):
        return Credential.issue(role, name, Endpoint(address=""), self.keys)

    def submit(self):
        job = keyspace.new_id()
        self.executor.submit(*admit(job, "c", request(), JobOptions(), self.files.of_job(job)))
        return job

    def restart(self):
        self.tasks.clear()
        self.executor.reset(Scheduler(Policy(), time.time))
        self._start()

    def turn(self):
        """Do all that the owner can do without workers."""
        while not self.loop.idle:
            self.loop.run_calls()
        self.ledger.commit()
        self.loop.committed()

    def run_next_task(self):
        self.turn()
        task = next(iter(self.tasks.values()))
        fields = {name: getattr(task, name) for name in ("lease", "job", "attempt", "pool", "kind")}
        run_task(
            self.verifier if task.login == keyspace.VERIFIER else handle_honestly,
            TaskMessage(**fields, payload=task.payload.wire),
            task.payload,
            worker="w",
            threads=1,
            send=lambda *result: self.executor.receive_result(task.login, *result),
        )

    def finish(self, job):
        self.turn()
        while self.tasks:
            self.run_next_task()
            self.turn()
        return self.ledger.job(job)

    def stored(self):
        """The names of all arrays on disk, once what is due has been deleted."""
        self.turn()
        self.files.close()
        return [path.name for path in (self.state.path / "jobs").rglob("*") if path.is_file()]

    def close(self):
        self.files.close()
        self.ledger.close()
        self.state.unlock()

    def _start(self):
        self.executor.load()
        self.executor.handle(stimuli.Resumed())
        for login in ("pool:a", keyspace.VERIFIER):
            presence = Presence(worker="w", slots=1, kinds=frozenset(["sort"]))
            self.executor.handle(stimuli.MessageReceived(login, presence))

    def _on_event(self, event):
        for listener in self.listeners:
            listener(event)

"""The owner's request handlers, without Redis."""

import time

from tests.unit.owner.support import NUMBERS, request
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.records import JobOptions
from vericlust_common.storage import MemoryStore, TransitError
from vericlust_owner.api import AdminApi, Caller, JobApi, RequestHandler, TransferApi, WatchApi
from vericlust_owner.staging import Staging


class Uploads(MemoryStore):
    def get(self, ref):
        if ref.sha256 not in self._blobs:
            raise TransitError("an array is missing")
        return super().get(ref)

    def delete(self, refs):
        for ref in refs:
            self._blobs.pop(ref.sha256, None)


class Api:
    """The owner's requests, as the operator `boss` and the submitters `x` and `y` make them."""

    def __init__(self, owner):
        self.owner, self.requests, self.uploads = owner, RequestHandler(owner.loop), Uploads()
        shared = {
            "requests": self.requests,
            "ledger": owner.ledger,
            "files": owner.files,
            "executor": owner.executor,
        }
        self.watches = WatchApi(self.requests, owner.ledger, owner.executor.why_waiting)
        owner.listeners.append(self.watches.on_event)
        self.staging = staging = Staging(owner.state.path / "staging", owner.files.checked)
        jobs = JobApi(**shared, staging=staging, require_room=lambda size: None, max_queued=2)
        admin = AdminApi(
            **shared,
            state=owner.state,
            require_free_names=lambda party: None,
            on_parties_changed=lambda: None,
        )
        del shared["executor"]
        transfers = TransferApi(**shared, staging=staging, has_room=lambda size: True)
        self.requests.add_routes(transfers.routes())
        self.requests.add_routes(jobs.routes() | admin.routes() | self.watches.routes())

    def send(self, body, by="boss", id=None, age=0):
        """Return the list that the replies will come to."""
        party = self.owner.credential("operator" if by == "boss" else "submitter", by).party()
        replies, id = [], id or keyspace.new_id()
        caller = Caller(party, id, replies.append, lambda: self.uploads, None)
        self.requests.handle(caller, wire.Request(id=id, sent=time.time() - age, body=body))
        return replies

    def ask(self, body, **how):
        replies = self.send(body, **how)
        self.owner.turn()
        (reply,) = replies
        return reply

    def upload(self, numbers=NUMBERS, **options):
        return wire.Submit(
            request=self.uploads.save(request(numbers)), options=JobOptions(**options)
        )

    def submit(self, by="x"):
        return self.ask(self.upload(), by=by).status.job

    def jobs(self, by="boss"):
        return [each.job for each in self.ask(wire.ListJobs(), by=by).jobs]

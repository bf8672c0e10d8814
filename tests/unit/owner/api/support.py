"""The owner's request handlers, without Redis."""

import time

from tests.unit.owner.support import NUMBERS, request
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.records import JobOptions
from vericlust_common.storage import MemoryStore, TransitError
from vericlust_owner.api import (
    AdminApi,
    Caller,
    JobApi,
    RequestHandler,
    TokenApi,
    TransferApi,
    WatchApi,
    WebhookApi,
)
from vericlust_owner.staging import Staging

ROLES = {"boss": "operator", "viewer": "viewer", "gateway": "gateway"}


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
        self.tokens = TokenApi(ledger=owner.ledger, public_key=lambda party: party.public_key)
        self.webhooks = WebhookApi(ledger=owner.ledger)
        self.requests = RequestHandler(owner.loop, self.tokens.authenticate)
        self.owner, self.uploads = owner, Uploads()
        shared = {
            "requests": self.requests,
            "ledger": owner.ledger,
            "files": owner.files,
            "executor": owner.executor,
        }
        self.watches = WatchApi(self.requests, owner.ledger, owner.executor.why_waiting)
        owner.listeners += [self.watches.on_event, self.webhooks.on_event]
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
        self.requests.add_routes(transfers.routes() | self.tokens.routes() | self.webhooks.routes())
        self.requests.add_routes(jobs.routes() | admin.routes() | self.watches.routes())

    def party(self, name):
        """The one that `enroll` put in the ledger, or else one with new keys."""
        role = ROLES.get(name, "submitter")
        entry = self.owner.ledger.parties().get(keyspace.login(role, name))
        return entry.party if entry else self.owner.credential(role, name).party()

    def enroll(self, *names):
        for name in names:
            credential = self.owner.credential(ROLES.get(name, "submitter"), name)
            self.owner.ledger.put_party(credential.party())

    def send(self, body, by="boss", id=None, age=0, token=""):
        """Return the list that the replies will come to."""
        party = self.party(by)
        replies, id = [], id or keyspace.new_id()
        caller = Caller(party, id, replies.append, lambda: self.uploads, None)
        self.requests.handle(
            caller, wire.Request(id=id, sent=time.time() - age, body=body, token=token)
        )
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

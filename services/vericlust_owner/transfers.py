"""Moving a job's arrays between a client and the owner's disk. It runs outside the loop."""

from vericlust_common.protocol.messages import FetchedResult, Submit, WirePayload
from vericlust_common.protocol.payloads import Payload
from vericlust_common.shipping import INLINE_BLOB_BYTES
from vericlust_owner.admission import admit
from vericlust_owner.ledger import Inputs, JobEntry, Submission
from vericlust_owner.replies import Caller
from vericlust_owner.store import Folder


def take_in(caller: Caller, submit: Submit, folder: Folder) -> tuple[Submission, Inputs]:
    """Store and validate a request, or leave nothing of it. Raises InputError or TransitError."""
    depot = caller.uploads()

    def take(shipment: WirePayload) -> Payload:
        """Large blobs go to disk chunk by chunk, and are never in memory whole."""
        blobs = {
            name: blob.held()
            if blob.ref.size <= INLINE_BLOB_BYTES
            else folder.write(blob.ref, depot.stream(shipment, blob.ref))
            for name, blob in depot.receive(shipment).blobs.items()
        }
        return Payload(shipment.params, blobs)

    try:
        try:
            request = take(submit.request)
            attachment = folder.save(take(submit.attachment)) if submit.attachment else None
        finally:
            depot.discard(submit.request, submit.attachment)
        submission, admitted = admit(caller.request, caller.name, request, submit.options)
        return submission, Inputs(folder.save(admitted), attachment)
    except Exception:
        folder.keep_only()
        raise


def hand_out(caller: Caller, entry: JobEntry, folder: Folder) -> FetchedResult:
    assert entry.ending.receipt
    depot = caller.downloads()
    try:
        result, attachment = (
            depot.send(folder.load(saved)) if saved else None
            for saved in (entry.ending.result, entry.ending.attachment)
        )
    except Exception:
        depot.discard()
        raise
    return FetchedResult(receipt=entry.ending.receipt, result=result, attachment=attachment)

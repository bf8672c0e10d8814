"""Moving a job's arrays between a client and the owner's disk. It runs outside the loop."""

from vericlust_common.messages import Delivery, Shipment, Submit
from vericlust_common.parcels import Parcel
from vericlust_owner.admission import admit
from vericlust_owner.entries import JobEntry, Submission
from vericlust_owner.replies import Caller
from vericlust_owner.store import Folder


def take_in(caller: Caller, submit: Submit, folder: Folder) -> Submission:
    """Store and validate a request, or leave nothing of it. Raises InputError or TransitError."""
    depot = caller.uploads()

    def store(shipment: Shipment) -> Parcel:
        for ref in shipment.blobs.values():
            folder.write(ref, depot.stream(shipment, ref))
        return folder.load(shipment)

    try:
        try:
            request = store(submit.request)
            attachment = store(submit.attachment) if submit.attachment else None
        finally:
            depot.discard(submit.request, submit.attachment)
        submission, admitted = admit(
            caller.request, caller.name, request, submit.options, attachment
        )
        folder.save(admitted)
    except Exception:
        folder.keep_only()
        raise
    return submission


def hand_out(caller: Caller, entry: JobEntry, folder: Folder) -> Delivery:
    assert entry.ending.receipt
    depot = caller.downloads()
    try:
        result, attachment = (
            depot.send(folder.load(manifest)) if manifest else None
            for manifest in (entry.ending.result, entry.submission.attachment)
        )
    except Exception:
        depot.discard()
        raise
    return Delivery(receipt=entry.ending.receipt, result=result, attachment=attachment)

"""Checks the labels of the hidden trap rows. It needs no data, only the attempt's secret."""

import numpy as np

from vericlust_common.kmeans.params import ResultClaim
from vericlust_common.kmeans.tickets import Ticket
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Payload
from vericlust_verifier.kmeans.cases import Rejection


def check(claim: Payload, params: ResultClaim, secret: bytes) -> Finding:
    """Raises Rejection or MalformedError."""
    ticket = Ticket.unseal(secret, params.results[0].ticket)
    labels = claim.array("labels", "int32", (ticket.rows,))
    if wrong := int(np.count_nonzero(labels[ticket.positions()] != ticket.settled_labels())):
        raise Rejection(
            f"{wrong:,} of {ticket.traps:,} hidden trap rows "
            f"{'has' if wrong == 1 else 'have'} the wrong label, so the pool stopped before "
            f"iteration {ticket.theta:,} or altered its result.",
            wrong_traps=wrong,
            traps=ticket.traps,
        )
    return Finding(
        accepted=True,
        check="traps",
        statement=f"All {ticket.traps:,} hidden trap rows have the labels that take "
        f"{ticket.theta:,} iterations to reach, so a pool that treats all rows alike ran at "
        "least that many.",
        caveat="No real row was checked. A pool passes if it stops at any later iteration, or "
        "if it tells the traps from the data.",
        figures={"traps": ticket.traps, "theta": ticket.theta},
    )

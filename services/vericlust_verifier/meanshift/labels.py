"""Check the labels that a pool's encrypted distances gave.

The pool measured from each row to each dust, and the owner combined those into distances to places
at or very near the modes. Labels are held to those places, so that the pool gains no room from
their offset. The finding's tolerance adds it, and so is true of the modes.
"""

import math

import numpy as np

from vericlust_common.chunks import row_chunks
from vericlust_common.meanshift.geometry import squared_distances
from vericlust_common.meanshift.params import LabelClaim
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Payload
from vericlust_verifier.meanshift.noise import distance_tolerance, stated

CHECK = "labels"


def check_labels(claim: Payload, params: LabelClaim) -> Finding:
    """Accept if every point has the label of its nearest mode, within the noise of CKKS."""
    points, modes = claim.array("points"), claim.array("modes")
    labels = claim.array("labels", "int32", (len(points),))
    coefficients = claim.array("coefficients")
    places = coefficients @ claim.array("dusts")
    # Comparing two places adds up the noise of all the distances in which they differ.
    terms = squared_distances(coefficients, coefficients).max(initial=2)
    allowed, offset = math.sqrt(terms) * distance_tolerance(params), 0.0
    for chunk in row_chunks(len(points), len(modes)):
        squared = squared_distances(points[chunk], places)
        own = np.take_along_axis(squared, labels[chunk, None], axis=1)[:, 0]
        if (own > squared.min(axis=1) + allowed).any():
            statement = "Some rows are not labelled with their nearest cluster center."
            return Finding(accepted=False, check=CHECK, statement=statement)
        offset = max(
            offset, np.ptp(squared - squared_distances(points[chunk], modes), axis=1).max()
        )
    tolerance = stated(allowed + offset)
    return Finding(
        accepted=True,
        check=CHECK,
        statement=(
            f"Each of {len(points):,} encrypted rows is labelled with its nearest cluster center, "
            f"to within {tolerance:g} in squared distance, on a scale where the data is 1 across."
        ),
        caveat="A row that is about as near to two centers may have either label.",
        figures={"label_tolerance": tolerance},
    )

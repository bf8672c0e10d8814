"""Check the labels that a pool's encrypted distances gave."""

import math

import numpy as np

from vericlust_common.chunks import row_chunks
from vericlust_common.meanshift.geometry import squared_distances
from vericlust_common.meanshift.params import LabelClaim
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Payload
from vericlust_verifier.meanshift.noise import MARGIN, stated

CHECK = "labels"


def check_labels(claim: Payload, params: LabelClaim) -> Finding:
    """Accept if every point has the label of its nearest mode, within the noise of CKKS."""
    points, modes = claim.array("points"), claim.array("modes")
    labels = claim.array("labels", "int32", (len(points),))
    # Two distances are compared. Each was rescaled once, from offsets of two noisy values.
    deviation = (
        params.profile.noise * math.sqrt(2 * (1 + 8 * params.stretch**2)) / params.stretch**2
    )
    tolerance = stated(MARGIN * deviation)
    for chunk in row_chunks(len(points), len(modes)):
        squared = squared_distances(points[chunk], modes)
        own = np.take_along_axis(squared, labels[chunk, None], axis=1)[:, 0]
        if (own > squared.min(axis=1) + tolerance).any():
            statement = "Some rows are not labelled with their nearest cluster center."
            return Finding(accepted=False, check=CHECK, statement=statement)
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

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
            statement = "Some rows are not labelled with their nearest mode."
            return Finding(accepted=False, check=CHECK, statement=statement)
    return Finding(
        accepted=True,
        check=CHECK,
        statement=(
            f"Each of {len(points):,} encrypted rows is labelled with its nearest mode, to within "
            f"{tolerance:g} in squared distance, where the rows span 1."
        ),
        caveat="A row that is about as near to two modes may have either label.",
        figures={"label_tolerance": tolerance},
    )

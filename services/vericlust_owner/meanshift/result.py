"""Build a job's result from its modes: rounded centers, labels and a summary."""

import math
from collections.abc import Sequence

import numpy as np

from vericlust_common.meanshift.geometry import nearest_center
from vericlust_common.meanshift.spec import MeanShiftSpec, MeanShiftSummary
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_owner.meanshift.choices import mode_of
from vericlust_owner.meanshift.fitting import LABEL_TOLERANCE, refined
from vericlust_owner.meanshift.modes import disagreement
from vericlust_owner.meanshift.prepared_data import PreparedData
from vericlust_owner.meanshift.procedure import Circuit, labels_apart


class ResultBuilder:
    """Turns modes into rounded centers in the rows' units, and those into the result."""

    def __init__(self, rows: Array, data: PreparedData, circuit: Circuit, modes: Array) -> None:
        self._rows, self._data, self._circuit, self._modes = rows, data, circuit, modes
        self.centers = self._rounded(data.transform.rows(modes))

    def payload(
        self,
        spec: MeanShiftSpec,
        shifts: int,
        pool_labels: Array | None,
        warnings: Sequence[str] = (),
    ) -> Payload:
        """Label the rows and return the result.

        `shifts` counts the exchanges so far. A pool's labels leave out the outliers.
        """
        rows, data, circuit = self._rows, self._data, self._circuit
        if pool_labels is None:
            labels = nearest_center(rows, self.centers)
        else:
            places = data.outliers - np.arange(len(data.outliers))
            labels = np.insert(
                pool_labels, places, nearest_center(rows[data.outliers], self.centers)
            )
        further = refined(data, self._modes, circuit.kernel.bandwidth)
        assert spec.bandwidth is not None
        summary = MeanShiftSummary(
            rows=len(rows),
            columns=rows.shape[1],
            clusters=len(self.centers),
            outliers=len(data.outliers),
            bandwidth=spec.bandwidth,
            mode=mode_of(spec),
            kernel=spec.kernel,
            labelling=spec.labelling,
            components=None if data.transform.basis is None else spec.components,
            rounds=circuit.climbs + shifts,
            exchanges=shifts + labels_apart(spec, circuit),
            profile=str(circuit.profile),
            settled=disagreement(self._modes, further, data.uniform_sample) <= LABEL_TOLERANCE,
            warnings=list(warnings),
        )
        return Payload.of(summary, labels=labels, centers=self.centers, outliers=data.outliers)

    def _rounded(self, centers: Array) -> Array:
        """Round the centers well above the noise of decryption, which could reveal the key."""
        transform = self._data.transform
        digits = -math.floor(math.log10(self._circuit.kernel.bandwidth * transform.unit / 100))
        rounded = np.array([[round(value, digits) for value in row] for row in centers.tolist()])
        # A column that hardly varies would be rounded to a value that it never has.
        flat = np.ptp(transform.rows(self._data.uniform_sample), axis=0) < 10.0**-digits
        return np.where(flat, transform.origin, rounded + 0.0)

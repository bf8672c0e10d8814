"""What the user gets from the modes: rounded centers, labels and a summary."""

import math
from collections.abc import Sequence

import numpy as np

from vericlust_common.meanshift.geometry import nearest_center
from vericlust_common.meanshift.spec import MeanShiftSpec, MeanShiftSummary
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_owner.meanshift.fitting import SETTLED, refined
from vericlust_owner.meanshift.modes import disagreement
from vericlust_owner.meanshift.planning import mode_of
from vericlust_owner.meanshift.procedure import Circuit
from vericlust_owner.meanshift.scene import Scene


class Release:
    def __init__(self, rows: Array, scene: Scene, circuit: Circuit, modes: Array) -> None:
        self._rows, self._scene, self._circuit, self._modes = rows, scene, circuit, modes
        self.centers = self._rounded(scene.frame.rows(modes))

    def payload(
        self,
        spec: MeanShiftSpec,
        shifts: int,
        pool_labels: Array | None,
        warnings: Sequence[str] = (),
    ) -> Payload:
        """`shifts` counts the exchanges so far. A pool's labels leave out the outliers."""
        rows, scene, circuit = self._rows, self._scene, self._circuit
        if pool_labels is None:
            labels = nearest_center(rows, self.centers)
        else:
            places = scene.outliers - np.arange(len(scene.outliers))
            labels = np.insert(
                pool_labels, places, nearest_center(rows[scene.outliers], self.centers)
            )
        further = refined(scene, self._modes, circuit.kernel.bandwidth)
        assert spec.bandwidth is not None
        summary = MeanShiftSummary(
            rows=len(rows),
            columns=rows.shape[1],
            clusters=len(self.centers),
            outliers=len(scene.outliers),
            bandwidth=spec.bandwidth,
            mode=mode_of(spec),
            kernel=spec.kernel,
            labelling=spec.labelling,
            components=None if scene.frame.basis is None else spec.components,
            rounds=circuit.climbs + shifts,
            exchanges=shifts + (pool_labels is not None),
            profile=str(circuit.profile),
            settled=disagreement(self._modes, further, scene.poll) <= SETTLED,
            warnings=list(warnings),
        )
        return Payload.of(summary, labels=labels, centers=self.centers, outliers=scene.outliers)

    def _rounded(self, centers: Array) -> Array:
        """Keep only digits well above the noise of decryption, which would tell of the key."""
        frame = self._scene.frame
        digits = -math.floor(math.log10(self._circuit.kernel.bandwidth * frame.unit / 100))
        rounded = np.array([[round(value, digits) for value in row] for row in centers.tolist()])
        # A column that hardly varies would be rounded to a value that it never has.
        flat = np.ptp(frame.rows(self._scene.poll), axis=0) < 10.0**-digits
        return np.where(flat, frame.origin, rounded + 0.0)

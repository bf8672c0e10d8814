"""Find the cheapest circuit whose plaintext twin gives the answer of exact mean-shift."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.meanshift.geometry import squared_distances
from vericlust_common.meanshift.kernel import DEPTHS, Kernel, narrowest
from vericlust_common.meanshift.layout import power_of_two
from vericlust_common.meanshift.profile import Profile
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.payloads import Array
from vericlust_owner.meanshift.modes import converged, disagreement, populous
from vericlust_owner.meanshift.procedure import Circuit, Request, rehearse
from vericlust_owner.meanshift.scene import Scene
from vericlust_owner.meanshift.workload import Estimate, Workload

SETTLED = 0.02
"""The share of rows whose labels may differ from those of exact mean-shift."""

UPLOAD_LIMIT = 4e9
MEMORY_LIMIT = 6e9

_FAITHFUL = 0.001
_FAITHFUL_OFFSET = 0.15
_WIDEST = 2.0
_DUST_COUNTS = (16, 32, 64, 128)


@dataclass(frozen=True)
class Fit:
    bandwidth: float
    """In the rows' units."""
    circuit: Circuit
    clusters: int
    disagreement: float
    """With exact mean-shift. See `modes.disagreement`."""
    faithful: bool
    exchanges: int
    estimate: Estimate


def fit(scene: Scene, spec: MeanShiftSpec, bandwidths: list[float]) -> Fit:
    """Earlier bandwidths are preferred. Raises InputError if no circuit is within the limits."""
    circuits = {each: list(_circuits(scene, spec, each)) for each in bandwidths}
    usable = sorted(
        (each for each in bandwidths if circuits[each]),
        key=lambda each: circuits[each][0].kernel.depth,
    )[:3]
    if not usable:
        raise InputError(_too_narrow(scene, spec, max(bandwidths)))
    exact = {each: _exact_modes(scene, circuits[each][0].kernel.bandwidth) for each in usable}
    options = []
    for bandwidth in usable:
        for circuit in circuits[bandwidth]:
            if circuit.dusts >= min(2 * len(exact[bandwidth]), len(scene.dusts)):
                least = _least_estimate(scene, circuit, exact[bandwidth])
                options.append((least, bandwidth, circuit))
    options.sort(key=lambda option: option[0].units)
    if not any(_within_limits(least) for least, _, _ in options):
        raise InputError(_too_large(scene, spec, options[0][0]))

    fits, budget = [], np.inf
    for least, bandwidth, circuit in options:
        if least.units <= budget and _within_limits(least):
            fits.append(_rehearsed(scene, bandwidth, circuit, exact[bandwidth]))
            if fits[-1].faithful:
                return fits[-1]
            if fits[-1].disagreement <= SETTLED:  # The last few rows are not worth any price.
                budget = min(budget, 1.5 * least.units)
    return min(fits, key=lambda each: each.disagreement)


def _exact_modes(scene: Scene, bandwidth: float) -> Array:
    modes = converged(scene.dusts, bandwidth, scene.sample, scene.weights)
    modes = populous(modes, scene.poll, scene.least_share)
    return refined(scene, modes, bandwidth) if scene.sampled else modes


def refined(scene: Scene, modes: Array, bandwidth: float) -> Array:
    """Where exact mean-shift would go on to from these modes."""
    return populous(converged(modes, bandwidth, scene.poll), scene.poll, scene.least_share)


def _circuits(scene: Scene, spec: MeanShiftSpec, bandwidth: float) -> Iterator[Circuit]:
    # Wider than the data, a kernel finds only their mean, and would shrink them into the noise.
    width = min(bandwidth / scene.frame.unit, _WIDEST)
    depths = [depth for depth in DEPTHS if narrowest(spec.kernel, depth) <= width]
    counts = sorted({min(count, power_of_two(len(scene.dusts))) for count in _DUST_COUNTS})
    # One more squaring than needed all but removes the sidelobes, which pull on small clusters.
    for depth, climbs in itertools.product(depths[:2], (0,) if spec.assisted else (1, 2)):
        if profile := Profile.fitting(depth, climbs + 1):
            kernel = Kernel.of(spec.kernel, width, depth)
            yield from (Circuit(profile, kernel, count, climbs) for count in counts)


def _least_estimate(scene: Scene, circuit: Circuit, exact: Array) -> Estimate:
    dusts = scene.dusts[: circuit.dusts] if circuit.climbs else exact
    return Workload(scene, circuit).estimate([Request(dusts, np.empty(0), not scene.sampled)])


def _rehearsed(scene: Scene, bandwidth: float, circuit: Circuit, exact: Array) -> Fit:
    modes, requests = rehearse(scene, circuit, scene.poll)
    share = disagreement(modes, exact, scene.poll)
    offset = np.sqrt(squared_distances(modes, exact).min(axis=1).max()) / circuit.kernel.bandwidth
    faithful = bool(share <= _FAITHFUL and offset <= _FAITHFUL_OFFSET)
    estimate = Workload(scene, circuit).estimate(requests)
    return Fit(bandwidth, circuit, len(modes), share, faithful, len(requests), estimate)


def _within_limits(estimate: Estimate) -> bool:
    return estimate.upload_bytes <= UPLOAD_LIMIT and estimate.worker_bytes <= MEMORY_LIMIT


def _too_narrow(scene: Scene, spec: MeanShiftSpec, bandwidth: float) -> str:
    least = 1.01 * narrowest(spec.kernel, DEPTHS[-1]) * scene.frame.unit
    other = ", or --kernel chebyshev" if spec.kernel == "paper" else ""
    return (
        f"a bandwidth of {bandwidth:g} is too narrow for rows that span {scene.frame.unit:.3g}: "
        f"its kernel needs more than {DEPTHS[-1]} squarings. "
        f"Use --bandwidth {least:.3g} or more{other}"
    )


def _too_large(scene: Scene, spec: MeanShiftSpec, estimate: Estimate) -> str:
    rows, columns = scene.points.shape
    uploadable = 0.8 * UPLOAD_LIMIT / estimate.upload_bytes
    room = min(uploadable, 0.7 * MEMORY_LIMIT / estimate.worker_bytes)
    remedies = [f"--components {int(columns * room)}"] if columns * room >= 2 else []
    if estimate.worker_bytes <= MEMORY_LIMIT and scene.sampled:
        remedies.append(f"at most {int(rows * uploadable):,} rows")
    if not spec.assisted:
        remedies.append("perhaps --assisted")
    return (
        f"this job would upload {estimate.upload_bytes / 1e9:.1f} GB and need "
        f"{estimate.worker_bytes / 1e9:.1f} GB of memory in a worker, and the limits are "
        f"{UPLOAD_LIMIT / 1e9:g} and {MEMORY_LIMIT / 1e9:g} GB. "
        f"It would fit with {', or '.join(remedies)}"
    )

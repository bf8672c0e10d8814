"""Find the cheapest circuit that, simulated in plaintext, agrees with exact mean-shift."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from vericlust_common.errors import Advice, InputError, Parts
from vericlust_common.meanshift.geometry import squared_distances
from vericlust_common.meanshift.kernel import DEPTHS, Kernel, narrowest
from vericlust_common.meanshift.layout import power_of_two
from vericlust_common.meanshift.profile import Profile
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.payloads import Array
from vericlust_owner.meanshift.modes import cluster_modes, converged, disagreement
from vericlust_owner.meanshift.prepared_data import PreparedData
from vericlust_owner.meanshift.procedure import Circuit, ShiftRequest, labels_apart, simulate
from vericlust_owner.meanshift.refusals import LEAST_BANDWIDTH, try_kmeans
from vericlust_owner.meanshift.workload import Estimate, Workload

LABEL_TOLERANCE = 0.02
"""The share of rows whose labels may differ from those of exact mean-shift."""

UPLOAD_LIMIT = 4e9
MEMORY_LIMIT = 6e9

_FAITHFUL = 0.001
_FAITHFUL_OFFSET = 0.15
_WIDEST = 2.0
_DUST_COUNTS = (16, 32, 64, 128)


@dataclass(frozen=True)
class Fit:
    """A bandwidth and a circuit, with what a simulation in plaintext showed about them."""

    bandwidth: float
    """In the rows' units."""
    circuit: Circuit
    clusters: int
    disagreement: float
    """With exact mean-shift. See `modes.disagreement`."""
    faithful: bool
    """Whether its labels and modes are all but those of exact mean-shift."""
    shifts: int
    """The exchanges that it takes to find the modes."""
    estimate: Estimate


def fit(data: PreparedData, spec: MeanShiftSpec, bandwidths: list[float]) -> Fit:
    """Choose one of the bandwidths, preferring earlier ones, and a circuit for it.

    Raises InputError if no circuit is within the limits of depth, upload and memory.
    """
    circuits = {each: list(_circuits(data, spec, each)) for each in bandwidths}
    usable = sorted(
        (each for each in bandwidths if circuits[each]),
        key=lambda each: circuits[each][0].kernel.depth,
    )[:3]
    if not usable:
        raise _too_narrow(data, spec, max(bandwidths))
    exact = {each: _exact_modes(data, circuits[each][0].kernel.bandwidth) for each in usable}
    options = []
    for bandwidth in usable:
        for circuit in circuits[bandwidth]:
            if circuit.dusts >= min(2 * len(exact[bandwidth]), len(data.dusts)):
                least = _least_estimate(data, circuit, exact[bandwidth])
                options.append((least, bandwidth, circuit))
    options.sort(key=lambda option: option[0].units)
    if not any(_within_limits(least) for least, _, _ in options):
        raise _too_large(data, spec, options[0][0])

    fits, budget = [], np.inf
    for least, bandwidth, circuit in options:
        if least.units <= budget and _within_limits(least):
            fits.append(_simulated(data, spec, bandwidth, circuit, exact[bandwidth]))
            if fits[-1].faithful:
                return fits[-1]
            if (
                fits[-1].disagreement <= LABEL_TOLERANCE
            ):  # The last few rows are not worth any price.
                budget = min(budget, 1.5 * least.units)
    return min(fits, key=lambda each: each.disagreement)


def _exact_modes(data: PreparedData, bandwidth: float) -> Array:
    modes = converged(data.dusts, bandwidth, data.sample, data.weights)
    modes = cluster_modes(modes, data.uniform_sample, data.least_share)
    return refined(data, modes, bandwidth) if data.sampled else modes


def refined(data: PreparedData, modes: Array, bandwidth: float) -> Array:
    """Continue exact mean-shift from these modes on the uniform sample, and return its modes."""
    return cluster_modes(
        converged(modes, bandwidth, data.uniform_sample), data.uniform_sample, data.least_share
    )


def _circuits(data: PreparedData, spec: MeanShiftSpec, bandwidth: float) -> Iterator[Circuit]:
    """Yield the circuits that can compute a kernel of this bandwidth."""
    # Wider than the data, a kernel finds only their mean, and would shrink them into the noise.
    width = min(bandwidth / data.transform.unit, _WIDEST)
    depths = [depth for depth in DEPTHS if narrowest(spec.kernel, depth) <= width]
    counts = sorted({min(count, power_of_two(len(data.dusts))) for count in _DUST_COUNTS})
    # One more squaring than needed all but removes the sidelobes, which pull on small clusters.
    for depth, climbs in itertools.product(depths[:2], (0,) if spec.assisted else (1, 2)):
        if profile := Profile.fitting(depth, climbs + 1):
            kernel = Kernel.of(spec.kernel, width, depth)
            yield from (Circuit(profile, kernel, count, climbs) for count in counts)


def _least_estimate(data: PreparedData, circuit: Circuit, exact: Array) -> Estimate:
    """Estimate a circuit's cost if it needed only one exchange, which is a lower bound."""
    dusts = data.dusts[: circuit.dusts] if circuit.climbs else exact
    return Workload(data, circuit).estimate([ShiftRequest(dusts, np.empty(0), not data.sampled)])


def _simulated(
    data: PreparedData, spec: MeanShiftSpec, bandwidth: float, circuit: Circuit, exact: Array
) -> Fit:
    modes, requests = simulate(data, circuit, data.uniform_sample)
    share = disagreement(modes, exact, data.uniform_sample)
    offset = np.sqrt(squared_distances(modes, exact).min(axis=1).max()) / circuit.kernel.bandwidth
    faithful = bool(share <= _FAITHFUL and offset <= _FAITHFUL_OFFSET)
    circuit = _with_distances(data, spec, circuit, requests)
    estimate = Workload(data, circuit).estimate(
        requests, len(modes) if labels_apart(spec, circuit) else 0
    )
    return Fit(bandwidth, circuit, len(modes), share, faithful, len(requests), estimate)


def _with_distances(
    data: PreparedData, spec: MeanShiftSpec, circuit: Circuit, requests: list[ShiftRequest]
) -> Circuit:
    """Have a one-shot circuit return the distances for the labels, unless they are too large.

    There are more dusts than modes, so an exchange for the labels alone downloads less.
    """
    if spec.assisted or spec.labelling != "worker":
        return circuit
    measuring = msgspec.structs.replace(circuit, distances=True)
    estimate = Workload(data, measuring).estimate(requests)
    fits = estimate.upload_bytes + estimate.download_bytes <= UPLOAD_LIMIT
    return measuring if fits else circuit


def _within_limits(estimate: Estimate) -> bool:
    return estimate.upload_bytes <= UPLOAD_LIMIT and estimate.worker_bytes <= MEMORY_LIMIT


def _too_narrow(data: PreparedData, spec: MeanShiftSpec, bandwidth: float) -> InputError:
    unit = data.transform.unit
    least = float(f"{1.01 * narrowest(spec.kernel, DEPTHS[-1]) * unit:.3g}")
    remedies: list[Parts] = []
    if bandwidth >= LEAST_BANDWIDTH * unit:
        remedies.append((Advice("kernel", "chebyshev"),))
    if len(_exact_modes(data, least / unit)) > 1:
        remedies.append((Advice("bandwidth", least), " or more"))
    return InputError(
        f"a bandwidth of {bandwidth:g} is too narrow for rows that span {unit:.3g}: below the "
        f"limit of {least:g}, its kernel needs more than {DEPTHS[-1]} squarings. ",
        *(("Use ", *_any_of(remedies)) if remedies else (try_kmeans(),)),
    )


def _too_large(data: PreparedData, spec: MeanShiftSpec, estimate: Estimate) -> InputError:
    rows, columns = data.points.shape
    uploadable = 0.8 * UPLOAD_LIMIT / estimate.upload_bytes
    room = min(uploadable, 0.7 * MEMORY_LIMIT / estimate.worker_bytes)
    remedies: list[Parts] = []
    if columns * room >= 2:
        remedies.append((Advice("components", int(columns * room)),))
    if estimate.worker_bytes <= MEMORY_LIMIT and data.sampled:
        remedies.append((f"at most {int(rows * uploadable):,} rows",))
    if not spec.assisted:
        remedies.append(("perhaps ", Advice("assisted", True)))
    return InputError(
        f"this job would upload {estimate.upload_bytes / 1e9:.1f} GB and need "
        f"{estimate.worker_bytes / 1e9:.1f} GB of memory in a worker, and the limits are "
        f"{UPLOAD_LIMIT / 1e9:g} and {MEMORY_LIMIT / 1e9:g} GB. It would fit with ",
        *_any_of(remedies),
    )


def _any_of(remedies: list[Parts]) -> Parts:
    return tuple(part for remedy in remedies for part in (", or ", *remedy))[1:]

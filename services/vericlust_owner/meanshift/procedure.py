"""The mean-shift algorithm, as requests for sums. A pool answers them, or a simulation does."""

from collections.abc import Generator
from dataclasses import dataclass

import msgspec
import numpy as np

from vericlust_common.meanshift.geometry import kernel_sums
from vericlust_common.meanshift.kernel import Kernel
from vericlust_common.meanshift.profile import Profile
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.payloads import Array
from vericlust_owner.meanshift.modes import MeanShiftIteration, cluster_modes, gaussian, merged
from vericlust_owner.meanshift.prepared_data import PreparedData

_STRIDES = np.array([0, 1, 1.5, 2, 3, 4])


class Circuit(msgspec.Struct, frozen=True):
    """What a worker computes under encryption: CKKS parameters, kernel, dusts and rounds."""

    profile: Profile
    kernel: Kernel
    dusts: int
    climbs: int
    """Rounds in which the worker itself moves the dusts. Assisted mode has none."""
    distances: bool = False
    """Whether the last round also returns each row's distance to each dust, for the labels."""


def labels_apart(spec: MeanShiftSpec, circuit: Circuit) -> bool:
    """Whether the labels take an exchange of their own."""
    return spec.labelling == "worker" and not circuit.distances


@dataclass(frozen=True)
class ShiftRequest:
    """Asks to move the dusts once for each row of `steps`, and then for their kernel sums."""

    dusts: Array
    steps: Array
    on_sample: bool
    """Sum over the weighted sample, and not over all points."""


ShiftResult = tuple[Array, Array]
"""Where the dusts climbed to, and their kernel sums there."""


def find_modes(data: PreparedData, circuit: Circuit) -> Generator[ShiftRequest, ShiftResult, Array]:
    """Yield requests for sums, each to be answered with its result, and return the modes."""
    bandwidth = circuit.kernel.bandwidth
    dusts = data.dusts[: circuit.dusts]
    if circuit.climbs:
        dusts, sums = yield ShiftRequest(dusts, _step_sizes(data, circuit), not data.sampled)
        modes = merged(dusts, sums, bandwidth)
    else:
        iteration = MeanShiftIteration(dusts, bandwidth, most_rounds=25, tolerance=0.02)
        modes = yield from _assist(data, iteration, on_sample=True)
        if data.sampled:
            modes = cluster_modes(modes, data.uniform_sample, data.least_share)
            iteration = MeanShiftIteration(modes, bandwidth, most_rounds=3, tolerance=0.05)
            modes = yield from _assist(data, iteration, on_sample=False)
    return cluster_modes(modes, data.uniform_sample, data.least_share)


def simulate(
    data: PreparedData, circuit: Circuit, points: Array
) -> tuple[Array, list[ShiftRequest]]:
    """Run a job in plaintext. Return the modes that it finds among `points`, and its requests."""
    procedure, requests = find_modes(data, circuit), []
    try:
        request = next(procedure)
        while True:
            requests.append(request)
            dusts = request.dusts
            for steps in request.steps:
                dusts = dusts + steps[:, None] * _sample_sums(data, circuit, dusts)[:, :-1]
            if request.on_sample:
                sums = _sample_sums(data, circuit, dusts)
            else:
                sums = kernel_sums(circuit.kernel, dusts, points)
            request = procedure.send((dusts, sums))
    except StopIteration as end:
        return end.value, requests


def _assist(
    data: PreparedData, iteration: MeanShiftIteration, *, on_sample: bool
) -> Generator[ShiftRequest, ShiftResult, Array]:
    """Iterate in assisted mode: the pool only adds up, and the owner moves the dusts."""
    while not iteration.done:
        iteration.dusts = data.within_reach(iteration.dusts)
        _, sums = yield ShiftRequest(
            iteration.dusts, np.empty((0, len(iteration.dusts))), on_sample
        )
        iteration.step(sums)
    return iteration.dusts


def _step_sizes(data: PreparedData, circuit: Circuit) -> Array:
    """Choose, for each climb and dust, the factor on its sum that saves the worker a division.

    One factor for all would leave the dusts of a small cluster almost where they started.
    """
    dusts, density = data.dusts[: circuit.dusts], gaussian(circuit.kernel.bandwidth)
    steps = np.empty((circuit.climbs, len(dusts)))
    for climb in steps:
        sums = _sample_sums(data, circuit, dusts)
        options = _STRIDES[:, None] / np.maximum(sums[:, -1], 1)
        places = (dusts + options[..., None] * sums[:, :-1]).reshape(-1, dusts.shape[1])
        heights = kernel_sums(density, places, data.sample, data.weights)[:, -1]
        heights[data.outer.reach(places) > 0.99] = -1
        climb[:] = options[heights.reshape(options.shape).argmax(axis=0), np.arange(len(dusts))]
        dusts = dusts + climb[:, None] * sums[:, :-1]
    return steps


def _sample_sums(data: PreparedData, circuit: Circuit, dusts: Array) -> Array:
    return kernel_sums(circuit.kernel, dusts, data.sample, data.weights)

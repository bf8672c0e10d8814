"""The clustering itself, apart from who does the sums: a pool, or the plaintext twin."""

from collections.abc import Generator
from dataclasses import dataclass

import msgspec
import numpy as np

from vericlust_common.meanshift.geometry import kernel_sums
from vericlust_common.meanshift.kernel import Kernel
from vericlust_common.meanshift.profile import Profile
from vericlust_common.protocol.payloads import Array
from vericlust_owner.meanshift.modes import Settling, gaussian, merged, populous
from vericlust_owner.meanshift.scene import Scene

_STRIDES = np.array([0, 1, 1.5, 2, 3, 4])


class Circuit(msgspec.Struct, frozen=True):
    profile: Profile
    kernel: Kernel
    dusts: int
    climbs: int
    """Rounds before the last in one-shot mode. Assisted mode has none."""


@dataclass(frozen=True)
class Request:
    """Climb once on the sample for each row of `steps`, then sum the kernel."""

    dusts: Array
    steps: Array
    on_sample: bool
    """Sum over the weighted sample, and not over all points."""


Answer = tuple[Array, Array]
"""Where the dusts climbed to, and their kernel sums there."""


def find_modes(scene: Scene, circuit: Circuit) -> Generator[Request, Answer, Array]:
    bandwidth = circuit.kernel.bandwidth
    dusts = scene.dusts[: circuit.dusts]
    if circuit.climbs:
        dusts, sums = yield Request(dusts, _step_sizes(scene, circuit), not scene.sampled)
        modes = merged(dusts, sums, bandwidth)
    else:
        settling = Settling(dusts, bandwidth, most_rounds=25, tolerance=0.02)
        modes = yield from _assist(scene, settling, on_sample=True)
        if scene.sampled:
            modes = populous(modes, scene.poll, scene.least_share)
            settling = Settling(modes, bandwidth, most_rounds=3, tolerance=0.05)
            modes = yield from _assist(scene, settling, on_sample=False)
    return populous(modes, scene.poll, scene.least_share)


def rehearse(scene: Scene, circuit: Circuit, points: Array) -> tuple[Array, list[Request]]:
    """The plaintext twin: the modes that a pool would find among `points`, and what it is asked."""
    procedure, requests = find_modes(scene, circuit), []
    try:
        request = next(procedure)
        while True:
            requests.append(request)
            dusts = request.dusts
            for steps in request.steps:
                dusts = dusts + steps[:, None] * _sample_sums(scene, circuit, dusts)[:, :-1]
            if request.on_sample:
                sums = _sample_sums(scene, circuit, dusts)
            else:
                sums = kernel_sums(circuit.kernel, dusts, points)
            request = procedure.send((dusts, sums))
    except StopIteration as end:
        return end.value, requests


def _assist(
    scene: Scene, settling: Settling, *, on_sample: bool
) -> Generator[Request, Answer, Array]:
    while not settling.done:
        settling.dusts = scene.within_reach(settling.dusts)
        _, sums = yield Request(settling.dusts, np.empty((0, len(settling.dusts))), on_sample)
        settling.step(sums)
    return settling.dusts


def _step_sizes(scene: Scene, circuit: Circuit) -> Array:
    """For each climb and dust, the factor on its sum, which saves the worker a division.

    One factor for all would leave the dusts of a small cluster almost where they started.
    """
    dusts, density = scene.dusts[: circuit.dusts], gaussian(circuit.kernel.bandwidth)
    steps = np.empty((circuit.climbs, len(dusts)))
    for climb in steps:
        sums = _sample_sums(scene, circuit, dusts)
        options = _STRIDES[:, None] / np.maximum(sums[:, -1], 1)
        places = (dusts + options[..., None] * sums[:, :-1]).reshape(-1, dusts.shape[1])
        heights = kernel_sums(density, places, scene.sample, scene.weights)[:, -1]
        heights[scene.rim.reach(places) > 0.99] = -1
        climb[:] = options[heights.reshape(options.shape).argmax(axis=0), np.arange(len(dusts))]
        dusts = dusts + climb[:, None] * sums[:, :-1]
    return steps


def _sample_sums(scene: Scene, circuit: Circuit, dusts: Array) -> Array:
    return kernel_sums(circuit.kernel, dusts, scene.sample, scene.weights)

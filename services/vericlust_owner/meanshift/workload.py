"""How a circuit's work is laid out and shared among tasks, and what it will cost.

Costs are in units of one multiplication, relinearization and rescale at N=16384 with six levels.
"""

import itertools
import math
from dataclasses import dataclass

from vericlust_common.meanshift.layout import SlotLayout, power_of_two
from vericlust_common.meanshift.profile import VALUE_LIMIT, round_levels
from vericlust_owner.meanshift.prepared_data import PreparedData
from vericlust_owner.meanshift.procedure import Circuit, ShiftRequest

_MOST_TERMS = 256
"""Blocks times turns in one task, each of which adds a term to every slot."""
_MOST_HELD = 96
"""Ciphertexts of rows in one task, which its worker may hold in memory."""
_LEAST_TASK_UNITS = 120
_INTERPRETER_BYTES = 150e6


@dataclass(frozen=True)
class Estimate:
    """What a job would cost in computation, traffic and peak memory."""

    units: float
    upload_bytes: float
    download_bytes: float
    worker_bytes: float
    owner_bytes: float


class Workload:
    """Lays out a circuit's rows in ciphertexts, splits them into tasks and estimates the cost."""

    def __init__(self, data: PreparedData, circuit: Circuit) -> None:
        self._circuit = circuit
        self._profile = circuit.profile
        self._rows, self._columns = data.points.shape
        self._sample_rows = len(data.sample)
        self.sweep_level = round_levels(circuit.kernel.depth)
        self.peak = VALUE_LIMIT / _MOST_TERMS if data.sampled else 1.0
        """The kernel's height in the circuit: so low that no task's sums can overflow."""
        self.sample = self._layout(self._sample_rows, circuit.dusts, circuit.dusts)
        self.sample_blocks = self.sample.blocks(self._sample_rows)

    def climb_level(self, climb: int) -> int:
        """The level of the ciphertexts when this climb starts."""
        return self._profile.levels - climb * self.sweep_level

    def layout(self, dusts: int) -> SlotLayout:
        """Choose the cheapest layout for all rows. More copies cost upload, and save rotations."""
        period = power_of_two(dusts)
        options = [self._layout(self._rows, period, 2**bits) for bits in range(period.bit_length())]
        return min(options, key=lambda each: self._sweep(each, self._rows) + self._upload(each))

    def shares(self, layout: SlotLayout) -> list[range]:
        """Split the blocks among tasks, each large enough to be worth its setup and climbs."""
        blocks = layout.blocks(self._rows)
        least_units = max(_LEAST_TASK_UNITS, 2.5 * self._task_overhead())
        worthwhile = self._sweep(layout, self._rows) / least_units
        most_blocks = max(1, min(_MOST_TERMS // layout.turns, _MOST_HELD // self._columns))
        count = max(round(worthwhile), math.ceil(blocks / most_blocks))
        count = min(blocks, count + count % 2 if count > 1 else 1)
        edges = [blocks * task // count for task in range(count + 1)]
        return list(itertools.starmap(range, itertools.pairwise(edges)))

    def returned(self, layout: SlotLayout, blocks: int) -> int:
        """The number of ciphertexts in the result of a ShiftTask on so many blocks."""
        distances = blocks * layout.turns if self._circuit.distances else 0
        return (self._circuit.climbs + 1) * int(self._columns) + 1 + distances

    def estimate(self, requests: list[ShiftRequest], modes: int = 0) -> Estimate:
        """Estimate the cost of a job that makes these requests.

        Give `modes` if the distances to them then take an exchange of their own.
        """
        top, columns = self._profile.levels, self._columns
        rotations = {step for step, _ in self.sample.fold} if self._circuit.climbs else set()
        fresh = self.sample_blocks * (columns + 1) * (top + 1)  # Ciphertexts times their primes.
        units, held, layout = 0.0, self.sample_blocks, None
        results = []  # The ciphertexts in each.
        for request in requests:
            fresh += (columns + self._profile.levels) * (top + 1)
            if request.on_sample:
                units += self._task_overhead() + self._sweep(self.sample, self._sample_rows)
                results.append(self.returned(self.sample, self.sample_blocks))
                continue
            if layout is None:
                layout = self.layout(len(request.dusts))
                fresh += layout.blocks(self._rows) * columns * (self.sweep_level + 1)
                rotations |= {layout.copies} if layout.turns > 1 else set()
            shares = self.shares(layout)
            held = max(held, *map(len, shares))
            units += len(shares) * self._task_overhead() + self._sweep(layout, self._rows)
            results += [self.returned(layout, len(share)) for share in shares]
        if modes:
            layout = layout or self.sample
            groups = math.ceil(modes / layout.copies)
            fresh += groups * columns * 2
            results += [groups * len(share) for share in self.shares(layout)]
            units += groups * layout.blocks(self._rows) * self._switch(1)
        units += self._scaled(0.15 * sum(results))
        keys, key_primes = 1 + len(rotations), (top + 1) * (top + 2)
        units += self._scaled(0.13 * fresh + (0.25 + 0.25 * keys) * key_primes)
        prime_bytes = 2 * self._profile.degree * 8
        live = 6 * key_primes + columns * (held * (self.sweep_level + 1) + 12 * (top + 1))
        live += 2 * max(results)
        packed = (math.ceil(self._profile.scale_bits / 8) + 0.25) / 8
        upload = packed * prime_bytes * (fresh + keys * key_primes)
        download = (
            (math.ceil(self._profile.prime_bits[0] / 8) + 0.1) / 8 * prime_bytes * sum(results)
        )
        return Estimate(
            units,
            upload_bytes=upload,
            download_bytes=download,
            worker_bytes=_INTERPRETER_BYTES + prime_bytes * live,
            owner_bytes=_INTERPRETER_BYTES + prime_bytes * 8 * key_primes + upload + download,
        )

    def _layout(self, rows: int, dusts: int, copies: int) -> SlotLayout:
        return SlotLayout.of(rows, slots=self._profile.slots, dusts=dusts, copies=copies)

    def _task_overhead(self) -> float:
        units = self._scaled(0.35 * (self._profile.levels + 2) ** 2)
        rotations = sum(terms - 1 for _, terms in self.sample.fold)
        for level in map(self.climb_level, range(self._circuit.climbs)):
            low = level - self.sweep_level
            units += self.sample_blocks * (
                self._block(level) + self._columns * self._switch(low + 2)
            )
            units += self._columns * rotations * self._switch(low + 1)
        return units

    def _sweep(self, layout: SlotLayout, rows: int) -> float:
        rotating = self._columns * (self._switch(self.sweep_level) + 2 * self._switch(1))
        blocks = layout.blocks(rows) * self._block(self.sweep_level)
        return float(layout.turns * blocks + (layout.turns - 1) * rotating)

    def _upload(self, layout: SlotLayout) -> float:
        primes = layout.blocks(self._rows) * self._columns * (self.sweep_level + 1)
        return self._scaled(0.25 * primes)

    def _block(self, level: int) -> float:
        """The cost of one round on one block, starting from this level."""
        levels = range(level, level - self.sweep_level + 1, -1)
        squarings = sum(self._switch(each) + self._scaled(0.03 * (each + 1)) for each in levels)
        return squarings + self._scaled(0.025 * self._columns * (level + 1))

    def _switch(self, level: int) -> float:
        """The cost of a key switch: a relinearization or a rotation."""
        return self._scaled((level + 1) * (level + 4.5) / 93)

    def _scaled(self, units: float) -> float:
        return units * self._profile.degree / 16384

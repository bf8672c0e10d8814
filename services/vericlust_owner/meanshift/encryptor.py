"""Encrypts a task's inputs and decrypts its results, under one attempt's secret key."""

from functools import cached_property

import numpy as np

from vericlust_common.meanshift.ckks import Secret, dump
from vericlust_common.meanshift.layout import SlotLayout
from vericlust_common.protocol.payloads import Array, Blob, Payload
from vericlust_owner.meanshift.prepared_data import PreparedData
from vericlust_owner.meanshift.procedure import Circuit
from vericlust_owner.meanshift.workload import Workload

_WEIGHTS_LEVEL = 2
"""In a last round, weights join the offsets one level before the kernel does."""


class Encryptor:
    """Holds the secret key. It makes each blob once, so that all tasks share one upload of it."""

    def __init__(self, data: PreparedData, circuit: Circuit, workload: Workload) -> None:
        self._data = data
        self._kernel = circuit.kernel
        self._workload = workload
        self._secret = Secret(circuit.profile)
        self._slots = circuit.profile.slots
        self._columns = data.points.shape[1]
        self._rotation_keys: dict[int, Blob] = {}
        self._row_blocks: dict[tuple[SlotLayout, int, bool], dict[str, Blob]] = {}
        self.stretch = circuit.kernel.stretch(workload.peak)

    def result_bytes(self, ciphertexts: int) -> int:
        """The most bytes that a result of so many ciphertexts may have."""
        return ciphertexts * (self._secret.result_bytes + 4096)

    @cached_property
    def relinearization_key(self) -> Blob:
        return self._secret.relinearization_key()

    def rotation_keys(self, *steps: int) -> dict[str, Blob]:
        for step in set(steps) - set(self._rotation_keys):
            self._rotation_keys[step] = self._secret.rotation_key(step)
        return {f"rotate-{step}": self._rotation_keys[step] for step in steps}

    def dusts(self, dusts: Array, layout: SlotLayout) -> Blob:
        """Encrypt the dusts, one ciphertext for each column."""
        return self._repeated(dusts, layout, layout.dusts, self._secret.profile.levels)

    def modes(self, modes: Array, layout: SlotLayout) -> dict[str, Blob]:
        """Encrypt the modes in groups, each of as many modes as a row has copies."""
        groups = np.split(modes, range(layout.copies, len(modes), layout.copies))
        return {
            f"modes-{number}": self._repeated(group, layout, layout.copies, level=1)
            for number, group in enumerate(groups)
        }

    @cached_property
    def sample(self) -> list[Blob]:
        layout, top = self._workload.sample, self._secret.profile.levels
        return [
            self._columns_of(self._data.sample, number, layout, top)
            for number in range(self._workload.sample_blocks)
        ]

    def block(self, layout: SlotLayout, number: int, *, on_sample: bool) -> dict[str, Blob]:
        """Encrypt a block's rows and, unless each slot counts once, its weights."""
        key = layout, number, on_sample
        if key not in self._row_blocks:
            if on_sample:
                rows, weights = self.sample[number], self._data.weights[layout.block(number)]
            else:
                points = self._data.points
                rows = self._columns_of(points, number, layout, self._workload.sweep_level)
                weights = np.ones(len(points[layout.block(number)]))
            blobs = self._row_blocks[key] = {f"rows-{number}": rows}
            if len(weights) < layout.height or (weights != 1).any():
                blobs[f"weights-{number}"] = self._weights(weights, layout, _WEIGHTS_LEVEL)
        return self._row_blocks[key]

    def climbs(self, steps: Array) -> dict[str, Blob]:
        """Encrypt each climb's kernel constants, and each row's weight times each dust's step."""
        blobs, layout = {}, self._workload.sample
        for climb, sizes in enumerate(steps):
            level = self._workload.climb_level(climb)
            blobs[f"climb-{climb}"] = self._constants(level)
            factors = np.outer(self._data.weights, np.resize(sizes, layout.dusts))
            factors /= self._gain(level)
            for number in range(self._workload.sample_blocks):
                blobs[f"steps-{climb}-{number}"] = self._weights(
                    factors[layout.block(number)], layout, level - self._kernel.depth
                )
        return blobs

    @cached_property
    def sweep_constants(self) -> dict[str, Blob]:
        one = dump([self._secret.encrypt(np.ones(self._slots), _WEIGHTS_LEVEL)])
        return {"sweep": self._constants(self._workload.sweep_level), "one": one}

    def read_dusts(self, result: Payload, climb: int, layout: SlotLayout) -> Array:
        """Decrypt where the dusts were after this climb."""
        slots = self._decrypt(result, f"moved-{climb}", self._columns)
        return np.column_stack([layout.dust_means(each) / self.stretch for each in slots])

    def read_sums(self, result: Payload, layout: SlotLayout) -> Array:
        """Decrypt the kernel sums, one row for each dust."""
        slots = self._decrypt(result, "sums", self._columns + 1)
        sums: Array = np.column_stack([layout.dust_totals(each) for each in slots])
        sums[:, :-1] /= self.stretch
        sums /= self._gain(self._workload.sweep_level)
        return sums

    def read_mode_distances(
        self, result: Payload, block: int, layout: SlotLayout, modes: int
    ) -> Array:
        """Decrypt a LabelTask's squared distance from each row of a block to each mode."""
        return self._distances(result, block, layout, -(-modes // layout.copies), level=1)[
            :, :modes
        ]

    def read_dust_distances(
        self, result: Payload, block: int, layout: SlotLayout, dusts: int
    ) -> Array:
        """Decrypt a ShiftTask's squared distance from each row of a block to each dust."""
        met = self._distances(result, block, layout, layout.turns, self._workload.sweep_level)
        # Each row met the dusts in their order, starting from the one in its own first slot.
        firsts = layout.copies * np.arange(layout.height)[:, None]
        return np.take_along_axis(met, (np.arange(dusts) - firsts) % layout.dusts, axis=1)

    def _distances(
        self, result: Payload, block: int, layout: SlotLayout, count: int, level: int
    ) -> Array:
        """Decrypt so many ciphertexts, squared at this level, into a line for each row."""
        slots = self._decrypt(result, f"distances-{block}", count)
        slots /= self._secret.drift(level) * self.stretch**2
        return np.hstack([layout.unpack_rows(each) for each in slots])

    def _decrypt(self, result: Payload, name: str, count: int) -> Array:
        return self._secret.decrypt(Blob(result.array(name, "uint8")), count)

    def _columns_of(self, points: Array, block: int, layout: SlotLayout, level: int) -> Blob:
        # A short block is filled with real points, since elsewhere the kernel may overflow.
        filled = points.take(np.r_[layout.block(block)], axis=0, mode="wrap")
        slots = (layout.pack_rows(column) for column in filled.T * self.stretch)
        return dump(self._secret.encrypt(each, level) for each in slots)

    def _repeated(self, points: Array, layout: SlotLayout, period: int, level: int) -> Blob:
        slots = (layout.pack_dusts(column, period) for column in points.T * self.stretch)
        return dump(self._secret.encrypt(each, level) for each in slots)

    def _weights(self, weights: Array, layout: SlotLayout, level: int) -> Blob:
        slots = layout.pack_rows(weights) / self._secret.drift(level)
        return dump([self._secret.encrypt(slots, level)])

    def _amplitudes(self, level: int) -> list[float]:
        """As `Kernel.amplitudes`, with the drift of a round that starts at this level."""
        amplitudes = [self._secret.drift(level) * self.stretch**2 / self._kernel.slope]
        for done, offset in enumerate(self._kernel.offsets, start=1):
            amplitudes.append(self._secret.drift(level - done) * amplitudes[-1] ** 2 / (1 + offset))
        return amplitudes

    def _gain(self, level: int) -> float:
        """The factor by which a round that starts at this level scales its sums."""
        return self._amplitudes(level)[-1] * self._secret.drift(level - self._kernel.depth - 1)

    def _constants(self, level: int) -> Blob:
        """Encrypt the kernel's constants. In plaintext they would tell the worker the bandwidth."""
        values = np.multiply(self._amplitudes(level), (1, *self._kernel.offsets))
        return dump(
            self._secret.encrypt(np.full(self._slots, value), level - done)
            for done, value in enumerate(values, start=1)
        )

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from vericlust_common.errors import MalformedError
from vericlust_common.meanshift.geometry import kernel_sums, nearest_center
from vericlust_common.meanshift.kernel import DEPTHS, SIDELOBE, Kernel, narrowest
from vericlust_common.meanshift.layout import SlotLayout
from vericlust_common.meanshift.packing import pack, unpack
from vericlust_common.meanshift.profile import MODULUS_BITS, Profile

seeds = st.integers(0, 2**32)


@given(st.sampled_from(["chebyshev", "paper"]), st.sampled_from(DEPTHS), st.floats(1, 10))
def test_a_kernel_falls_like_a_gaussian_and_then_stays_below_the_sidelobe(name, depth, slack):
    bandwidth = narrowest(name, depth) * slack
    kernel = Kernel.of(name, bandwidth, depth)
    near = np.array([0, (bandwidth / 30) ** 2])
    assert 1 - kernel(near) == pytest.approx(near / 2 / bandwidth**2, rel=1e-3, abs=1e-9)
    distances = np.linspace(0, 1, 2000)
    values = kernel(distances**2)
    assert values.min() >= -1.001 * SIDELOBE
    assert (values[distances > 4 * bandwidth] <= 1.001 * SIDELOBE).all()


def test_the_papers_kernel_is_a_power_of_one_minus_the_squared_distance():
    squared = np.linspace(0, 1, 50)
    assert Kernel.of("paper", narrowest("paper", 6), 6)(squared) == pytest.approx(
        (1 - squared) ** 64
    )


def test_chebyshev_constants_reach_in_four_squarings_what_the_paper_does_in_six():
    assert narrowest("chebyshev", 4) < narrowest("paper", 6) < narrowest("chebyshev", 3)


@pytest.mark.parametrize("rounds", [1, 2, 3])
@pytest.mark.parametrize("depth", DEPTHS)
def test_every_profile_is_within_128_bit_security(depth, rounds):
    profile = Profile.fitting(depth, rounds)
    if rounds == 3 and depth > 6:
        assert profile is None
    else:
        assert sum(profile.prime_bits) <= MODULUS_BITS[profile.degree]


@given(st.integers(1, 300), st.integers(0, 4), st.integers(0, 4), seeds)
def test_every_row_meets_every_dust_exactly_once(rows, copy_bits, turn_bits, seed):
    rng = np.random.default_rng(seed)
    layout = SlotLayout.of(rows, slots=256, dusts=2 ** (copy_bits + turn_bits), copies=2**copy_bits)
    values, dusts = rng.random(rows), rng.random(layout.dusts)
    slots, totals = layout.pack_dusts(dusts, layout.dusts), np.zeros(256)
    for _ in range(layout.turns):
        for block in range(layout.blocks(rows)):
            totals += layout.pack_rows(values[layout.block(block)]) * slots
        slots, totals = np.roll(slots, -layout.copies), np.roll(totals, -layout.copies)
    assert layout.dust_totals(totals) == pytest.approx(values.sum() * dusts)


@given(st.integers(1, 512), st.integers(0, 4))
def test_folding_puts_the_sum_of_a_block_in_every_slot(rows, dust_bits):
    layout = SlotLayout.of(rows, slots=8192, dusts=2**dust_bits, copies=2**dust_bits)
    slots = layout.pack_rows(np.arange(rows))
    for step, params in layout.fold:
        slots = sum(np.roll(slots, -step * term) for term in range(params))
    assert (slots == np.arange(rows).sum()).all()


@given(st.binary(max_size=200), st.integers(0, 3000), st.integers(0, 63), seeds)
def test_packing_loses_nothing_wherever_the_words_start(header, words, bits, seed):
    data = header + np.random.default_rng(seed).integers(2**bits, size=words).tobytes()
    assert unpack(pack(data)) == data


def test_packing_halves_32_bit_residues():
    data = b"odd" + np.random.default_rng(0).integers(2**32, size=100_000).tobytes()
    assert len(msgspec.msgpack.encode(pack(data))) < 0.51 * len(data)


def test_packed_bytes_that_misstate_their_length_are_malformed():
    with pytest.raises(MalformedError):
        unpack(msgspec.structs.replace(pack(bytes(range(256)) * 40), length=2**40))


@given(seeds)
def test_kernel_sums_equal_their_definition(seed):
    rng = np.random.default_rng(seed)
    dusts, points, weights = rng.random((3, 2)), rng.random((50, 2)), rng.random(50)
    offsets = points - dusts[:, None]
    params = np.exp(-np.square(offsets).sum(axis=2)) * weights
    expected = np.column_stack([(params[..., None] * offsets).sum(axis=1), params.sum(axis=1)])
    assert kernel_sums(lambda squared: np.exp(-squared), dusts, points, weights) == pytest.approx(
        expected
    )


@given(seeds, st.sampled_from([0, 1e9]), st.sampled_from([1e-100, 1, 1e100]))
def test_the_nearest_center_is_found_at_any_offset_and_scale(seed, offset, scale):
    rng = np.random.default_rng(seed)
    rows, centers = rng.normal(size=(100, 3)), rng.normal(size=(5, 3))
    labels = nearest_center((rows + offset) * scale, (centers + offset) * scale)
    distances = cdist(rows, centers)
    assert distances[np.arange(100), labels] == pytest.approx(distances.min(axis=1), abs=1e-5)

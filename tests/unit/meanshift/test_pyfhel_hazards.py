"""Each test shows a hazard in Pyfhel itself, and that the wrapper keeps clear of it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

from vericlust_common.errors import InputError, MalformedError
from vericlust_common.meanshift.ckks import Evaluator, Secret, dump, load_pyfhel
from vericlust_common.meanshift.packing import Packed, pack, unpack
from vericlust_common.meanshift.profile import MODULUS_BITS, Profile
from vericlust_common.parcels import Blob

Pyfhel, PyCtxt = load_pyfhel().Pyfhel, load_pyfhel().PyCtxt
PROFILE = Profile(degree=16384, scale_bits=30, levels=2)
VALUES = np.linspace(0, 1, PROFILE.slots)


def bare_context(bits=PROFILE.prime_bits, **options):
    seal = Pyfhel()
    status = seal.contextGen("ckks", PROFILE.degree, scale=PROFILE.scale, qi_sizes=bits, **options)
    return seal, status


@pytest.fixture
def bare():
    seal, _ = bare_context()
    seal.keyGen()
    return seal


@pytest.fixture(scope="module")
def secret():
    return Secret(PROFILE)


@pytest.fixture
def evaluator(secret):
    return Evaluator(PROFILE, secret.relinearization_key())


def sent(secret, evaluator, values=VALUES, level=PROFILE.levels):
    return evaluator.load(dump([secret.encrypt(values, level)]))[0]


def returned(secret, evaluator, ciphertext):
    return secret.decrypt(dump([evaluator.lower(ciphertext, 0)]), 1)[0]


def close(found, expected):
    return np.abs(found - expected).max() < 1e-4


def serialized(secret):
    blob = dump([secret.encrypt(VALUES, 0)])
    return bytearray(unpack(msgspec.msgpack.decode(blob.read(), type=list[Packed])[0]))


def as_result(data):
    return Blob(msgspec.msgpack.encode([pack(bytes(data))]))


def test_subtracting_from_a_number_flips_the_sign_so_there_are_no_operators(
    bare, secret, evaluator
):
    assert close(bare.decryptFrac(1 - bare.encryptFrac(VALUES)), VALUES - 1)
    with pytest.raises(TypeError):
        1 - sent(secret, evaluator)
    one = sent(secret, evaluator, np.ones(PROFILE.slots))
    assert close(
        returned(secret, evaluator, evaluator.subtract(one, sent(secret, evaluator))), 1 - VALUES
    )


def test_operators_round_scales_silently_and_drift_accounts_for_that(bare, secret, evaluator):
    bare.relinKeyGen()
    fresh = bare.encryptFrac(VALUES)
    square = ~(fresh * fresh)
    bare.rescale_to_next(square)
    assert np.abs(bare.decryptFrac(square + fresh) - VALUES**2 - VALUES).max() > 5e-5
    ours = returned(secret, evaluator, evaluator.rescale(evaluator.square(sent(secret, evaluator))))
    assert np.mean(ours - VALUES**2) > 1e-5
    assert abs(np.mean(ours / secret.drift(PROFILE.levels) - VALUES**2)) < 1e-6


def test_mod_level_is_lost_on_loading_and_level_is_not(bare, secret, evaluator):
    lowered = bare.mod_switch_to_next(bare.encryptFrac(VALUES))
    assert (lowered.mod_level, PyCtxt(pyfhel=bare, bytestring=lowered.to_bytes()).mod_level) == (
        1,
        0,
    )
    levels = [evaluator.level(sent(secret, evaluator, level=level)) for level in range(3)]
    assert levels == [0, 1, 2]


def test_a_strided_array_is_misread_unless_it_is_copied(bare, secret, evaluator):
    strided = np.column_stack([VALUES, -VALUES])[:, 0]
    assert not close(bare.decryptFrac(bare.encryptFrac(strided)), VALUES)
    assert close(returned(secret, evaluator, sent(secret, evaluator, strided)), VALUES)


def test_nan_is_encrypted_as_some_number_unless_it_is_refused(bare, secret):
    values = np.r_[np.nan, VALUES[1:]]
    assert np.isfinite(bare.decryptFrac(bare.encryptFrac(values))).all()
    with pytest.raises(ValueError, match="finite"):
        secret.encrypt(values, 0)


def test_relinearization_keys_ignore_a_loaded_secret_so_none_is_loaded(bare, secret, evaluator):
    other, _ = bare_context()
    other.from_bytes_secret_key(bare.to_bytes_secret_key("none"))
    other.relinKeyGen()
    square = other.square(PyCtxt(pyfhel=other, bytestring=bare.encryptFrac(VALUES).to_bytes()))
    other.relinearize(square)
    assert not close(bare.decryptFrac(square), VALUES**2)
    ours = evaluator.rescale(evaluator.square(sent(secret, evaluator)))
    assert close(returned(secret, evaluator, ours) / secret.drift(PROFILE.levels), VALUES**2)


@pytest.mark.filterwarnings("ignore:.*rot_key")
def test_rotating_without_a_key_invents_one_unless_it_is_refused(bare, secret, evaluator):
    other, _ = bare_context()
    rotated = other.rotate(PyCtxt(pyfhel=other, bytestring=bare.encryptFrac(VALUES).to_bytes()), 1)
    assert not close(bare.decryptFrac(rotated), np.roll(VALUES, -1))
    with pytest.raises(RuntimeError, match="no rotation key"):
        evaluator.rotate(sent(secret, evaluator))
    evaluator.use_rotation(4, secret.rotation_key(4))
    ours = returned(secret, evaluator, evaluator.rotate(sent(secret, evaluator)))
    assert close(ours, np.roll(VALUES, -4))


def test_weak_parameters_raise_nothing_in_pyfhel_and_are_refused_here(bare):
    weak = Profile(degree=16384, scale_bits=48, levels=7)
    _, status = bare_context([30] * 15)
    assert not status.startswith("success")
    with pytest.raises(InputError, match="128-bit"):
        Secret(weak)
    with pytest.raises(InputError, match="128-bit"):
        Evaluator(weak, Blob(b""))
    assert {degree: bare.maxBitCount(degree, 128) for degree in MODULUS_BITS} == MODULUS_BITS


def test_a_weak_context_loads_from_bytes_so_no_context_travels():
    weak, _ = bare_context([30] * 15, sec=0)
    victim = Pyfhel()
    victim.from_bytes_context(weak.to_bytes_context("none"))
    victim.keyGen()
    assert victim.total_coeff_modulus_bit_count + 30 > MODULUS_BITS[16384]


def test_a_flipped_bit_decrypts_to_wrong_values_without_an_error(secret):
    data = serialized(secret)
    data[-8] ^= 1
    slots = secret.decrypt(as_result(data), 1)[0]
    assert np.isfinite(slots).all()
    assert not close(slots, VALUES)


def test_damage_to_any_byte_of_the_header_or_a_residue_out_of_range_is_malformed(secret):
    whole = serialized(secret)
    for place in [*range(len(whole) - 16 * PROFILE.degree), -1]:
        data = whole.copy()
        data[place] ^= 0x40
        with pytest.raises(MalformedError):
            secret.decrypt(as_result(data), 1)


def test_a_result_at_the_wrong_level_or_of_the_wrong_count_is_malformed(secret):
    fresh = secret.encrypt(VALUES, 0)
    for blob in dump([secret.encrypt(VALUES, 1)]), dump([fresh, fresh]), dump([]), Blob(b"junk"):
        with pytest.raises(MalformedError):
            secret.decrypt(blob, 1)


def test_nothing_is_compressed_since_zstd_depends_on_the_build(secret):
    assert serialized(secret)[5] == 0  # The compression mode in SEAL's header.
    key = msgspec.msgpack.decode(secret.relinearization_key().read(), type=list[Packed])[0]
    assert unpack(key)[5] == 0


def test_pyfhel_holds_the_gil_so_threads_would_gain_nothing():
    script = """
import sys, threading
from vericlust_common.meanshift.ckks import load_pyfhel
seal = load_pyfhel().Pyfhel()
seal.contextGen("ckks", 16384, scale=2**30, qi_sizes=[36, 30, 30, 30, 30, 42])
seal.keyGen()
sys.setswitchinterval(100)
go, ran = threading.Event(), []
thread = threading.Thread(target=lambda: go.wait() and ran.append(True))
thread.start()
go.set()
seal.relinKeyGen()
print(bool(ran))
"""
    assert python(script).stdout.strip() == "False"


def test_pyfhel_never_returns_memory_so_its_processes_are_replaced():
    script = """
import gc, psutil
from vericlust_common.meanshift.ckks import Secret, load_pyfhel
from vericlust_common.meanshift.profile import Profile
load_pyfhel()
before = psutil.Process().memory_info().rss
Secret(Profile(degree=32768, scale_bits=32, levels=12)).relinearization_key()
gc.collect()
print(psutil.Process().memory_info().rss - before)
"""
    assert int(python(script).stdout) > 100e6


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux merges the libraries' symbols")
def test_two_libraries_free_one_memory_pool_at_exit_unless_they_are_loaded_apart():
    def borrowers(script):
        # The loader's log shows the cause every time; the abort depends on the heap's state.
        log = python(f"{script}\nimport os; os._exit(0)", LD_DEBUG="bindings").stderr
        bindings = re.findall(r"binding file (\S+) .* to (\S+) .*global_memory_pool", log)
        assert bindings
        return [Path(user).name for user, home in bindings if user != home]

    assert borrowers("import Pyfhel") == ["libAfhel.so"]
    assert not borrowers(f"""
from vericlust_common.meanshift.ckks import Secret
from vericlust_common.meanshift.profile import Profile
Secret({PROFILE!r})
""")


def test_the_packages_import_and_plan_without_pyfhel_and_say_how_to_add_it():
    script = """
import sys
sys.modules["Pyfhel"] = None
import numpy as np, vericlust_verifier.meanshift, vericlust_worker.meanshift
from vericlust_common.errors import InputError
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.parcels import Parcel
from vericlust_owner.meanshift import admit, preview
rows = np.repeat([[4.0], [8.0]], 4, axis=0)
print(preview(rows, MeanShiftSpec()).clusters)
try:
    admit(Parcel.of(MeanShiftSpec(), rows=rows))
except InputError as error:
    print(error)
"""
    clusters, message = python(script).stdout.splitlines()
    assert clusters == "2"
    assert "`make install`" in message


def python(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done

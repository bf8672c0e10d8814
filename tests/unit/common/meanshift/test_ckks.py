"""The wrapper gives right answers where Pyfhel has a pitfall. Comments in ckks.py name each one."""

import os
import shlex
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from vericlust_common.errors import InputError, MalformedError
from vericlust_common.meanshift.ckks import Evaluator, Secret, dump, load_pyfhel
from vericlust_common.meanshift.packing import Packed, pack, unpack
from vericlust_common.meanshift.profile import MODULUS_BITS, Profile
from vericlust_common.protocol.payloads import Blob

PROFILE = Profile(degree=16384, scale_bits=30, levels=2)
VALUES = np.linspace(0, 1, PROFILE.slots)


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


def test_a_ciphertext_has_no_operators_and_subtract_keeps_the_sign(secret, evaluator):
    with pytest.raises(TypeError):
        1 - sent(secret, evaluator)
    one = sent(secret, evaluator, np.ones(PROFILE.slots))
    assert close(
        returned(secret, evaluator, evaluator.subtract(one, sent(secret, evaluator))), 1 - VALUES
    )


def test_drift_accounts_for_the_error_of_a_rescale(secret, evaluator):
    ours = returned(secret, evaluator, evaluator.rescale(evaluator.square(sent(secret, evaluator))))
    assert np.mean(ours - VALUES**2) > 1e-5
    assert abs(np.mean(ours / secret.drift(PROFILE.levels) - VALUES**2)) < 1e-6


def test_a_ciphertext_keeps_its_level_when_it_is_sent(secret, evaluator):
    levels = [evaluator.level(sent(secret, evaluator, level=level)) for level in range(3)]
    assert levels == [0, 1, 2]


def test_a_strided_array_is_encrypted_as_its_values(secret, evaluator):
    strided = np.column_stack([VALUES, -VALUES])[:, 0]
    assert close(returned(secret, evaluator, sent(secret, evaluator, strided)), VALUES)


def test_nan_is_refused(secret):
    with pytest.raises(ValueError, match="finite"):
        secret.encrypt(np.r_[np.nan, VALUES[1:]], 0)


def test_the_relinearization_key_belongs_to_the_secret(secret, evaluator):
    ours = evaluator.rescale(evaluator.square(sent(secret, evaluator)))
    assert close(returned(secret, evaluator, ours) / secret.drift(PROFILE.levels), VALUES**2)


def test_rotating_is_refused_until_a_key_is_loaded(secret, evaluator):
    with pytest.raises(RuntimeError, match="no rotation key"):
        evaluator.rotate(sent(secret, evaluator))
    evaluator.use_rotation(4, secret.rotation_key(4))
    ours = returned(secret, evaluator, evaluator.rotate(sent(secret, evaluator)))
    assert close(ours, np.roll(VALUES, -4))


def test_weak_parameters_are_refused():
    weak = Profile(degree=16384, scale_bits=48, levels=7)
    with pytest.raises(InputError, match="128-bit"):
        Secret(weak)
    with pytest.raises(InputError, match="128-bit"):
        Evaluator(weak, Blob(b""))


def test_our_limits_on_the_modulus_are_those_that_seal_publishes_for_128_bits():
    seal = load_pyfhel().Pyfhel()
    assert {degree: seal.maxBitCount(degree, 128) for degree in MODULUS_BITS} == MODULUS_BITS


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


def test_a_process_that_uses_the_wrapper_exits_cleanly():
    script = f"""
from vericlust_common.meanshift.ckks import Secret
from vericlust_common.meanshift.profile import Profile
Secret({PROFILE!r}).relinearization_key()
"""
    # glibc's cache of freed blocks would hide most double frees.
    done = python(script, GLIBC_TUNABLES="glibc.malloc.tcache_count=0")
    assert (done.returncode, done.stderr) == (0, "")


def test_the_packages_import_and_plan_without_pyfhel_and_say_how_to_add_it(tmp_path):
    script = """
import sys
sys.modules["Pyfhel"] = None
import numpy as np, vericlust_verifier.meanshift, vericlust_worker.meanshift
from vericlust_common.errors import InputError
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.payloads import Payload
from vericlust_owner.meanshift import admit, preview
rows = np.repeat([[4.0], [8.0]], 4, axis=0)
print(preview(rows, MeanShiftSpec()).clusters)
try:
    admit(Payload.of(MeanShiftSpec(), rows=rows))
except InputError as error:
    print(error)
"""
    clusters, message = python(script).stdout.splitlines()
    assert clusters == "2"
    command = shlex.split(message.split("`")[1])
    assert "Build Pyfhel" in subprocess.check_output([*command, "--help"], cwd=tmp_path, text=True)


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

"""The only module that touches Pyfhel. It offers the few operations that the circuit needs.

A ciphertext's level is the number of rescales that it has left. Every rescaled ciphertext is
relabelled with the profile's scale, which changes its value by the public factor `drift(level)`;
the owner allows for that in the constants. Comments name the hazard of Pyfhel's that a line avoids.
"""

from __future__ import annotations

import ctypes
import importlib.util
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from vericlust_common.errors import InputError, MalformedError
from vericlust_common.meanshift.packing import Packed, pack, unpack
from vericlust_common.meanshift.profile import MODULUS_BITS, Profile
from vericlust_common.protocol.payloads import Array, Blob, BlobRef, decode

_RAW = "none"  # Pyfhel's default, zstd, is missing from some builds of SEAL.


def find_pyfhel() -> Path | None:
    """Pyfhel's folder, if it is installed."""
    spec = importlib.util.find_spec("Pyfhel")
    return Path(spec.origin).parent if spec and spec.origin else None


def require_pyfhel() -> Path:
    """Raises InputError, with the command that adds Pyfhel, if it is missing."""
    if (folder := find_pyfhel()) is None:
        raise InputError(
            "encrypted mean-shift needs Pyfhel, which is not installed; "
            f"`{shlex.quote(sys.executable)} -m vericlust_common.install_pyfhel` builds it"
        )
    return folder


@cache
def load_pyfhel() -> Any:
    """Use this in place of `import Pyfhel`, which can make a process abort as it exits.

    In about half of the builds that pip makes by itself on Linux, Pyfhel's extension and its
    libAfhel each hold a copy of SEAL. Loaded together, they share one global memory pool, and both
    free it. Loaded first, libAfhel keeps to its own.
    """
    for library in require_pyfhel().glob("libAfhel.so"):
        ctypes.CDLL(str(library))
    return importlib.import_module("Pyfhel")


class Ciphertext:
    """An encrypted vector. It hides Pyfhel's operators.

    They round scales silently, and Pyfhel's `1 - x` is `x - 1`.
    """

    __slots__ = ("raw",)

    def __init__(self, raw: Any) -> None:
        self.raw = raw

    def copy(self) -> Ciphertext:
        return Ciphertext(self.raw.copy())


def dump(ciphertexts: Iterable[Ciphertext]) -> Blob:
    return _blob(each.raw.to_bytes(_RAW) for each in ciphertexts)


class _Context:
    def __init__(self, profile: Profile) -> None:
        # A context is always built from a profile, since Pyfhel loads a weak one from bytes.
        if sum(profile.prime_bits) > MODULUS_BITS.get(profile.degree, 0):
            raise InputError(f"these parameters fall short of 128-bit security: {profile!r}")
        self.profile = profile
        self._seal = load_pyfhel().Pyfhel()
        status = self._seal.contextGen(
            "ckks", profile.degree, sec=128, scale=profile.scale, qi_sizes=profile.prime_bits
        )
        if not status.startswith("success"):  # It reports failure without raising.
            raise InputError(f"SEAL refused {profile!r}: {status}")

    def level(self, ciphertext: Ciphertext) -> int:
        # `mod_level` starts again from zero in a loaded ciphertext, so count the primes.
        raw = ciphertext.raw
        return int(raw.sizeof_ciphertext(_RAW) // (raw.size() * self.profile.degree * 8)) - 1

    def load(self, blob: Blob) -> list[Ciphertext]:
        """Ciphertexts from a trusted sender."""
        return [self._load(unpack(part)) for part in _parts(blob)]

    def _load(self, data: bytes) -> Ciphertext:
        return Ciphertext(load_pyfhel().PyCtxt(pyfhel=self._seal, bytestring=data))


class _Encrypting(_Context):
    """A context that has a public key."""

    def drift(self, level: int) -> float:
        """The factor that rescaling from this level puts on a value."""
        return self.profile.scale / int(self._seal.qi[level])

    def encrypt(self, values: Array, level: int) -> Ciphertext:
        """Encrypt a value for each slot. Real values leave the imaginary parts at zero."""
        # Pyfhel misreads a strided array, and encodes NaN as some number.
        values = np.array(values, np.result_type(values, np.float64), order="C")
        if values.shape != (self.profile.slots,) or not np.isfinite(values).all():
            raise ValueError("every slot needs a finite value")
        encode = self._seal.encodeComplex if np.iscomplexobj(values) else self._seal.encodeFrac
        plain = encode(values)
        for _ in range(self.profile.levels - level):
            self._seal.mod_switch_to_next_ptxt(plain, False)
        return Ciphertext(self._seal.encryptPtxt(plain))

    @property
    def result_bytes(self) -> int:
        """The size of a ciphertext at level 0, the only kind that a worker may return."""
        return self._form(0)[0]

    def load_checked(self, blob: Blob, count: int, level: int) -> Iterator[Ciphertext]:
        """So many ciphertexts of this level, from any sender. Raises MalformedError."""
        parts, (length, header) = _parts(blob), self._form(level)
        if len(parts) != count or any(part.length != length for part in parts):
            raise MalformedError("it does not hold the ciphertexts that were asked for")
        for data in map(unpack, parts):
            if not data.startswith(header):
                raise MalformedError("a ciphertext has the wrong parameters, level or scale")
            with _refusing("a ciphertext"):
                ciphertext = self._load(data)
            yield ciphertext

    def _form(self, level: int) -> tuple[int, bytes]:
        """The length and the header that all ciphertexts of a level have."""
        if level not in self._forms:
            model = self.encrypt(np.zeros(self.profile.slots), level).raw.to_bytes(_RAW)
            self._forms[level] = len(model), model[: -2 * (level + 1) * self.profile.degree * 8]
        return self._forms[level]

    @cached_property
    def _forms(self) -> dict[int, tuple[int, bytes]]:
        return {}


class Public(_Encrypting):
    """Encrypts for the holder of a secret key. Raises MalformedError for a damaged key."""

    def __init__(self, profile: Profile, public_key: Blob) -> None:
        super().__init__(profile)
        with _refusing("the public key"):
            self._seal.from_bytes_public_key(_key_in(public_key, profile))


class _Decrypting(_Encrypting):
    """A context that has a secret key too."""

    def decrypt(self, blob: Blob, count: int) -> Array:
        """The slots of `count` ciphertexts at level 0. Raises MalformedError.

        A damaged ciphertext often decrypts to wrong values without any error. Only the verifier
        can tell those from right ones.
        """
        slots = np.empty((count, self.profile.slots))
        for index, ciphertext in enumerate(self.load_checked(blob, count, 0)):
            with _refusing("a ciphertext"):
                slots[index] = self._seal.decryptFrac(ciphertext.raw)
        return slots


class Secret(_Decrypting):
    """A fresh secret key, which can make every other key."""

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self._seal.keyGen()

    def secret_key(self) -> Blob:
        return _blob([self._seal.to_bytes_secret_key(_RAW)])

    def public_key(self) -> Blob:
        return _blob([self._seal.to_bytes_public_key(_RAW)])

    def relinearization_key(self) -> Blob:
        self._seal.relinKeyGen()
        return _blob([self._seal.to_bytes_relin_key(_RAW)])

    def rotation_key(self, step: int) -> Blob:
        self._seal.rotateKeyGen([step])
        return _blob([self._seal.to_bytes_rotate_key(_RAW)])


class SavedSecret(_Decrypting):
    """A secret key that was saved. It only decrypts: Pyfhel would make keys for another secret."""

    def __init__(self, profile: Profile, secret_key: Blob) -> None:
        super().__init__(profile)
        self._seal.keyGen()  # Pyfhel will not decrypt without a public key, but any will do.
        with _refusing("the secret key"):
            self._seal.from_bytes_secret_key(_key_in(secret_key, profile))


class Evaluator(_Context):
    """Computes on ciphertexts with evaluation keys alone. No method changes its arguments."""

    def __init__(self, profile: Profile, relinearization_key: Blob | None) -> None:
        """Without the key, it can only add and rotate. A damaged key raises MalformedError."""
        super().__init__(profile)
        if relinearization_key is not None:
            with _refusing("the relinearization key"):
                self._seal.from_bytes_relin_key(_key_in(relinearization_key, profile))
        self._rotation: tuple[int, BlobRef] | None = None

    def use_rotation(self, step: int, key: Blob) -> None:
        """Set what `rotate` does. Keys are large, so only one is held at a time."""
        if (step, key.ref) != self._rotation:
            with _refusing("a rotation key"):
                self._seal.from_bytes_rotate_key(_key_in(key, self.profile))
            self._rotation = step, key.ref

    def rotate(self, ciphertext: Ciphertext) -> Ciphertext:
        """Move the slots to the left by the step in use."""
        if self._rotation is None:  # Pyfhel would make up a key, for some other secret.
            raise RuntimeError("no rotation key is loaded")
        result = self.relinearize(ciphertext)
        self._seal.rotate(result.raw, self._rotation[0], False)
        return result

    def add(self, left: Ciphertext, right: Ciphertext) -> Ciphertext:
        return Ciphertext(self._seal.add(left.raw, right.raw, True))

    def subtract(self, left: Ciphertext, right: Ciphertext) -> Ciphertext:
        return Ciphertext(self._seal.sub(left.raw, right.raw, True))

    def multiply(self, left: Ciphertext, right: Ciphertext) -> Ciphertext:
        """A raw product. Add up products before `rescale`, which is what costs."""
        return Ciphertext(self._seal.multiply(left.raw, right.raw, True))

    def square(self, ciphertext: Ciphertext) -> Ciphertext:
        return Ciphertext(self._seal.square(ciphertext.raw, True))

    def rescale(self, product: Ciphertext) -> Ciphertext:
        result = self.relinearize(product)
        self._seal.rescale_to_next(result.raw)
        result.raw.set_scale(self.profile.scale)
        return result

    def lower(self, ciphertext: Ciphertext, level: int) -> Ciphertext:
        """The same value at a lower level."""
        result = ciphertext.copy()
        for _ in range(self.level(ciphertext) - level):
            self._seal.mod_switch_to_next_ctxt(result.raw)
        return result

    def relinearize(self, ciphertext: Ciphertext) -> Ciphertext:
        result = ciphertext.copy()
        if result.raw.size() > 2:
            self._seal.relinearize(result.raw)
        return result


def _blob(parts: Iterable[bytes]) -> Blob:
    return Blob(msgspec.msgpack.encode([pack(part) for part in parts]))


def _parts(blob: Blob) -> list[Packed]:
    data: Any = blob.read().ravel().view(np.uint8).data
    return decode(data, list[Packed])


def _key_in(blob: Blob, profile: Profile) -> bytes:
    (part,) = _parts(blob)
    if part.length > profile.most_key_bytes:
        raise ValueError("it is too large")
    return unpack(part)


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise MalformedError(f"{what} is damaged") from error

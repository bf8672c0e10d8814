"""Ed25519 signatures and AES-GCM seals, over keys held as raw bytes."""

import hmac
import os
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from vericlust_common.errors import MalformedError

_NONCE_BYTES = 12
SEAL_BYTES = _NONCE_BYTES + 16

# libsodium verifies about twice as fast as OpenSSL, and a small job needs six verifications.
_signer = lru_cache(maxsize=64)(SigningKey)
_cipher = lru_cache(maxsize=64)(AESGCM)


def new_key() -> bytes:
    """A key for signing or for sealing."""
    return os.urandom(32)


def derive_key(key: bytes, purpose: str) -> bytes:
    return hmac.digest(key, purpose.encode(), "sha256")


def public_key(signing_key: bytes) -> bytes:
    return bytes(_signer(signing_key).verify_key)


def sign(signing_key: bytes, data: bytes) -> bytes:
    return _signer(signing_key).sign(data).signature


def verify(public: bytes, signature: bytes, data: bytes) -> None:
    """Check a signature. Raises MalformedError."""
    try:
        VerifyKey(public).verify(data, signature)
    except CryptoError as error:
        raise MalformedError("the signature does not match") from error


def seal(key: bytes, data: bytes | memoryview, label: str) -> bytes:
    """Encrypt `data` so that it opens only under the same key and label."""
    return bytes(seal_into(memoryview(bytearray(len(data) + SEAL_BYTES)), key, data, label))


def unseal(key: bytes, sealed: bytes, label: str) -> bytes:
    """Decrypt what `seal` made under the same key and label. Raises MalformedError."""
    return bytes(unseal_into(memoryview(bytearray(len(sealed))), key, sealed, label))


def seal_into(buffer: memoryview, key: bytes, data: bytes | memoryview, label: str) -> memoryview:
    """Seal into `buffer`, and return the part used. Fresh memory costs more than the cipher."""
    sealed, nonce = buffer[: len(data) + SEAL_BYTES], os.urandom(_NONCE_BYTES)
    sealed[:_NONCE_BYTES] = nonce
    _cipher(key).encrypt_into(nonce, data, label.encode(), sealed[_NONCE_BYTES:])
    return sealed


def unseal_into(
    buffer: memoryview, key: bytes, sealed: bytes | memoryview, label: str
) -> memoryview:
    """Unseal into `buffer`. Raises MalformedError, also for data that it cannot hold."""
    view, data = memoryview(sealed), buffer[: max(0, len(sealed) - SEAL_BYTES)]
    try:
        _cipher(key).decrypt_into(view[:_NONCE_BYTES], view[_NONCE_BYTES:], label.encode(), data)
    except (InvalidTag, ValueError) as error:
        raise MalformedError("the seal is broken") from error
    return data

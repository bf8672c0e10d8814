"""Ed25519 signatures and AES-GCM seals, over keys held as raw bytes."""

import hmac
import os
from functools import lru_cache

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from vericlust_common.errors import MalformedError

_NONCE_BYTES = 12

_private_key = lru_cache(maxsize=64)(Ed25519PrivateKey.from_private_bytes)


def new_key() -> bytes:
    """A key for signing or for sealing."""
    return os.urandom(32)


def derive_key(key: bytes, purpose: str) -> bytes:
    return hmac.digest(key, purpose.encode(), "sha256")


def public_key(signing_key: bytes) -> bytes:
    return _private_key(signing_key).public_key().public_bytes_raw()


def sign(signing_key: bytes, data: bytes) -> bytes:
    return _private_key(signing_key).sign(data)


def verify(public: bytes, signature: bytes, data: bytes) -> None:
    """Raises MalformedError."""
    try:
        Ed25519PublicKey.from_public_bytes(public).verify(signature, data)
    except (InvalidSignature, ValueError) as error:
        raise MalformedError("the signature does not match") from error


def seal(key: bytes, data: bytes | memoryview, label: str) -> bytes:
    """Encrypt `data` so that it opens only under the same key and label."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, data, label.encode())


def unseal(key: bytes, sealed: bytes, label: str) -> bytes:
    """Raises MalformedError."""
    view = memoryview(sealed)
    try:
        return AESGCM(key).decrypt(view[:_NONCE_BYTES], view[_NONCE_BYTES:], label.encode())
    except (InvalidTag, ValueError) as error:
        raise MalformedError("the seal is broken") from error

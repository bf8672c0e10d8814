"""Memory maps that hold no file open. Python's own keep a descriptor each, until 3.13."""

import ctypes
import mmap
import os
import weakref

import numpy as np

from vericlust_common.protocol.payloads import Array

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


class _Mapping:
    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (address, True),  # Read-only.
            "shape": (size,),
            "typestr": "|u1",
        }
        weakref.finalize(self, _libc.munmap, address, size).atexit = False


def map_file(descriptor: int, size: int) -> Array:
    """The file's bytes, mapped for as long as any view of them exists. Raises OSError."""
    address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
    if address == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return np.asarray(_Mapping(address, size))

"""Where large arrays lie: one interface, with stores in memory, on disk and in Redis."""

from vericlust_common.storage.base import BlobStore, TransitError
from vericlust_common.storage.disk import CheckedFiles, DamagedFileError, DiskStore
from vericlust_common.storage.memory import MemoryStore

__all__ = [
    "BlobStore",
    "CheckedFiles",
    "DamagedFileError",
    "DiskStore",
    "MemoryStore",
    "TransitError",
]

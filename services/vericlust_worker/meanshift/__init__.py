"""The worker's side of encrypted mean-shift. It holds evaluation keys and ciphertexts only."""

from vericlust_worker.meanshift.cheats import CHEATS
from vericlust_worker.meanshift.circuit import compute

__all__ = ["CHEATS", "compute"]

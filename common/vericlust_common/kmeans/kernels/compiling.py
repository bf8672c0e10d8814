"""How kernels are compiled and cached.

Kernels allocate nothing, so they run without numba's reference counting. They never use
`fastmath`, which would change distances and optimize the exact sums away.
"""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()


class _CacheFiles(CompileResultCacheImpl):  # type: ignore[misc]
    def get_filename_base(self, *parts: str) -> str:
        # numba watches only a kernel's own file, and not the helpers compiled into it.
        return f"{super().get_filename_base(*parts)}.{_SOURCES[:12]}"


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's `cache=True`, safe across upgrades and quicker to load."""

    _impl_class = _CacheFiles

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # numba would first import its whole compiler and scipy.linalg, which takes longer than
        # a small job does. Code that needs no numba runtime loads without them.
        with self._guard_against_spurious_io_errors():
            found = self._load_overload(signature, target_context)
            # Two processes that compile different signatures at once can pick the same file.
            return found if found and found.signature.args == tuple(signature) else None


def kernel(function: Function) -> Function:
    """Compile, on first use, a function that Python calls. It releases the GIL."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in every process.
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function))


def inlined(function: Function) -> Function:
    """Compile a helper into each caller, for those that run once per row."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options)(function))

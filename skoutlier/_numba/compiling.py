"""The decorators that compile kernels."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from skoutlier._core.types import Array
from skoutlier._numba.cache import KernelCache

# No kernel is ever passed as a C function, and each wrapper takes time to compile.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

# A fork waits for any thread that compiles, or the child would inherit a held lock.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call, without the GIL, and keep the code on disk."""
    options: dict[str, Any] = _OPTIONS | {"nogil": True}
    dispatcher: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles.
        dispatcher._cache = KernelCache(function, options)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small function that only kernels call, into their own code."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
    return numba.njit(forceinline=True, **options)(function)


def read_only(array: Array) -> Array:
    """Return a view that no kernel can write to, and that all callers compile alike.

    numba compiles a kernel once for writable arrays and once more for others.
    """
    if not array.flags.writeable:
        return array
    view = array.view()
    view.flags.writeable = False
    return view

"""A disk cache for compiled kernels that cannot go stale.

numba's own cache watches only the file that defines a kernel, so it keeps old machine
code when a helper or a constant in another file changes. Here each compiled kernel has
a file of its own, named by a digest of all that went into it.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, config, serialize, types
from numba.core.runtime import rtsys

from skoutlier._core.files import atomic_path


class KernelCache(caching.FunctionCache):
    """Takes the place of a dispatcher's cache. Any failure of the disk is a miss."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function)
        self._options = options
        # numba gives each checkout a folder. Digests let them share the user's one.
        shared = vars(config)["CACHE_DIR"]
        is_shared = shared and self._cache_path.startswith(shared)
        self._folder = (
            Path(shared, "skoutlier") if is_shared else Path(self._cache_path)
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Machine code needs only numba's runtime, and not the compiler's registries,
        # which take longer to load than a small model takes to fit.
        rtsys.initialize(context)
        try:
            stored = self._path(signature, context.codegen()).read_bytes()
            return self._impl.rebuild(context, pickle.loads(stored))
        except Exception:  # Unpickling a damaged file can raise anything.
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomic_path(self._path(signature, compiled.codegen)) as path:
                path.write_bytes(serialize.dumps(self._impl.reduce(compiled)))

    def _path(self, signature: Any, codegen: Any) -> Path:
        platform = sys.version, numba.__version__, np.__version__, codegen.magic_tuple()
        settings = self._options, vars(config)["BOUNDSCHECK"]
        text = "\n".join(
            _describe((self._py_func, signature, platform, settings), set())
        )
        digest = hashlib.sha256(text.encode()).hexdigest()[:24]
        return self._folder / f"{self._py_func.__name__}-{digest}.nbc"


def _describe(value: Any, seen: set[Any]) -> Iterator[str]:
    """Spell out a value and all that it refers to, alike in every process."""
    # A kernel keeps its Python function in ``py_func``, and an intrinsic in ``_defn``.
    if hasattr(value, "py_func"):
        value = value.py_func, value.targetoptions
    value = getattr(value, "_defn", value)
    parts: Any = ()
    if isinstance(value, FunctionType):
        yield f"{value.__module__}.{value.__qualname__}"
        if value not in seen and value.__module__.startswith("skoutlier"):
            seen.add(value)
            parts = _sources(value)
    elif isinstance(value, CodeType):
        yield f"{value.co_code.hex()} {value.co_names}"
        parts = value.co_consts
    elif isinstance(value, types.NamedTuple | types.NamedUniTuple):
        parts = value.instance_class, value.types
    elif isinstance(value, types.Tuple | types.UniTuple):
        parts = [value.types]
    elif isinstance(value, tuple | list | dict):
        yield str(len(value))
        parts = sorted(value.items()) if isinstance(value, dict) else value
    elif isinstance(value, type | ModuleType):
        yield f"{value.__name__} {getattr(value, '_fields', '')}"
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.tolist()}"
    else:
        yield str(value)
    for part in parts:
        yield from _describe(part, seen)


def _sources(function: FunctionType) -> list[Any]:
    """Return a function's code, and the values that are compiled into it."""
    scope = function.__globals__
    used = [scope[name] for name in _names(function.__code__) if name in scope]
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, enclosed, used]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)

"""Arrays that suit vector instructions."""

import math

import numpy as np
from numpy.typing import DTypeLike

from skoutlier._core.types import Array
from skoutlier._numba.simd import LANES


def whole_vectors(size: int) -> int:
    """Round up to a multiple of the lanes."""
    return -(-size // LANES) * LANES


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Like ``np.empty``, but on a cache line, so that no vector straddles two."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)

"""SplitMix64, which gives kernels their hashes and random numbers."""

import numpy as np

from skoutlier._numba.compiling import inlined

#: The generator's state advances by this much at each draw.
STEP = np.uint64(0x9E3779B97F4A7C15)


@inlined
def mix(state: np.uint64) -> np.uint64:
    """Return the 64 random bits that follow a state."""
    bits = state + STEP
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))

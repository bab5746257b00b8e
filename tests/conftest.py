import hashlib
import os
from pathlib import Path
from urllib.error import URLError

import numba
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def _use_a_cache_that_follows_shared_kernels():
    """numba's own misses edits in other files, and a switch to bounds checks."""
    root = Path(__file__).parents[1]
    sources = [path.read_bytes() for path in sorted(root.glob("skoutlier/**/*.py"))]
    marks = b"@inlined", b"import numba", b"from numba"
    shared = b"".join(text for text in sources if any(mark in text for mark in marks))
    digest = hashlib.sha256(shared + str(numba.config.BOUNDSCHECK).encode()).hexdigest()
    # The variable is for the tests' child processes.
    os.environ["NUMBA_CACHE_DIR"] = str(root / "build" / "kernels" / digest[:12])
    numba.config.reload_config()


_use_a_cache_that_follows_shared_kernels()


@pytest.fixture
def fetch_or_skip():
    """Call a data set's fetcher; skip the test if it needs a network and has none."""

    def fetch(fetcher, *args, **kwargs):
        try:
            return fetcher(*args, **kwargs)
        except (ConnectionError, TimeoutError, URLError) as error:
            pytest.skip(f"The data set is not cached and cannot be downloaded: {error}")

    return fetch

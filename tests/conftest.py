from urllib.error import URLError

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


@pytest.fixture
def fetch_or_skip():
    """Call a data set's fetcher; skip the test if it needs a network and has none."""

    def fetch(fetcher, *args, **kwargs):
        try:
            return fetcher(*args, **kwargs)
        except (ConnectionError, TimeoutError, URLError) as error:
            pytest.skip(f"The data set is not cached and cannot be downloaded: {error}")

    return fetch

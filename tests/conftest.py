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


def pytest_addoption(parser):
    parser.addoption(
        "--download", action="store_true", help="fetch data sets that are not cached"
    )


def pytest_itemcollected(item):
    if "fetch_or_skip" in getattr(item, "fixturenames", ()):
        item.add_marker("dataset")


@pytest.fixture
def fetch_or_skip(request):
    """Call a data set's fetcher. Without ``--download``, skip what is not cached."""

    def fetch(fetcher, *args, **kwargs):
        if request.config.getoption("--download"):
            return fetcher(*args, **kwargs)
        try:
            return fetcher(*args, download_if_missing=False, **kwargs)
        except OSError as error:
            if "damaged" in str(error):
                raise
            pytest.skip("The data set is not cached. --download fetches it.")

    return fetch

import hashlib
import io
import sys
from urllib.error import HTTPError, URLError

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from skoutlier.datasets import (
    ADBENCH_TABLES,
    _adbench,
    fetch_adbench,
    fetch_microarray,
    make_planted_outlier,
    make_two_lines,
)


class MockServer:
    """Answers in place of the network, with ``content`` or by raising it."""

    def __init__(self):
        file = io.BytesIO()
        np.savez(file, X=np.array([[1, 200], [3, 4]], dtype=np.uint8), y=[0, 1])
        self.content = file.getvalue()
        self.requests = []

    def __call__(self, url, path):
        self.requests.append(url)
        if isinstance(self.content, Exception):
            raise self.content
        path.write_bytes(self.content)


@pytest.fixture
def server(monkeypatch):
    server = MockServer()
    monkeypatch.setattr("sklearn.datasets._base.urlretrieve", server)
    digest = hashlib.sha256(server.content).hexdigest()
    monkeypatch.setitem(_adbench._DIGESTS, "Classical/45_wine.npz", digest)
    return server


def test_a_file_is_downloaded_once(server, tmp_path):
    X, y = fetch_adbench("wine", data_home=tmp_path / "new", return_X_y=True)
    again = fetch_adbench("wine", data_home=str(tmp_path / "new"))
    (url,) = server.requests
    assert url.endswith("/adbench/datasets/Classical/45_wine.npz")
    assert (tmp_path / "new/skoutlier/adbench/45_wine.npz").exists()
    assert_array_equal(X, [[1.0, 200.0], [3.0, 4.0]], strict=True)
    assert_array_equal(again.data, X)
    assert_array_equal(again.target, y)


def test_a_download_with_the_wrong_digest_is_not_kept(server, tmp_path):
    server.content = b"something else"
    with pytest.raises(OSError, match="SHA256"):
        fetch_adbench("wine", data_home=tmp_path)
    assert not list((tmp_path / "skoutlier/adbench").iterdir())


def test_a_damaged_file_is_downloaded_again(server, tmp_path):
    fetch_adbench("wine", data_home=tmp_path)
    (tmp_path / "skoutlier/adbench/45_wine.npz").write_bytes(b"cut short")
    with pytest.warns(UserWarning, match="checksum"):
        assert fetch_adbench("wine", data_home=tmp_path).data.shape == (2, 2)


@pytest.mark.parametrize("failure", [URLError("no route"), TimeoutError()])
@pytest.mark.parametrize(
    ("fetch", "name"), [(fetch_adbench, "CIFAR10_0"), (fetch_microarray, "gordon")]
)
def test_offline_the_error_says_where_to_put_the_file(
    server, tmp_path, fetch, name, failure
):
    server.content = failure
    with pytest.raises(ConnectionError, match=f"Cannot download.*save it as.*{name}"):
        fetch(name, data_home=tmp_path)
    assert len(server.requests) == 1


def test_a_damaged_file_is_not_downloaded_where_that_is_forbidden(server, tmp_path):
    fetch_adbench("wine", data_home=tmp_path)
    (tmp_path / "skoutlier/adbench/45_wine.npz").write_bytes(b"cut short")
    with pytest.raises(OSError, match="damaged"):
        fetch_adbench("wine", data_home=tmp_path, download_if_missing=False)
    assert len(server.requests) == 1


def test_a_file_that_has_moved_is_not_taken_for_a_missing_network(server, tmp_path):
    server.content = HTTPError("url", 404, "Not Found", None, None)
    with pytest.raises(OSError, match="HTTP 404") as caught:
        fetch_adbench("wine", data_home=tmp_path)
    assert not isinstance(caught.value, ConnectionError)


def test_downloading_can_be_forbidden(server, tmp_path):
    with pytest.raises(FileNotFoundError, match="download_if_missing"):
        fetch_adbench("wine", data_home=tmp_path, download_if_missing=False)
    assert not server.requests


@pytest.mark.parametrize(
    ("fetch", "listed"), [(fetch_adbench, "cover"), (fetch_microarray, "gravier")]
)
def test_an_unknown_name_lists_the_known_ones(fetch, listed):
    with pytest.raises(ValueError, match=listed):
        fetch("iris")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(ImportError, match=r"skoutlier\[microarray\]"):
        fetch_microarray("gordon")


def test_every_adbench_set_loads(fetch_or_skip):
    assert len(set(ADBENCH_TABLES)) == 21
    for name in [*ADBENCH_TABLES, "CIFAR10_0"]:
        X, y = fetch_or_skip(fetch_adbench, name, return_X_y=True)
        assert X.dtype.kind == "f"
        assert y.shape == (len(X),)
        assert set(y.tolist()) == {0, 1}
        assert y.mean() < 0.5


@pytest.mark.parametrize(
    ("name", "shape", "outlier_class", "n_outliers"),
    [
        ("chowdary", (104, 22283), "colon", 42),
        ("gordon", (181, 12533), "mesothelioma", 31),
        ("gravier", (168, 2905), "poor", 57),
    ],
)
def test_microarrays(fetch_or_skip, name, shape, outlier_class, n_outliers):
    study = fetch_or_skip(fetch_microarray, name)
    assert study.data.shape == shape
    assert len(study.feature_names) == shape[1]
    assert study.target_names[1] == outlier_class
    assert study.target.sum() == n_outliers


def test_noise_changes_only_the_planted_cells():
    plain, y = make_planted_outlier(n_noisy_features=0, random_state=0)
    noisy, _ = make_planted_outlier(
        n_noisy_features=3, noise_mean=7, noise_std=0, random_state=0
    )
    expected = np.zeros((501, 30))
    expected[y == 1, :3] = 7
    assert_allclose(noisy - plain, expected)


def test_the_planted_noise_and_the_cloud_have_the_stated_spread():
    X, _ = make_planted_outlier(20_000, random_state=0)
    for values in X.mean(axis=0), np.linalg.eigvalsh(np.cov(X.T)):
        assert 0.9 < values.min() < 3
        assert 8 < values.max() < 10.5
    X, _ = make_planted_outlier(
        1, 300, n_noisy_features=300, noise_std=100, random_state=0
    )
    assert X[-1].std() == pytest.approx(100, rel=0.15)


def test_two_lines_are_straight_and_the_outliers_lie_off_them():
    X, y = make_two_lines(400, 300, noise=0, random_state=0)
    assert_array_equal(np.bincount(y), [400, 300])
    for line in X[0:400:2], X[1:400:2]:
        assert np.linalg.matrix_rank(line - line[0], tol=1e-9) == 1
    assert cdist(X[y == 1], X[y == 0]).min() > 0.08
    assert_array_equal(X, make_two_lines(400, 300, noise=0, random_state=0)[0])


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (make_planted_outlier, "n_noisy_features", 31),
        (make_planted_outlier, "noise_std", -1),
        (make_two_lines, "n_outliers", -1),
    ],
)
def test_generators_name_a_bad_parameter(make, name, value):
    with pytest.raises(ValueError, match=name):
        make(**{name: value})

"""No array of finite numbers gives a NaN, a crash or a broken contract."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, from_dtype
from numpy.testing import assert_allclose, assert_array_equal

from tests.common import each_detector, for_new_rows, is_lof, takes

DTYPES = ["f8", "f8", "f8", "f4", "f2", ">f8", "i8", "i1", "u1", "u8", "?"]


@st.composite
def tables(draw):
    """Training rows and new ones: ties, copies, signed zeros, and any magnitude."""
    dtype = np.dtype(draw(st.sampled_from(DTYPES)))
    values = from_dtype(dtype, allow_nan=False, allow_infinity=False)
    if dtype.kind == "f":
        values |= st.sampled_from([0.0, -0.0, 1.0, -1.0, 2.0])
    n_rows, n_columns = draw(st.integers(2, 60)), draw(st.integers(1, 5))
    X = draw(arrays(dtype, (n_rows + 3, n_columns), elements=values))
    X = draw(st.sampled_from([np.ascontiguousarray, np.asfortranarray, np.fliplr]))(X)
    return X[3:], X[:6]


def check(detector, X, new):
    detector.fit(X)
    assert np.isfinite(detector.outlier_scores_).all()
    assert np.isfinite(detector.offset_)
    assert np.isfinite(detector.decision_function(new)).all()
    shares = detector.explain(new)
    assert (shares >= 0).all()
    assert_allclose(shares.sum(axis=1), 1)
    if not is_lof(type(detector).__name__):
        assert_array_equal(detector.predict(X), detector.labels_)


pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


@each_detector()
@settings(max_examples=120)
@given(tables())
@pytest.mark.slow
def test_defaults(name, rows):
    check(for_new_rows(name), *rows)


@each_detector(lambda name: takes(name, "metric"))
@pytest.mark.parametrize(
    "params",
    [
        {"metric": "cosine"},
        {"metric": "manhattan"},
        {"metric": "sqeuclidean"},
        {"algorithm": "brute"},
    ],
    ids=str,
)
@given(tables(), st.integers(1, 4))
@pytest.mark.slow
def test_other_searches(name, params, rows, k):
    check(for_new_rows(name, n_neighbors=k, **params), *rows)

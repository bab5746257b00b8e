"""The LOF tests that ship with scikit-learn, run on our class."""

import types

import numpy as np
import pytest
from sklearn.neighbors.tests import test_lof as theirs

import skoutlier

NOT_FOR_US = {
    "test_lof": "reads private names",
    "test_lof_precomputed": "reads private names",
    "test_lof_duplicate_samples": "expects the warning about wrong results",
    "test_lof_values": "its query has a tie, of which we count both rows",
    "test_novelty_true_common_tests": "holds their class; test_contract.py has ours",
}

globals().update(
    (name, test)
    for name, test in vars(theirs).items()
    if name.startswith("test_") and name not in NOT_FOR_US
)

pytestmark = pytest.mark.filterwarnings("ignore:n_neighbors")


@pytest.fixture(params=[np.float64, np.float32])
def global_dtype(request):
    return request.param


@pytest.fixture(autouse=True, params=["LocalOutlierFactor", "PINNLOF"])
def our_class(request, monkeypatch):
    ours = getattr(skoutlier, request.param)
    # Their tests look for the class's name in messages.
    renamed = type("LocalOutlierFactor", (ours,), {})
    monkeypatch.setattr(
        theirs, "neighbors", types.SimpleNamespace(LocalOutlierFactor=renamed)
    )

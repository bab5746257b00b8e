import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skoutlier import IsolationForest, KNNDetector, LocalOutlierFactor, SODDetector
from skoutlier.export import to_onnx
from tests.common import cloud, cloud_and_planted, for_new_rows, price_list

onnxruntime = pytest.importorskip("onnxruntime")

NAMES = "IsolationForest", "KNNDetector", "LocalOutlierFactor"
X = cloud_and_planted(4, 400)
TABLES = {
    "plain": X,
    "ties": X.round(),
    "duplicates": np.vstack([X, np.tile(X[9], (60, 1)), np.zeros((8, 4))]),
    "ratings and far rows": np.vstack([1000 + X[:15], np.tile(np.eye(4), (50, 1))]),
    "few rows": X[:12],
    "equal rows": np.ones((30, 4)),
}


def run(model, rows):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return [output.ravel() for output in session.run(None, {"X": rows})]


def assert_agrees(detector, rows, **options):
    labels, scores = run(to_onnx(detector, dtype=rows.dtype, **options), rows)
    tolerance = 1e-5 if rows.dtype == np.float32 else 1e-9
    expected = detector.decision_function(rows)
    assert_allclose(scores, expected, rtol=tolerance, atol=tolerance)
    clear = abs(expected) > tolerance
    assert_array_equal(labels[clear], detector.predict(rows)[clear])


@pytest.mark.filterwarnings("ignore:n_neighbors")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_scores_are_the_librarys(name, table, dtype):
    rows = TABLES[table].astype(dtype)
    new = np.vstack([2 * cloud(4, 40, seed=1), rows[:20], rows[:9] + 1, [1e6, 0, 0, 0]])
    assert_agrees(for_new_rows(name).fit(rows), new.astype(dtype))


@pytest.mark.parametrize("name", NAMES[1:])
@pytest.mark.parametrize(
    "params", [{"metric": "cosine"}, {"p": 1}, {"p": 3}, {"p": np.inf}], ids=str
)
def test_other_metrics(name, params):
    new = np.vstack([cloud(4, 30, seed=1), X[:9], np.zeros(4)])
    assert_agrees(for_new_rows(name, **params).fit(X[:150]), new)


def test_the_mean_distance():
    assert_agrees(KNNDetector(method="mean").fit(TABLES["ties"]), X, target_opset=13)


def test_a_forest_with_missing_values():
    rows = np.where(cloud(4, 405, seed=2) > 1, np.nan, X)
    assert_agrees(IsolationForest(random_state=0).fit(rows), rows)


@pytest.mark.parametrize("name", NAMES)
def test_a_pipeline_under_skl2onnx(name):
    import skl2onnx

    new = 2 * cloud(4, 40, seed=1).astype(np.float32)
    pipeline = make_pipeline(StandardScaler(), for_new_rows(name)).fit(X)
    options = {id(pipeline[-1]): {"score_samples": True}}
    labels, _, scores = run(skl2onnx.to_onnx(pipeline, new, options=options), new)
    assert_allclose(scores, pipeline.score_samples(new), rtol=1e-4)
    assert_array_equal(labels, pipeline.predict(new))
    assert_agrees(pipeline, new)


@pytest.mark.parametrize("name", NAMES)
def test_a_row_that_the_library_refuses_is_never_normal(name):
    rows = np.zeros((4, 4), np.float32)
    rows[:3, 1] = np.inf, -np.inf, np.nan
    labels, scores = run(to_onnx(for_new_rows(name).fit(X)), rows)
    n_refused = 2 if name == "IsolationForest" else 3
    assert labels.tolist() == [-1] * n_refused + [1] * (4 - n_refused)
    assert (scores[:n_refused] == -np.inf).all() and (scores[n_refused:] > 0).all()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n_rows", [0, 1, 2])
def test_each_row_has_one_result(name, n_rows):
    model = to_onnx(for_new_rows(name).fit(X), dtype=np.float64)
    assert [len(output) for output in run(model, X[:n_rows])] == [n_rows] * 2


@pytest.mark.filterwarnings("ignore:Every row has")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("scaled", [False, True])
def test_float32_keeps_the_verdicts_on_a_price_list(name, scaled):
    model = for_new_rows(name)
    model = make_pipeline(StandardScaler(), model) if scaled else model
    new = price_list(500, seed=1)
    expected = model.fit(price_list(2000)).predict(new)
    assert_array_equal(model.predict(rounded := new.astype(np.float32)), expected)
    assert_array_equal(run(to_onnx(model), rounded)[0], expected)


def test_a_frozen_detector():
    assert_agrees(FrozenEstimator(KNNDetector().fit(X)), X[:20] + 1)


def test_what_cannot_be_exported_is_named():
    with pytest.raises(NotFittedError):
        to_onnx(KNNDetector())
    with pytest.raises(TypeError, match="SODDetector"):
        to_onnx(SODDetector().fit(X))
    with pytest.raises(ValueError, match="novelty=True"):
        to_onnx(LocalOutlierFactor().fit(X))
    with pytest.raises(ValueError, match="canberra"):
        to_onnx(KNNDetector(metric="canberra").fit(X))

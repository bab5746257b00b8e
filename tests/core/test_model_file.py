import io
import json
import pickle
import random
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skoutlier import (
    AutoDetector,
    ConditionalDetector,
    FeedbackDetector,
    FPReducer,
    IsolationForest,
    KNNDetector,
    OutlierRemover,
    StreamingDetector,
    load,
    save,
)
from skoutlier._model_file.archive import FORMAT_VERSION
from tests.common import (
    DETECTORS,
    accepts,
    cloud,
    cloud_and_planted,
    each_detector,
    for_new_rows,
    takes,
)
from tests.core.fuzz_model_file import load_and_use, spoil
from tests.core.stored_models import FOLDER, results, table

pytestmark = pytest.mark.filterwarnings("error:This installation cannot")

#: Version 1 holds these as scored by methods that are gone.
LEARNT_AGAIN = {
    "AutoDetector",
    "ConditionalDetector",
    "FeedbackDetector",
    "StreamingDetector",
    "TimeSeriesDetector",
}
X, NEW = cloud_and_planted(n_rows=300), 2 * cloud(n_rows=40, seed=1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.sko"


def assert_survives(detector, new, path):
    save(detector, path)
    loaded = load(path)
    for method in "score_samples", "predict", "p_values":
        assert_array_equal(getattr(loaded, method)(new), getattr(detector, method)(new))
    assert_frame_equal(loaded.reasons(new, top=5), detector.reasons(new, top=5))
    assert_array_equal(loaded.outlier_scores_, detector.outlier_scores_)
    assert_array_equal(loaded.labels_, detector.labels_)
    public = [name for name in vars(detector) if not name.startswith("_")]
    assert [name for name in public if not hasattr(loaded, name)] == []


def load_with_one_warning(path):
    with pytest.warns(UserWarning, match="learnt again") as caught:
        loaded = load(path)
    assert len(caught) == 1
    return loaded


def test_a_scaler_still_passes_on_the_column_names(path):
    frame = pd.DataFrame(X).add_prefix("column ")
    model = make_pipeline(StandardScaler(), IsolationForest())
    save(model.set_output(transform="pandas").fit(frame), path)
    assert_frame_equal(load(path)[0].transform(frame), model[0].transform(frame))


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["model.json"])
    change(manifest, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


@each_detector()
@pytest.mark.parametrize("n_rows", [300, 6000])
def test_an_unseeded_model_comes_back_the_same(name, n_rows, path):
    rows = pd.DataFrame(cloud_and_planted(3, n_rows).round(2), columns=list("abc"))
    detector = for_new_rows(name)
    if takes(name, "random_state"):
        detector.set_params(random_state=None)
    new = pd.concat([pd.DataFrame(NEW, columns=list("abc")), rows[:20]])
    assert_survives(detector.fit(rows), new, path)


@each_detector(lambda name: accepts(name).sparse)
def test_a_model_of_sparse_rows(name, path):
    rows = sparse.random_array((220, 80), density=0.1, random_state=0, format="csr")
    assert_survives(for_new_rows(name).fit(rows[:200]), rows[190:], path)


@each_detector(lambda name: accepts(name).string)
def test_a_model_of_a_raw_table(name, path):
    table = pd.DataFrame(X).add_prefix("x")
    table["shop"] = np.resize(["north", "south", None], len(X))
    table["when"] = pd.date_range("2024", periods=len(X), freq="h", tz="Europe/Paris")
    assert_survives(for_new_rows(name).fit(table[:250]), table[240:], path)


STORED = sorted(FOLDER.glob("*/*.sko"))


@pytest.mark.parametrize("stored", STORED, ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_the_files_of_every_format_version_still_load(stored):
    expected = json.loads(stored.with_suffix(".json").read_text())
    if stored.parent.name == "v1" and stored.stem in LEARNT_AGAIN:
        found = results(load_with_one_warning(stored))
        if (
            stored.stem == "TimeSeriesDetector"
        ):  # The new rows break its sequence at once.
            assert found == results(
                for_new_rows(stored.stem).fit(table(stored.stem, range(100)))
            )
            return
        assert np.argmin(found["scores"]) == 7  # Its b is 300 too high.
        assert found["labels"][7] == -1 and found["labels"].count(-1) <= 2
        return
    found = results(load(stored))
    assert_allclose(found["scores"], expected["scores"], rtol=1e-6, atol=1e-9)
    assert found["labels"] == expected["labels"]


def test_every_estimator_has_a_stored_file():
    stored = {path.stem for path in FOLDER.glob(f"v{FORMAT_VERSION}/*.sko")}
    assert stored == {*DETECTORS, "OutlierRemover"}


def test_a_pipeline_with_a_scaler(path):
    forest = IsolationForest(random_state=np.random.RandomState(0))
    pipeline = make_pipeline(StandardScaler(), forest).fit(X)
    save(pipeline, path)
    assert_array_equal(load(path).score_samples(NEW), pipeline.score_samples(NEW))


def test_parameters_are_saved_as_they_were_at_fit(path):
    save(IsolationForest(n_estimators=7).fit(X).set_params(n_estimators=9), path)
    assert load(path).n_estimators == 7


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    path.write_bytes(b"old")
    with pytest.raises(NotFittedError):
        save(IsolationForest(), path)
    with pytest.raises(TypeError, match="PCA cannot be saved"):
        save(make_pipeline(PCA(2), IsolationForest()).fit(X), path)

    def full_disk(*args, **kwargs):
        raise OSError("No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(IsolationForest().fit(X), path)
    assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps([1])], ids=len)
def test_a_foreign_file(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not a skoutlier model"):
        load(path)


@pytest.mark.parametrize("where", [0.001, 0.3, 0.6, 0.9])
def test_a_damaged_file(path, where):
    save(IsolationForest(random_state=0).fit(X), path)
    whole = path.read_bytes()
    at = int(where * len(whole))
    for content in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            load(path)


def test_no_flipped_bit_in_an_arrays_header_goes_unnoticed(path):
    save(IsolationForest(random_state=0).fit(X), path)
    whole = path.read_bytes()
    places = [match.end() for match in re.finditer(rb"'shape': \(", whole)]
    assert len(places) > 10
    for at in places:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(ValueError, match="damaged"):
            load(path)


def test_a_file_that_unpacks_to_far_more_than_its_size_is_refused(path):
    save(IsolationForest(n_estimators=1).fit(X[:9]), path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(10**7))
    with pytest.raises(ValueError, match="damaged"):
        load(path)


@each_detector()
def test_a_loaded_model_needs_no_random_stream(name, path, monkeypatch):
    detector = for_new_rows(name).fit(cloud_and_planted(3, 6000))
    expected = detector.score_samples(NEW)
    save(detector, path)

    def another_stream(seed=None):
        return np.random.Generator(np.random.PCG64DXSM(seed))

    monkeypatch.setattr(np.random, "default_rng", another_stream)
    assert_array_equal(load(path).score_samples(NEW), expected)


def orders(n_rows=400):
    table = pd.DataFrame({"shop": np.resize(["north", "south", "east"], n_rows)})
    table["price"] = [f"${price:.2f}" for price in 40 + 5 * cloud(1, n_rows)[:, 0]]
    table["weight"] = cloud(1, n_rows, seed=1)[:, 0].round(2)
    table.loc[7, "price"] = "$900.00"
    return table


def in_every_estimator(manifest, change):
    if isinstance(manifest, dict) and "class" in manifest:
        change(manifest)
    if isinstance(manifest, dict | list):
        for part in manifest.values() if isinstance(manifest, dict) else manifest:
            in_every_estimator(part, change)


@pytest.mark.parametrize("kind", [AutoDetector, ConditionalDetector])
def test_other_scores_mean_learning_again_threshold_included(kind, path, monkeypatch):
    save(kind(contamination=0.02, random_state=0).fit(orders()), path)
    judge = kind._judge

    def higher(*args):
        judgement, scores = judge(*args)
        return judgement, scores + 5

    fit_scores = kind._fit_scores
    monkeypatch.setattr(kind, "_judge", higher)
    monkeypatch.setattr(kind, "_fit_scores", lambda *args: fit_scores(*args) + 5)
    loaded = load_with_one_warning(path)
    fresh = kind(contamination=0.02, random_state=0).fit(orders())
    assert loaded.offset_ == fresh.offset_ and loaded._keeps_reference
    assert_array_equal(loaded.predict(orders()), fresh.predict(orders()))
    save(loaded, path)
    assert load(path).offset_ == fresh.offset_


@pytest.mark.parametrize("max_samples", [400, 399])
def test_a_change_that_shows_in_the_worst_row_alone_is_noticed(
    max_samples, path, monkeypatch
):
    save(
        ConditionalDetector(max_samples=max_samples, random_state=0).fit(orders()), path
    )
    score = ConditionalDetector._score_rows

    def higher_for_900(detector, table):
        return score(detector, table) + (table.numbers(1) == 900)

    monkeypatch.setattr(ConditionalDetector, "_score_rows", higher_for_900)
    assert load_with_one_warning(path)._n_training_rows == 400


@pytest.mark.parametrize("wrapper", [FeedbackDetector, FPReducer, StreamingDetector])
def test_a_wrapper_follows_a_detector_whose_state_is_unknown(wrapper, path):
    def rename_the_rules(estimator):
        for item in estimator.get("definition", {"dict": []})["dict"]:
            item[0] = "older rules" if item[0] == "rules" else item[0]

    y = np.r_[np.full(7, np.nan), 1, np.zeros(100), np.full(292, np.nan)]
    detector = wrapper(AutoDetector(random_state=0)).fit(orders(), y)
    save(detector, path)
    rewrite(path, lambda manifest, _: in_every_estimator(manifest, rename_the_rules))
    loaded = load_with_one_warning(path)
    assert repr(loaded) == repr(detector)
    assert_array_equal(loaded.predict(orders()), detector.predict(orders()))
    assert loaded.reasons(orders()).loc[7, "column"] == "price"


def test_a_search_that_finds_other_neighbours_learns_again(path):
    detector = KNNDetector().fit(X)
    offset, detector.offset_ = detector.offset_, -99.0
    detector.outlier_scores_[5] *= 2
    save(detector, path)
    assert load_with_one_warning(path).offset_ == offset


def test_a_scaler_with_an_option_of_another_scikit_learn(path):
    def add_option(value):
        def change(estimator):
            if estimator["class"] == "StandardScaler":
                estimator["params"]["dict"].append(["shiny", value])

        rewrite(path, lambda manifest, _: in_every_estimator(manifest, change))

    pipeline = make_pipeline(StandardScaler(), KNNDetector()).fit(X)
    save(pipeline, path)
    add_option(False)
    assert_array_equal(load(path).score_samples(NEW), pipeline.score_samples(NEW))
    add_option(True)
    with pytest.raises(ValueError, match="shiny"):
        load(path)


def test_imbalanced_learns_pipeline(path):
    imblearn = pytest.importorskip("imblearn.pipeline")
    steps = OutlierRemover(KNNDetector()), StandardScaler(), KNNDetector()
    assert_survives(FPReducer(imblearn.make_pipeline(*steps)).fit(X), NEW, path)


@each_detector(lambda name: accepts(name).string and name != "TimeSeriesDetector")
def test_a_table_of_arrow_columns_and_odd_objects(name, path):
    table = orders().assign(file=[Path(f"{i % 4}.txt") for i in range(400)])
    dictionary = pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))
    amounts = pa.array(table["weight"]).cast(pa.decimal128(10, 2), safe=False)
    table["shop"] = table["shop"].astype(dictionary)
    table["weight"] = pd.arrays.ArrowExtensionArray(amounts)
    assert_survives(for_new_rows(name).fit(table[:350]), table[340:], path)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("offset", None),
        ("offset", {"array": 0}),
        ("column_labels", -1),
        ("n_features", 10**9),
        ("labels", 1),
        ("shiny", 1),
    ],
    ids=str,
)
def test_what_would_fail_later_is_refused_at_once(path, key, value):
    def change(estimator):
        estimator["common"]["dict"].append([key, value])

    save(IsolationForest(n_estimators=2).fit(X), path)
    rewrite(path, lambda manifest, _: in_every_estimator(manifest, change))
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_spoilt_files_give_a_model_or_a_clear_error(path):
    rng, n_refused = random.Random(0), 0
    for stored in STORED * 2:
        spoil(stored, path, rng)
        n_refused += load_and_use(path, stored.stem)
    assert n_refused > len(STORED) / 2


def test_a_newer_file(path):
    save(IsolationForest().fit(X), path)
    rewrite(path, lambda manifest, _: manifest.update(format_version=99))
    with pytest.raises(ValueError, match="version 99.*Upgrade"):
        load(path)


@pytest.mark.parametrize("name", ["load", "datasets", "FunctionTransformer"])
def test_only_listed_classes_are_built(path, name):
    save(IsolationForest().fit(X), path)
    rewrite(path, lambda m, _: m["model"]["estimator"].update({"class": name}))
    with pytest.raises(ValueError, match="no estimator that can be loaded"):
        load(path)


def test_trees_that_point_outside_their_arrays_are_refused(path):
    def point_outside(manifest, members):
        definition = dict(manifest["model"]["estimator"]["definition"]["dict"])
        name = f"{definition['left']['array']}.npy"
        left, changed = np.load(io.BytesIO(members[name])), io.BytesIO()
        left[0] = 10**9
        np.save(changed, left)
        members[name] = changed.getvalue()

    save(IsolationForest().fit(X), path)
    rewrite(path, point_outside)
    with pytest.raises(ValueError, match="damaged.*do not exist"):
        load(path)

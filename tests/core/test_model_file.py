import io
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skoutlier import IsolationForest, load, save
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
from tests.core.stored_models import FOLDER, results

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


@pytest.mark.parametrize(
    "stored", sorted(FOLDER.glob("*/*.sko")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_the_files_of_every_format_version_still_load(stored):
    found, expected = (
        results(load(stored)),
        json.loads(stored.with_suffix(".json").read_text()),
    )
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

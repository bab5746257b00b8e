import io
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.spatial import KDTree

from skoutlier import CellDBOutlier
from skoutlier.external import find_db_outliers


def assert_as_in_memory(found, X, **parameters):
    detector = CellDBOutlier(**parameters).fit(X)
    worst = detector.outlier_indices_
    assert_array_equal(found.index, worst)
    assert_array_equal(found.iloc[:, :-1], X[worst])
    if len(worst):
        assert_allclose(found["outlier_score"], -detector.score_samples(X[worst]))
    assert found.attrs["radius"] == pytest.approx(detector.radius_)
    if detector.method == "exact":  # The two share their passes, so SciPy checks both.
        radius, k = found.attrs["radius"] * (1 + 1e-9), found.attrs["max_count"] + 1
        tree = KDTree(X)
        within, _ = tree.query(X, [k], distance_upper_bound=radius + 1e-100)
        assert set(found.index) == set(np.flatnonzero(np.isinf(within)))
        assert_allclose(found["outlier_score"], tree.query(X[worst], [k])[0][:, 0])


class Chunks:
    """A function that yields the rows in parts, and counts what is read of it."""

    def __init__(self, X, n_chunks, convert=np.asarray):
        self.parts, self.convert = np.array_split(X, n_chunks), convert
        self.n_calls = self.n_read = 0

    def __call__(self):
        self.n_calls += 1
        for part in self.parts:
            self.n_read += 1
            yield self.convert(part)


@pytest.fixture(scope="module")
def X():
    return np.random.default_rng(0).normal(size=(20_000, 3))


@pytest.fixture
def frame(X):
    frame = pd.DataFrame(X, columns=["a", "b c", 'd."e"'])
    return frame.assign(name=[f"row {i}" for i in range(len(X))])


@given(
    draw=st.sampled_from(["normal", "uniform", "standard_cauchy", "poisson"]),
    n_columns=st.integers(1, 6),
    is_sorted=st.booleans(),
    n_chunks=st.sampled_from([1, 7, 100]),
    max_count=st.sampled_from([1, 4, 20]),
    working_memory=st.sampled_from([0.03, 0.2, 300]),
    radius=st.sampled_from(["auto", 0.7, 0.99]),
)
@pytest.mark.slow
def test_any_order_chunks_and_memory_give_the_same(
    draw, n_columns, is_sorted, n_chunks, max_count, working_memory, radius
):
    X = getattr(np.random.default_rng(0), draw)(size=(3000, n_columns)).astype(float)
    X = X[X[:, 0].argsort()] if is_sorted else X
    if radius != "auto":  # A quantile of the scores, so that many rows lie on it.
        scores = CellDBOutlier(max_count=max_count).fit(X).outlier_scores_
        radius = np.quantile(scores, radius, method="higher") or 1
    parameters = {"radius": radius, "max_count": max_count}
    found = find_db_outliers(
        Chunks(X, n_chunks), working_memory=working_memory, **parameters
    )
    assert_as_in_memory(found, X, **parameters)


@pytest.mark.parametrize(
    ("parameters", "n_passes"),
    [
        ({"radius": 0.5}, 2),
        ({"radius": 0.5, "far_fraction": 0.999}, 3),
        ({"radius": 1.0, "method": "probabilistic"}, 3),
        ({}, 4),
        ({"far_fraction": 0.999, "random_state": 3}, 4),
    ],
)
def test_the_stated_number_of_passes(X, parameters, n_passes):
    chunks = Chunks(X, 400)
    found = find_db_outliers(chunks, **parameters)
    assert_as_in_memory(found, X, **parameters)
    assert chunks.n_calls == found.attrs["n_passes"] == n_passes


@pytest.mark.slow
def test_memory_stays_bounded_where_no_part_of_the_rows_clears_any():
    """Each row has about 40 neighbours, so a twentieth of the rows clears nothing."""
    X = np.random.default_rng(0).uniform(size=(400_000, 4))
    chunks, parameters = Chunks(X, 200), {"radius": 0.07, "max_count": 5}
    find_db_outliers(Chunks(X[:999], 2), radius=0.3)  # Compiling takes memory too.
    tracemalloc.start()
    found = find_db_outliers(chunks, working_memory=3, **parameters)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 0.6 * X.nbytes
    assert len(found) > 0
    assert_as_in_memory(found, X, **parameters)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.DataFrame,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda rows: dict(zip("xyz", rows.T, strict=True)),
        lambda rows: pa.table(list(rows.T), names=list("xyz")),
        lambda rows: np.rec.fromarrays(rows.T, names="x,y,z"),
    ],
)
def test_kinds_of_chunk(X, convert):
    assert_as_in_memory(
        find_db_outliers(Chunks(X, 3, convert), radius=0.5), X, radius=0.5
    )


def test_a_function_may_reuse_its_buffer_and_yield_empty_chunks(X):
    def chunks():
        buffer = np.empty((1000, 3))
        for part in np.split(X, 20):
            yield buffer[:0]
            buffer[:] = part
            yield buffer

    assert_as_in_memory(find_db_outliers(chunks), X)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_memory_map(X, tmp_path, dtype):
    X = (X * 100).astype(dtype)
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert_as_in_memory(find_db_outliers(mapped, radius=50), X, radius=50)
    found = find_db_outliers(mapped, columns=[2, 0], radius=20)
    assert_as_in_memory(found, X[:, [2, 0]], radius=20)
    assert list(found.dtypes) == [dtype, dtype, float]


def test_parquet_file_with_a_key(X, frame, tmp_path):
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=3000)
    found = find_db_outliers(tmp_path / "rows.parquet", key="name", radius=0.5)
    detector = CellDBOutlier(0.5).fit(X)
    expected = frame.assign(outlier_score=detector.outlier_scores_).set_index("name")
    assert_frame_equal(found, expected.iloc[detector.outlier_indices_])


def test_parquet_folder_with_partitions(X, frame, tmp_path):
    frame = frame.assign(day=np.arange(len(X)) // 5000).drop(columns="name")
    frame.to_parquet(tmp_path, partition_cols=["day"])
    (tmp_path / "_SUCCESS").touch()
    found = find_db_outliers(str(tmp_path), radius=0.7)
    assert_as_in_memory(found, frame.to_numpy(), radius=0.7)


def test_a_stored_index_is_no_coordinate_but_may_be_the_key(X, frame, tmp_path):
    frame.set_index("name").to_parquet(tmp_path / "rows.parquet")
    for source in tmp_path / "rows.parquet", frame.set_index("name"):
        found = find_db_outliers(source, radius=0.5)
        assert_as_in_memory(found, X, radius=0.5)
        keyed = find_db_outliers(source, key="name", radius=0.5)
        assert list(keyed.index) == [f"row {i}" for i in found.index]


def test_parquet_number_types(X, tmp_path):
    whole = (X * 100).astype(int)
    columns = {
        "integer": pa.array(whole[:, 0], pa.int16()),
        "decimal": pa.array(whole[:, 1]).cast(pa.decimal128(22, 2)),
        "single": pa.array(whole[:, 2], pa.float32()),
        "flag": pa.array(whole[:, 0] > 0),
    }
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    found = find_db_outliers(tmp_path / "rows.parquet", radius=50)
    assert_as_in_memory(found, np.column_stack([whole, whole[:, 0] > 0]), radius=50)


def test_decimals_become_the_nearest_floats():
    texts = [f"{value:.3f}" for value in np.random.default_rng(0).uniform(0, 999, 900)]
    found = find_db_outliers(pa.table({"a": list(map(Decimal, texts))}), radius=1e-6)
    assert list(found.sort_index()["a"]) == list(map(float, texts))


@pytest.mark.parametrize("kind", ["range", "shuffled", "two levels"])
@pytest.mark.parametrize("form", ["parquet", "pandas"])
def test_any_pandas_index_may_be_the_key(X, tmp_path, monkeypatch, kind, form):
    monkeypatch.setattr(
        "skoutlier._tables.sources.parquet.chunk_length", lambda _: 3000
    )
    ids = pd.RangeIndex(5, 5 + 2 * len(X), 2, name="id")
    ids = (
        ids
        if kind == "range"
        else pd.Index(np.random.default_rng(0).permutation(ids), name="id")
    )
    source = pd.DataFrame(X, ids, list("abc"))
    if kind == "two levels":
        source = source.assign(site="north").set_index("site", append=True)
    if form == "parquet":
        source.to_parquet(source := tmp_path / "rows.parquet")
    found = find_db_outliers(source, key="id", radius=0.5)
    assert_as_in_memory(found.set_axis(ids.get_indexer(found.index)), X, radius=0.5)
    assert list(find_db_outliers(source, radius=0.5)) == list(found)
    assert list(find_db_outliers(source, columns=["id"]))[0] == "id"


def test_the_index_that_arrow_keeps_is_no_coordinate(X):
    shuffled = pd.DataFrame(X, columns=list("abc")).sample(frac=1, random_state=0)
    table = pa.Table.from_pandas(shuffled)
    for source in table, lambda: table.to_batches(3000):
        assert_as_in_memory(find_db_outliers(source), shuffled.to_numpy())


@pytest.mark.parametrize("days", [(1, 2), (0.25, 0.5), (2**40, 2**40 + 1)])
@pytest.mark.parametrize("also_stored", [False, True])
def test_values_in_folder_names(X, tmp_path, days, also_stored):
    frame = pd.DataFrame(X, columns=list("abc")).assign(day=np.repeat(days, 10_000))
    root = tmp_path / "run=first"  # Only the folders below the source count.
    for day, part in frame.groupby("day"):
        (folder := root / f"day={day}").mkdir(parents=True)
        part.iloc[:, : 3 + also_stored].to_parquet(folder / "rows.parquet")
    found = find_db_outliers(root, radius=0.5)
    assert_as_in_memory(found, frame.to_numpy(), radius=0.5)
    assert found["day"].dtype == frame["day"].dtype
    alone = find_db_outliers(folder / "rows.parquet", radius=0.5)
    assert list(alone)[:-1] == list(frame)[: 3 + also_stored]
    assert find_db_outliers(root, columns=["day"], radius=9).attrs["n_rows"] == len(X)


def test_text_and_nulls_in_folder_names(frame, tmp_path):
    sites = np.where(frame["a"] > 0, "a/b = c%", None)
    frame.assign(name=sites).to_parquet(tmp_path, partition_cols=["name"])
    found = find_db_outliers(tmp_path, key="name", radius=0.5)
    assert_array_equal(found.index.isna(), found["a"] <= 0)
    assert set(found.index.dropna()) == {"a/b = c%"}


@pytest.mark.parametrize("poorer", ["1.parquet", "3.parquet"])
def test_files_with_differing_schemas(X, tmp_path, poorer):
    X = (X * 100).round()
    frame = pd.DataFrame(X, columns=list("abc"))
    pd.DataFrame().to_parquet(tmp_path / "0.parquet")
    first, second = frame[:9000].astype("int16")[list("cab")], frame[9000:]
    first, second = (first, second) if poorer < "2" else (second, first)
    first.to_parquet(tmp_path / poorer)
    second.assign(d=1).to_parquet(tmp_path / "2.parquet")
    pq.write_metadata(pa.Schema.from_pandas(frame), tmp_path / "_metadata")
    with pytest.raises(ValueError, match=f"{poorer}' has no column 'd'"):
        find_db_outliers(tmp_path)
    found = find_db_outliers(tmp_path, columns=list("abc"), radius=50)
    assert_as_in_memory(found, X, radius=50)


def test_a_null_key_does_not_round_the_others(X):
    worst = CellDBOutlier(0.5).fit(X).outlier_indices_
    keys = [None if row == worst[0] else 2**60 + row for row in range(len(X))]
    table = pa.table([*X.T, keys], names=[*"abc", "id"])
    found = find_db_outliers(lambda: table.to_batches(500), key="id", radius=0.5)
    assert list(found.index) == [keys[row] for row in worst]


@pytest.mark.parametrize("kind", ["dictionary", "view"])
def test_arrow_encodings(X, frame, kind):
    if kind == "view" and pa.cpp_version_info.major < 18:
        pytest.skip("This pyarrow cannot convert views.")
    a, names = pa.array(X[:, 0]), pa.array(list(frame["name"]), pa.string_view())
    if kind == "dictionary":
        a, names = (
            a.dictionary_encode(),
            pa.array(list(frame["name"])).dictionary_encode(),
        )
    table = pa.table([a, *X.T[1:], names], names=[*"abc", "name"])
    found = find_db_outliers(table, key="name", radius=0.5)
    positions = [int(name.split()[1]) for name in found.index]
    assert_as_in_memory(found.set_axis(positions), X, radius=0.5)


def test_a_mapped_file_of_big_endian_records(X, tmp_path):
    fields = [*((name, ">f8") for name in "abc"), ("id", ">i4"), ("image", ">f4", 4)]
    records = np.memmap(tmp_path / "rows", fields, "w+", shape=len(X))
    records["a"], records["b"], records["c"], records["id"] = *X.T, range(len(X))
    found = find_db_outliers(records, columns=list("abc"), key="id", radius=0.5)
    assert_as_in_memory(found, X, radius=0.5)
    assert all(kind.isnative for kind in [*found.dtypes, found.index.dtype])


def test_no_outliers_gives_an_empty_frame(frame):
    found = find_db_outliers(frame, key="name", radius=50)
    assert (len(found), found.index.name) == (0, "name")
    assert list(found) == [*frame.columns[:3], "outlier_score"]


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    ("value", "dtype", "words"),
    [
        (np.nan, float, "NULL or NaN"),
        (None, "Int64", "NULL or NaN"),
        (np.inf, float, "infinity"),
    ],
)
def test_a_bad_value_is_named_by_its_key(frame, tmp_path, stored, value, dtype, words):
    frame["b c"] = frame["b c"].round().astype(dtype)
    frame.loc[12_345, "b c"] = value
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=5000)
    source = tmp_path / "rows.parquet" if stored else frame
    with pytest.raises(ValueError, match=f"'b c' .*{words}.*'name' is 'row 12345'"):
        find_db_outliers(source, key="name")
    with pytest.raises(ValueError, match=f"'b c' .*{words}.* row 12345"):
        find_db_outliers(source, columns=["a", "b c"])


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({}, ValueError, "'name' holds 'row 0', which is no number"),
        ({"columns": ["a", "z"]}, ValueError, "no column 'z'. It has columns 'a'"),
        ({"key": "id"}, ValueError, "no column 'id'"),
        ({"columns": ["a", "a"]}, ValueError, "named twice"),
        ({"columns": []}, ValueError, "no column to measure"),
        ({"columns": "a"}, TypeError, "must be a list"),
        ({"table": "rows"}, TypeError, "SQLAlchemy URL or engine"),
        ({"radius": -1}, ValueError, "radius"),
        ({"working_memory": 0}, ValueError, "working_memory"),
    ],
)
def test_bad_requests(frame, tmp_path, options, error, words):
    frame[:50].to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(error, match=words):
        find_db_outliers(tmp_path / "rows.parquet", **options)


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        (iter([np.ones((5, 2))]), TypeError, "pass the function"),
        (lambda: [], ValueError, "no rows"),
        (np.ones((0, 2)), ValueError, "no rows"),
        (np.ones(9), ValueError, r"shape \(9,\)"),
        (lambda: [np.ones((5, 2)), np.ones((5, 3))], ValueError, "a later one has"),
        (np.ma.masked_equal(np.eye(3), 1), ValueError, "missing value"),
        (
            pd.DataFrame({"day": pd.date_range("2020", periods=3)}),
            ValueError,
            "no number",
        ),
        (pd.DataFrame({"outlier_score": [1, 2]}), ValueError, "clash"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), ValueError, "more than one"),
    ],
)
def test_bad_sources(source, error, words):
    with pytest.raises(error, match=words):
        find_db_outliers(source, radius=1)


def test_missing_and_broken_files(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.parquet"):
        find_db_outliers(tmp_path / "absent.parquet")
    with pytest.raises(FileNotFoundError, match="no Parquet file"):
        find_db_outliers(tmp_path)
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n3,4\n")
    pd.DataFrame({"a": [1, 2]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=r"rows\.csv"):
        find_db_outliers(tmp_path)


@pytest.mark.parametrize("change", ["append", "edit", "run dry"])
def test_a_source_that_changes_is_refused(X, change):
    edited = X.copy()
    edited[777, 1] = np.nextafter(edited[777, 1], 9)
    later = {"append": [X, X[:1]], "edit": [edited], "run dry": []}[change]
    with pytest.raises(RuntimeError, match="changed between passes"):
        find_db_outliers(iter([[X], later]).__next__, radius=0.5)


def test_rows_may_come_in_another_order_each_time(frame):
    found = find_db_outliers(lambda: [frame.sample(frac=1)], key="name")
    assert_frame_equal(found, find_db_outliers(frame, key="name"))


def test_a_tiny_radius_is_refused(X):
    with pytest.raises(ValueError, match="most rows are outliers: about 100%"):
        find_db_outliers(X, radius=1e-6)


def test_a_tiny_radius_is_refused_before_rows_pile_up(X, monkeypatch):
    monkeypatch.delattr("tempfile.TemporaryFile")
    chunks = Chunks(X, 100)
    with pytest.raises(ValueError, match="most rows are outliers"):
        find_db_outliers(chunks, radius=1e-6, working_memory=0.1)
    assert chunks.n_read < 210


def test_a_count_that_cannot_work_is_refused(X):
    for source in X, Chunks(X, 2):
        with pytest.raises(ValueError, match="not less than the number of rows"):
            find_db_outliers(source, radius=1, max_count=len(X))
    assert np.isinf(find_db_outliers(X[:9], radius=1)["outlier_score"]).sum() == 9
    chunks = Chunks(X, 100)
    with pytest.raises(ValueError, match="needs working_memory=2304 or more"):
        find_db_outliers(chunks, radius=1, max_count=10**6)
    assert chunks.n_read == 1


@pytest.mark.parametrize("shape", [(2047, 2), (2048, 2), (2049, 2), (8192, 3)])
def test_the_same_radius_where_the_detector_scores_all_rows(shape):
    X = np.random.default_rng(0).normal(size=shape)
    assert_as_in_memory(find_db_outliers(X, random_state=1), X, random_state=1)


def test_the_probabilistic_method_states_its_limit(X):
    with pytest.raises(ValueError, match="Use method='exact'"):
        find_db_outliers(X, radius=0.5, method="probabilistic", working_memory=0.1)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(X, monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", screen)
    find_db_outliers(X, radius=0.5)
    if is_terminal:
        assert "Pass 2: scoring the suspects: 100%" in screen.getvalue()
    else:
        assert screen.getvalue() == ""


def test_no_column_name_or_unused_type_is_special(X):
    frame = pd.DataFrame(X, columns=["num_rows", "to_delayed", "iloc"])
    for source in frame, lambda: [frame], pl.from_pandas(frame):
        assert_as_in_memory(find_db_outliers(source, radius=0.5), X, radius=0.5)
    wide = pl.from_pandas(frame).with_columns(id=pl.int_range(len(X)).cast(pl.Int128))
    for options in {"columns": list(frame)}, {"key": "id"}:
        assert_as_in_memory(
            find_db_outliers(wide, radius=0.5, **options), X, radius=0.5
        )


@pytest.mark.parametrize("spelling", [("false", "true"), ("False", "True")])
def test_booleans_in_folder_names(X, tmp_path, spelling):
    for name, part in zip(spelling, np.split(X, 2), strict=True):
        (tmp_path / f"flag={name}").mkdir()
        pd.DataFrame(part, columns=list("abc")).to_parquet(tmp_path / f"flag={name}/0")
    flags = np.arange(len(X)) >= len(X) / 2
    assert_as_in_memory(
        find_db_outliers(tmp_path, radius=0.5), np.c_[X, flags], radius=0.5
    )


def test_a_temporary_file_that_cannot_be_written(X, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(OSError, match=r"temporary file.*gone.*TMPDIR"):
        find_db_outliers(X, working_memory=0.05)

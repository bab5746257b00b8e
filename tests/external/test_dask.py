import io
import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

from skoutlier import IsolationForest, KNNDetector
from skoutlier.external import find_db_outliers, find_outliers

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).normal(size=(60_000, 3))


@pytest.fixture(scope="module")
def client():
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        # Where it expects a fast network, Dask moves partitions to even out the load.
        dask.config.set({"distributed.scheduler.bandwidth": 1000}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # Even without a dashboard, the scheduler opens an HTTP port.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with dask.config.set(scheduler=client), client.as_current():
        yield client


@pytest.mark.parametrize(
    "parameters",
    [
        {"radius": 0.5},
        {"radius": 0.3, "working_memory": 0.5},
        {"radius": 0.8, "method": "probabilistic"},
        {"far_fraction": 0.9999},
    ],
)
def test_array(on_cluster, parameters):
    found = find_db_outliers(da.from_array(X, chunks=(5500, 2)), **parameters)
    assert_frame_equal(found, find_db_outliers(X, **parameters))
    assert len(found) > 0


@pytest.mark.parametrize("key", [None, "name", "index"])
def test_frame_with_empty_partitions(on_cluster, key):
    frame = pd.DataFrame(X, columns=list("abc")).sort_values("a", ignore_index=True)
    frame = frame.assign(name=frame.index.astype(str)).rename_axis("index")
    lazy = dd.from_pandas(frame, npartitions=10)
    options = {"columns": list("abc"), "key": key, "radius": 0.5}
    found = find_db_outliers(lazy[abs(lazy["a"]) > 0.6], **options)
    expected = find_db_outliers(frame[abs(frame["a"]) > 0.6], **options)
    assert_frame_equal(found, expected, check_index_type=False)


@pytest.mark.parametrize("scheduler", ["sync", "threads", "processes"])
def test_unknown_chunk_sizes_on_local_schedulers(scheduler):
    lazy = da.from_array(X, chunks=(20_000, 2))
    with dask.config.set(scheduler=scheduler, num_workers=1 + (scheduler == "threads")):
        found = find_db_outliers(lazy[lazy[:, 0] > 0], radius=0.5)
    assert_frame_equal(found, find_db_outliers(X[X[:, 0] > 0], radius=0.5))


def test_an_empty_partition_may_lack_the_columns():
    frame = pd.DataFrame(X, columns=list("abc"))
    lazy = dd.from_pandas(frame, npartitions=2).map_partitions(
        lambda part: pd.DataFrame() if part.index[0] else part, meta=frame[:0]
    )
    assert_frame_equal(
        find_db_outliers(lazy, radius=0.5), find_db_outliers(frame[:30_000], radius=0.5)
    )


def test_collections_that_are_no_table():
    lazy = da.from_array(X)
    for source in lazy[:, 0], dd.from_pandas(pd.Series(X[:, 0]), npartitions=2):
        with pytest.raises(ValueError, match="DataFrame or a 2-D array"):
            find_db_outliers(source)
    with pytest.raises(ValueError, match="number of columns is unknown"):
        find_db_outliers(lazy[:, lazy[0] > 0])


def test_errors_reach_the_caller(on_cluster):
    frame = pd.DataFrame(X, columns=list("abc")).assign(id=range(len(X)))
    frame.loc[45_678, "b"] = np.nan
    with pytest.raises(ValueError, match=r"'b' .*NaN.*'id' is 45678"):
        find_db_outliers(dd.from_pandas(frame, npartitions=4), key="id")
    with pytest.raises(ValueError, match="most rows are outliers"):
        find_db_outliers(
            da.from_array(X, chunks=(20_000, 3)), radius=1e-6, working_memory=1
        )


def test_a_recomputed_source_that_differs_is_refused(on_cluster):
    noisy = da.from_array(X, chunks=(20_000, 3)).map_blocks(
        lambda rows: rows + np.random.default_rng().random()
    )
    with pytest.raises(RuntimeError, match="changed between passes"):
        find_db_outliers(noisy, radius=0.5)


def test_rows_stay_on_the_workers(on_cluster):
    def bytes_moved():
        moved = on_cluster.run(
            lambda dask_worker: dask_worker.transfer_outgoing_bytes_total
        )
        return sum(moved.values())

    rows = da.random.default_rng(0).normal(size=(2_000_000, 3), chunks=(250_000, 3))
    before = bytes_moved()
    assert len(find_db_outliers(rows, radius=0.7)) > 0
    assert 0 < bytes_moved() - before < rows.nbytes / 10
    before = bytes_moved()
    found = find_outliers(
        rows, IsolationForest(n_estimators=5), top=5, sample_size=50_000
    )
    assert found.attrs["n_rows"] == len(rows)
    assert 0 < bytes_moved() - before < rows.nbytes / 5


@pytest.mark.parametrize("options", [{"top": 30}, {"fdr": 0.5}, {"key": "name"}])
def test_any_detector(on_cluster, options):
    frame = pd.DataFrame(X[:3000], columns=list("abc")).assign(name=lambda f: -f.index)
    frame.loc[::100, "b"] *= 9
    lazy = dd.from_pandas(frame, npartitions=10)
    lazy, frame = lazy[lazy["name"] < -700], frame[701:]
    detector = KNNDetector().fit(pd.DataFrame(X[-2000:], columns=list("abc")))
    for given in detector, KNNDetector():
        found = find_outliers(lazy, given, columns=list("abc"), **options)
        expected = find_outliers(frame, given, columns=list("abc"), **options)
        assert_frame_equal(found, expected)
        assert found.attrs == expected.attrs


def test_a_sample_of_unknown_chunk_sizes():
    lazy = da.from_array(X, chunks=(20_000, 3))
    found = find_outliers(lazy[lazy[:, 0] > 2], KNNDetector(), sample_size=500, top=1)
    assert found.attrs["n_rows"] == (X[:, 0] > 2).sum()


@pytest.mark.parametrize("fatal_read", [1, 2])
def test_a_worker_is_killed_in_mid_pass(on_cluster, tmp_path, fatal_read):
    log = tmp_path / "readers"

    def read(rows, block_id=None):
        if block_id == (7, 0):
            with log.open("a") as file:
                print(os.getpid(), file=file)
            if len(log.read_text().split()) == fatal_read:
                os.kill(os.getpid(), signal.SIGTERM)
        return rows

    lazy = da.from_array(X, chunks=(5000, 3)).map_blocks(read, meta=X[:0])
    on_cluster.wait_for_workers(2)
    assert_frame_equal(
        find_db_outliers(lazy, radius=0.5), find_db_outliers(X, radius=0.5)
    )
    killed = int(log.read_text().split()[fatal_read - 1])
    assert killed not in on_cluster.run(os.getpid).values()


def test_progress_on_a_cluster(on_cluster, monkeypatch):
    assert "100% Completed" in on_a_terminal(monkeypatch)


def test_without_a_cluster(monkeypatch):
    assert "Pass 2: scoring the suspects: 100%" in on_a_terminal(monkeypatch)


def on_a_terminal(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    expected = find_db_outliers(X, radius=0.5)
    monkeypatch.setattr("sys.stderr", screen)
    assert_frame_equal(
        find_db_outliers(da.from_array(X, chunks=(9000, 3)), radius=0.5), expected
    )
    return screen.getvalue()

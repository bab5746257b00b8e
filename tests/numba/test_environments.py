"""The same results in threads, in child processes and in a read-only install."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import skoutlier
from skoutlier._numba.threads import map_threads, thread_count
from tests.common import DETECTORS, cloud, each_detector, for_new_rows, make, takes

# Large enough for threads; the narrow rows go to the tree, the wide ones to tiles.
TABLES = cloud(3, 5000), cloud(40, 1200)


def all_scores():
    return [
        make(name, **({"n_jobs": 2} if takes(name, "n_jobs") else {}))
        .fit(X)
        .outlier_scores_
        for name in DETECTORS
        for X in TABLES
    ]


def assert_all_equal(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert_array_equal(a, b)


def run(program, **options):
    return subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, **options
    )


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "method", [m for m in multiprocessing.get_all_start_methods() if m != "forkserver"]
)
@pytest.mark.slow
def test_a_child_process(method):
    expected = all_scores()
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_all_equal(pool.apply_async(all_scores).get(timeout=600), expected)


@pytest.mark.slow
def test_a_joblib_worker():
    expected = all_scores()
    (found,) = joblib.Parallel(n_jobs=2)([joblib.delayed(all_scores)()])
    assert_all_equal(found, expected)


@pytest.mark.slow
def test_fits_in_threads_leave_blas_as_it_was():
    expected, before = all_scores(), threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        for job in [pool.submit(all_scores) for _ in range(3)]:
            assert_all_equal(job.result(), expected)
    assert threadpool_info() == before


@each_detector()
@pytest.mark.slow
def test_threads_share_a_fitted_detector(name):
    for X in TABLES:
        batches = np.array_split(X[:800] + 0.1, 8)
        detector = for_new_rows(name).fit(X)
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(detector.score_samples, batches))
        assert_all_equal(found, map(for_new_rows(name).fit(X).score_samples, batches))


@each_detector()
@pytest.mark.slow
def test_a_detector_loaded_as_a_memory_map(name, tmp_path):
    X = TABLES[0]
    detector = for_new_rows(name).fit(X)
    joblib.dump(detector, tmp_path / "detector")
    loaded = joblib.load(tmp_path / "detector", mmap_mode="r")
    assert_array_equal(
        loaded.score_samples(X[:9] + 0.1), detector.score_samples(X[:9] + 0.1)
    )


@pytest.mark.slow
def test_where_no_folder_is_writable(tmp_path):
    # A file in a folder's place stops even root from writing.
    package = tmp_path / "skoutlier"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(skoutlier.__file__).parent, package, ignore=ignore)
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    env = os.environ | dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home")
    )
    result = run(
        "import skoutlier\n"
        "print(skoutlier.__file__)\n"
        "print(skoutlier.KNNDetector(1).fit([[0], [1], [5]]).outlier_scores_)",
        cwd=tmp_path,
        env=env,
    )
    assert result.stdout.splitlines() == [str(package / "__init__.py"), "[1. 1. 4.]"], (
        result.stderr
    )
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.slow
def test_without_the_extras():
    result = run(
        "import sys\n"
        "extras = 'sqlalchemy', 'dask', 'rdata', 'polars', 'onnx'\n"
        "sys.modules.update(dict.fromkeys(extras))\n"
        "import numpy as np, skoutlier\n"
        "from skoutlier import datasets, external, metrics, model_selection, plotting\n"
        "X = np.random.default_rng(0).normal(size=(300, 2)); X[207] = 9\n"
        f"for name in {DETECTORS}:\n"
        "    assert getattr(skoutlier, name)().fit_predict(X)[207] == -1\n"
        "assert external.find_db_outliers(lambda: [X], radius=2).index[0] == 207"
    )
    assert result.returncode == 0, result.stderr


def test_default_threads_follow_openmp_limits(monkeypatch):
    with threadpool_limits(1, user_api="openmp"):
        assert thread_count(None) == 1
        assert thread_count(3) == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count(None) == 1
    assert thread_count(-1) == joblib.cpu_count()


@pytest.mark.parametrize("config", [{"backend": "sequential"}, {"n_jobs": 1}], ids=str)
@each_detector()
def test_joblib_settings_govern_all_threads(name, config, monkeypatch):
    def refuse(thread):
        raise AssertionError("A thread was started.")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with joblib.parallel_config(**config):
        for_new_rows(name).fit(TABLES[0]).predict(TABLES[0] + 0.1)


def test_joblib_settings_give_the_default_number_of_threads():
    with joblib.parallel_config(n_jobs=5):
        assert (thread_count(None), thread_count(3)) == (5, 3)
    with joblib.parallel_config(backend="sequential"):
        assert thread_count(3) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks.")
def test_a_fork_while_another_thread_compiles():
    program = """
import os, signal, threading, time
from numba.core.compiler_lock import global_compiler_lock
from skoutlier import KNNDetector
compiling = threading.Event()
def compile():
    with global_compiler_lock:
        compiling.set()
        time.sleep(0.2)
threading.Thread(target=compile).start()
compiling.wait()
if os.fork() == 0:
    signal.alarm(120)
    print(KNNDetector(1).fit([[0], [1], [5]]).outlier_scores_, flush=True)
    os._exit(0)
os.wait()
"""
    assert run(program).stdout.strip() == "[1. 1. 4.]"


def test_a_thread_that_outlives_the_main_one():
    program = """
import threading
from skoutlier._numba.threads import map_threads
def late():
    threading.main_thread().join()
    print(map_threads(abs, [-1, -2], 2))
threading.Thread(target=late).start()
"""
    assert run(program).stdout.strip() == "[1, 2]"


def test_an_interrupt_stops_all_threads():
    done, interrupted = [], threading.Event()

    def work(item):
        if threading.current_thread() is threading.main_thread():
            interrupted.set()
            raise KeyboardInterrupt
        interrupted.wait()
        done.append(np.sort(cloud(1, 10_000), axis=0)[0])

    with pytest.raises(KeyboardInterrupt):
        map_threads(work, range(10_000), 4)
    assert len(done) < 5000


def test_an_error_in_another_thread_is_raised():
    def work(item):
        if threading.current_thread() is threading.main_thread():
            return failed.wait()
        failed.set()
        raise MemoryError

    failed = threading.Event()
    with pytest.raises(MemoryError):
        map_threads(work, range(8), 2)


@pytest.mark.skipif(sys.platform != "linux", reason="It sets a limit on memory.")
@pytest.mark.slow
def test_limits_are_refused_before_memory_is_spent():
    result = run(
        "import resource, numpy as np\n"
        "from skoutlier import ABODDetector\n"
        "X = np.random.default_rng(0).normal(size=(1_000_000, 2))\n"
        "ABODDetector().fit(X[:9999])\n"
        "pages = int(open('/proc/self/statm').read().split()[0])\n"
        "used = pages * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)\n"
        "ABODDetector(None, n_jobs=2).fit(X)"
    )
    assert "ValueError: ABOD over all pairs takes at most" in result.stderr

"""Timing, memory and reporting, shared by the benchmarks."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

RESULTS = Path(__file__).parent / "results"
#: The detectors that judge rows whatever their order.
DETECTORS = [
    "ABODDetector",
    "AutoDetector",
    "CellDBOutlier",
    "ConditionalDetector",
    "FPReducer",
    "FeedbackDetector",
    "IsolationForest",
    "KNNDetector",
    "LocalOutlierFactor",
    "MahalanobisDetector",
    "PINNLOF",
    "ResidualDetector",
    "SODDetector",
    "SampledKNNDetector",
    "TailDetector",
]


def timed(call, budget=2.0):
    """Return the least time of repeated calls, and the last result.

    Calls repeat for about ``budget`` seconds, so a slow one runs once: warm up
    compiled code before.
    """
    times = []
    while not times or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def _with_peak_memory(call, args):
    result = call(*args)
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, ru_maxrss would include the parent's peak.
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024e-9, result
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1e-9, result


def in_new_process(call, *args):
    """Return the peak memory in GB of a new process that runs the call, and its result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak_memory, call, args).result()


def gaussian(n_rows, n_columns):
    return np.random.default_rng(0).standard_normal((n_rows, n_columns))


def standardised(name):
    """Return an ADBench table with standardised columns."""
    from skoutlier.datasets import fetch_adbench

    X, _ = fetch_adbench(name, return_X_y=True)
    return StandardScaler().fit_transform(X.astype(float))


def geometric_mean(ratios):
    return float(np.exp(np.log(list(ratios)).mean()))


def report(name, rows):
    """Print a list of dicts as a table, and save it where the manual reads it."""
    table = pd.DataFrame(rows).map(_rounded)
    print(f"\n{name}\n{table.to_string(index=False)}", flush=True)
    RESULTS.mkdir(exist_ok=True)
    table.to_csv(RESULTS / f"{name}.csv", index=False)


def _rounded(value):
    if not isinstance(value, float):
        return value
    if np.isnan(value):
        return ""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def main(*parts):
    """Run the parts named on the command line, or else all of them."""
    by_name = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"Unknown part {sorted(unknown)}. Choose from: {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()

"""The numeric detectors where their lead over the peers is smallest."""

import compileall
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import neighbors
from sklearn.datasets import make_blobs

import skoutlier
from benchmarks._harness import main, report, timed
from benchmarks._peers import peers
from benchmarks.search import _digits
from benchmarks.suite import _blobs, _search_time
from benchmarks.wide import mixtures


def _process(module):
    program = (
        f"import numpy as np; from {module} import LocalOutlierFactor as L\n"
        "L().fit_predict(np.random.default_rng(0).normal(size=(1000, 10)))"
    )
    return timed(
        partial(subprocess.run, [sys.executable, "-c", program], check=True), 0
    )[0]


def _times():
    """Yield each piece of work, with our time and the peer's."""
    compileall.compile_dir(Path(skoutlier.__file__).parent, quiet=1)  # As pip does.
    turns = [
        [_process(m) for m in ("skoutlier", "sklearn.neighbors")] for _ in range(5)
    ]
    yield "a process that fits a small LOF", *np.min(turns, axis=0)

    for name in "IsolationForest", "FPReducer":
        for n_rows, n_columns in (500, 30), (2000, 300):
            X = _blobs(n_rows, n_columns)
            theirs = min(_search_time(peer, X) for peer in peers(name, X, {}).values())
            ours = _search_time(getattr(skoutlier, name)(), X)
            yield f"grid search of {name}, {n_rows:,} × {n_columns}", ours, theirs

    for name, data, X in (
        (
            "LocalOutlierFactor",
            "blobs",
            make_blobs(400_000, 4, centers=12, random_state=0)[0],
        ),
        ("LocalOutlierFactor", "digits", _digits()),
        ("PINNLOF", "flatter mixtures", mixtures(40_000, 512, flatten=True)),
    ):
        detector = getattr(skoutlier, name)().fit(X)
        ours = timed(partial(detector.fit, X), 1)[0]
        peer = neighbors.LocalOutlierFactor(n_jobs=-1)
        theirs = timed(partial(peer.fit, X), 0.5)[0]
        yield "{}, {} {:,} × {}".format(name, data, *X.shape), ours, theirs


def slowest():
    report(
        "slowest",
        [
            {
                "work": work,
                "skoutlier (s)": ours,
                "peer (s)": theirs,
                "speed-up": theirs / ours,
            }
            for work, ours, theirs in _times()
        ],
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(slowest)

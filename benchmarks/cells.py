"""CellDBOutlier in memory: beside pykdtree and KNNDetector, and over the rows."""

from functools import partial

import numpy as np

from benchmarks._harness import gaussian, main, report, timed
from skoutlier import CellDBOutlier, KNNDetector


def _heavy_tails(n_rows, n_columns):
    return np.random.default_rng(0).standard_t(2, (n_rows, n_columns))


def _time_labels(X, budget=1, **parameters):
    CellDBOutlier(X.std(), method=parameters.get("method", "exact")).fit(X[:20_000])
    return timed(partial(CellDBOutlier(**parameters).fit_predict, X), budget)


def _pykdtree_labels(X, radius):
    from pykdtree.kdtree import KDTree

    distances, _ = KDTree(X).query(X, k=11, distance_upper_bound=radius)
    return np.where(np.isinf(distances[:, -1]), -1, 1)


def peer():
    """Labels for M = 10, beside pykdtree's search with a distance bound."""
    rows = []
    for draw, n_rows, n_columns, radius in [
        (gaussian, 2_000_000, 3, 0.5),
        (gaussian, 500_000, 6, 1.2),
        (_heavy_tails, 2_000_000, 3, 3.0),
        (gaussian, 30_000, 20, 5.0),
    ]:
        X = draw(n_rows, n_columns)
        ours, labels = _time_labels(X, radius=radius)
        theirs, expected = timed(partial(_pykdtree_labels, X, radius))
        assert np.array_equal(labels, expected)
        kind = "Gaussian" if draw is gaussian else "Student's t(2)"
        rows.append(
            {
                "data": f"{kind} {n_rows:,} × {n_columns}",
                "radius": radius,
                "outliers": (labels == -1).sum(),
                "skoutlier (s)": ours,
                "pykdtree (s)": theirs,
                "speed-up": theirs / ours,
            }
        )
    report("cells", rows)


def scaling():
    """Time against rows: with the published p = 0.999995, where M grows, and M = 10."""
    rows = []
    for n_columns, radius, far_fraction, sizes in [
        (6, 1.2, 0.999995, [1_000_000, 10_000_000]),
        (6, 1.2, None, [1_000_000, 10_000_000]),
        (20, 4.6, None, [250_000, 1_000_000]),
    ]:
        for n_rows in sizes:
            X = gaussian(n_rows, n_columns)
            seconds, labels = _time_labels(
                X, 1, radius=radius, far_fraction=far_fraction
            )
            max_count = round(n_rows * (1 - far_fraction)) if far_fraction else 10
            rows.append(
                {
                    "rows": n_rows,
                    "columns": n_columns,
                    "radius": radius,
                    "M": max_count,
                    "outliers": (labels == -1).sum(),
                    "time (s)": seconds,
                    "time per row (ns)": seconds / n_rows * 1e9,
                }
            )
    report("cells_scaling", rows)


def probabilistic():
    """The probabilistic method's time and errors, beside the exact method."""
    rng = np.random.default_rng(0)
    # Strays beside tight clusters are where the red cells' shares decide.
    clusters = rng.uniform(0, 100, (2000, 2)).repeat(1000, axis=0)
    clusters += rng.normal(0, 0.01, clusters.shape)
    clusters[::200] = rng.uniform(0, 100, (10_000, 2))
    rows = []
    for name, X, radius in [
        ("Gaussian 2,000,000 × 2", gaussian(2_000_000, 2), 0.1),
        ("Gaussian 2,000,000 × 3", gaussian(2_000_000, 3), 0.5),
        ("Gaussian 2,000,000 × 6", gaussian(2_000_000, 6), 1.2),
        ("Tight clusters and strays 2,000,000 × 2", rng.permutation(clusters), 1.0),
    ]:
        exact, truth = _time_labels(X, radius=radius)
        seconds, labels = _time_labels(X, radius=radius, method="probabilistic")
        rows.append(
            {
                "data": name,
                "outliers": (truth == -1).sum(),
                "false alarms": (labels < truth).sum(),
                "misses": (labels > truth).sum(),
                "exact (s)": exact,
                "probabilistic (s)": seconds,
            }
        )
    report("cells_probabilistic", rows)


def _once(call, *args):
    return timed(partial(call, *args), budget=0)[0]


def beside_knn():
    """The default radius beside KNNDetector at k = M: a fit, and the first new row."""
    rows = []
    for n_rows, n_columns, count in (
        (20_000, 3, 1000),
        (20_000, 10, 2000),
        (10**6, 3, 10),
    ):
        X = gaussian(n_rows, n_columns)
        new = X[:1] + 0.01
        cells, knn = CellDBOutlier(max_count=count), KNNDetector(count)
        for detector in cells, knn:  # Loads the compiled code.
            detector.fit(X[: n_rows // 8]).predict(new)
        rows.append(
            {
                "data": f"Gaussian {n_rows:,} × {n_columns}",
                "M": count,
                "fit (s)": _once(cells.fit, X),
                "first new row (ms)": _once(cells.predict, new) * 1e3,
                "all scores, later (s)": _once(getattr, cells, "outlier_scores_"),
                "KNNDetector's fit (s)": _once(knn.fit, X),
            }
        )
    report("cells_beside_knn", rows)


if __name__ == "__main__":
    main(peer, scaling, probabilistic, beside_knn)

"""Audits, repairs, batch checks and incidents, at a usual size and at ten times that.

Each case runs in a new process, whose peak memory includes the imports and the table.
A smaller table goes through it first, and each call is then timed once.
"""

import string
import time

import numpy as np
import pandas as pd

import skoutlier
from benchmarks._harness import in_new_process, main, report
from benchmarks._interrupt import longest_wait
from benchmarks.command import make_orders


def _words(rng, n_words, length):
    letters = rng.choice(list(string.ascii_lowercase), (n_words, length))
    return letters.view(f"U{length}").ravel().astype(object)


def dirty_orders(n_rows=20_000, n_copies=1, n_labels=1000, n_words=2, wrong=0.01):
    """Return orders with a customer and a note, in which a share of the cells is wrong.

    Each copy adds 13 columns.
    """
    parts = []
    for seed in range(n_copies):
        rng, orders = np.random.default_rng(seed), make_orders(n_rows, seed)
        orders["customer"] = rng.choice(_words(rng, n_labels, 12), n_rows)
        words = rng.choice(_words(rng, 5000, 6), (n_labels, n_words))
        orders["note"] = rng.choice(np.array([*map(" ".join, words)], object), n_rows)
        for name, column in orders.drop(columns="order").items():
            cells = column[rng.random(n_rows) < wrong]
            orders.loc[cells.index, name] = _spoilt(cells, rng)
        parts.append(orders.add_suffix(f"_{seed}" if seed else ""))
    return pd.concat(parts, axis=1)


def _spoilt(cells, rng):
    """Shift a number's decimal point, and put a random letter into a text."""
    if cells.dtype.kind in "if":
        return cells * 100
    places, letters = rng.integers(6, size=len(cells)), _words(rng, len(cells), 1)
    return [x[:i] + c + x[i:] for x, i, c in zip(cells, places, letters, strict=True)]


TABLES = {
    "20,000 × 13, 1,000 labels": {},
    "200 rows": {"n_rows": 200, "n_labels": 10},
    "200,000 rows": {"n_rows": 200_000},
    "200,000 rows, 10,000 labels": {"n_rows": 200_000, "n_labels": 10_000},
    "200,000 rows, 100,000 labels": {"n_rows": 200_000, "n_labels": 100_000},
    "130 columns": {"n_copies": 10},
    "notes of 1,400 letters": {"n_words": 200},
    "a fifth of the cells wrong": {"wrong": 0.2},
}
#: The numbers of series, of steps in each, and of columns.
SERIES = [
    (1, 500, 1),
    (10, 2000, 4),
    (10, 20_000, 4),
    (10, 2000, 40),
    (100, 100, 1),
    (1000, 100, 1),
    (1, 1000, 200),
    (1, 1000, 2000),
]


def _measured(calls):
    """Time named calls one after another."""
    figures, waits = {}, []
    for name, call in calls.items():
        start = time.perf_counter()
        waits.append(longest_wait(call))
        figures[f"{name} (s)"] = time.perf_counter() - start
    return figures | {"longest wait for Ctrl-C (s)": max(waits)}


def _audit(X):
    done = []
    return _measured(
        {
            "audit": lambda: done.append(skoutlier.audit(X)),
            "findings": lambda: done[0].findings,
            "repaired": lambda: done[0].repaired(),
        }
    )


def _batch(X):
    """The earlier half of the rows is the reference, and the later half the batch."""
    reference, batch = X[: len(X) // 2], X[len(X) // 2 :]
    model = skoutlier.AutoDetector(random_state=0)
    return _measured(
        {
            "fit": lambda: model.fit(reference),
            "check": lambda: skoutlier.audit(batch, model=model).causes,
        }
    )


def _on_orders(job, options):
    job(dirty_orders(500))
    return job(dirty_orders(**options))


def _by_table(job):
    for name, options in TABLES.items():
        memory, figures = in_new_process(_on_orders, job, options)
        yield {"table": name} | figures | {"peak memory (GB)": memory}


def audit():
    report("jobs_audit", list(_by_table(_audit)))


def batches():
    report("jobs_batches", list(_by_table(_batch)))


def sensors(n_series, n_steps, n_columns):
    """Return hourly readings with a daily cycle. One row in 2,000 has a spike."""
    rng, hours = np.random.default_rng(0), np.repeat(np.arange(n_steps), n_series)
    readings = rng.normal(size=(len(hours), n_columns))
    readings += 5 * np.sin(hours * np.pi / 12)[:, None]
    readings[rng.random(len(hours)) < 1 / 2000, 0] += 30
    return (
        pd.DataFrame(readings)
        .add_prefix("x")
        .assign(time=np.datetime64("2020-01-01", "s") + hours.astype("m8[h]"))
        .assign(machine=np.tile(np.arange(n_series), n_steps))
    )


def _incidents(X):
    detector = skoutlier.TimeSeriesDetector("time", "machine")
    return _measured(
        {"fit": lambda: detector.fit(X), "incidents": lambda: detector.incidents(X)}
    )


def _on_sensors(shape):
    _incidents(sensors(2, 500, min(shape[2], 4)))
    return _incidents(sensors(*shape))


def incidents():
    rows = []
    for shape in SERIES:
        memory, figures = in_new_process(_on_sensors, shape)
        sizes = dict(zip(["series", "steps", "columns"], shape, strict=True))
        rows.append(sizes | figures | {"peak memory (GB)": memory})
    report("jobs_incidents", rows)


if __name__ == "__main__":
    main(audit, batches, incidents)

"""Wrong cells in dirty tables that have a clean version: found, and repaired?

``SKOUTLIER_DIRTY`` names a folder with ``government`` and ``classic``. In those, each
table is a folder with ``dirty.csv.gz`` and ``clean.csv.gz``. Every third government
table is put aside: designs are chosen on the others.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import skoutlier
from benchmarks._harness import geometric_mean, main, report, timed


def folders(collection):
    return sorted((Path(os.environ["SKOUTLIER_DIRTY"]) / collection).iterdir())


def load(folder):
    """Return the dirty table and the clean one, as text."""
    return [
        pd.read_csv(folder / f"{name}.csv.gz", dtype=str, keep_default_na=False)
        for name in ("dirty", "clean")
    ]


def called_wrong(audit, table):
    """Mark the cells that an audit calls wrong."""
    wrong = audit.findings.query("level == 'wrong'")
    columns = table.columns.get_indexer(wrong["column"])
    is_called = np.zeros(table.shape, bool)
    is_called[wrong.index[columns >= 0], columns[columns >= 0]] = True
    return is_called


def evaluate(folder):
    dirty, clean = load(folder)
    audit, is_wrong = skoutlier.audit(dirty), dirty.to_numpy() != clean.to_numpy()
    is_called, repaired = called_wrong(audit, dirty), audit.repaired().fillna("")
    n_hits, is_changed = (is_called & is_wrong).sum(), (repaired != dirty).to_numpy()
    n_mended = _are_equal(
        repaired.to_numpy()[is_changed], clean.to_numpy()[is_changed]
    ).sum()
    return {
        "precision": n_hits / max(is_called.sum(), 1),
        "recall": n_hits / is_wrong.sum(),
        "F1": 2 * n_hits / (is_called.sum() + is_wrong.sum()),
        "% of clean cells called wrong": 100
        * called_wrong(skoutlier.audit(clean), clean).mean(),
        "repairs that are right": n_mended / is_changed.sum()
        if is_changed.any()
        else np.nan,
        "wrong cells repaired": n_mended / is_wrong.sum(),
    }


def _are_equal(first, second):
    """Compare texts, and numbers by their value: 1 is 1.0."""
    numbers = [
        pd.to_numeric(pd.Series(x, dtype=object), errors="coerce")
        for x in (first, second)
    ]
    return (first == second) | (numbers[0] == numbers[1]).to_numpy()


def quality():
    """Record means over the government tables, and each classic one."""
    government = folders("government")
    parts = {
        "government, tuning": [f for i, f in enumerate(government) if i % 3 != 2],
        "government, put aside": government[2::3],
        **{folder.name: [folder] for folder in folders("classic")},
    }
    rows = [
        {"tables": name, **pd.DataFrame(map(evaluate, some)).mean()}
        for name, some in parts.items()
    ]
    report("dirty_tables", rows)


def _raha(dirty, clean):
    from raha import Detection

    with tempfile.TemporaryDirectory() as folder:
        paths = {"path": f"{folder}/dirty.csv", "clean_path": f"{folder}/clean.csv"}
        dirty.to_csv(paths["path"], index=False)
        clean.to_csv(paths["clean_path"], index=False)
        Detection().run({"name": "table", **paths})


def speed():
    """Time small audits beside Raha, which needs pandas 2, and 20 labelled rows."""
    tables = [load(folder) for folder in folders("government")[2::3]]
    times = np.array(
        [
            [
                timed(lambda t=dirty: skoutlier.audit(t).findings, 0.5)[0],
                timed(lambda t=dirty, c=clean: _raha(t, c), 0)[0],
            ]
            for dirty, clean in [pair for pair in tables if len(pair[0]) < 500][:6]
        ]
    )
    ours, peer = np.median(times, axis=0)
    speed_ups = times[:, 1] / times[:, 0]
    row = {"tables": len(times), "seconds": ours, "Raha": peer}
    row |= {"speed-up": geometric_mean(speed_ups), "least speed-up": speed_ups.min()}
    report("dirty_tables_speed", [row])


if __name__ == "__main__":
    main(quality, speed)

"""Fuzz ``load`` with atheris: ``python -m tests.core.fuzz_model_file -max_total_time=60``.

Checksums stop random damage, so this changes values and arrays inside stored files, and
packs them anew. Each must give a ValueError or a model, soon and in little memory. A
model may refuse rows with any error, but must not crash the process.
"""

import contextlib
import io
import json
import random
import resource
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np

import skoutlier
import skoutlier.base  # numba cannot compile what atheris has instrumented.
from tests.core.stored_models import FOLDER, table

VALUES = [
    None,
    True,
    0,
    -1,
    1,
    7,
    10**6,
    10**9,
    10**18,
    0.5,
    1e300,
    "",
    "auto",
    [],
    [1],
]
VALUES += [{"float": ["nan"]}, {"array": 0}, {"array": 5}, {"dict": []}]
ARRAY_CHANGES = [
    lambda a: a[:0],
    lambda a: a[:1],
    lambda a: a[..., :-1],
    lambda a: a[None],
    lambda a: np.tile(a, 2),
    lambda a: np.full_like(a, -1),
    lambda a: np.full_like(a, 10**9),
    lambda a: np.where(a == a.flat[-1], np.nan, a),
]


def places(value):
    """Yield each list or object of a JSON value with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value))[:25]:
            yield value, key
            yield from places(value[key])


def spoil(stored, path, rng):
    """Write a copy of a model file with one change, and say what that was."""
    with zipfile.ZipFile(stored) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("model.json"))
    if rng.random() < 0.5:
        holder, key = rng.choice(list(places(manifest["model"])))
        before, holder[key] = str(holder)[:80], rng.choice(VALUES)
        change = f"{key} of {before} is {holder[key]}"
    else:
        name, number = rng.choice(sorted(members)), rng.randrange(len(ARRAY_CHANGES))
        array, file = np.load(io.BytesIO(members[name])), io.BytesIO()
        with contextlib.suppress(IndexError, TypeError, OverflowError):
            array = ARRAY_CHANGES[number](array)
        np.save(file, array)
        members[name], change = file.getvalue(), f"change {number} of {name}"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return change


def load_and_use(path, name):
    """Return whether the file was refused."""
    with warnings.catch_warnings(action="ignore"):
        try:
            model = skoutlier.load(path)
        except ValueError as error:
            assert not isinstance(error.__cause__, MemoryError)
            return True
        with contextlib.suppress(Exception):
            model.reasons(table(name, range(110, 130)), top=2)
    return False


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["skoutlier._model_file"]):
        import skoutlier._model_file.archive

    files, folder = sorted(FOLDER.glob("*/*.sko")), Path(tempfile.mkdtemp())
    print(f"The last change is in {folder}/change.txt")
    resource.setrlimit(resource.RLIMIT_AS, (5 << 30, 5 << 30))

    def run(data):
        stored = (rng := random.Random(data)).choice(files)
        change = spoil(stored, folder / "model.sko", rng)
        (folder / "change.txt").write_text(f"{stored}: {change}\n")
        load_and_use(folder / "model.sko", stored.stem)

    atheris.Setup([*sys.argv, "-timeout=20", "-rss_limit_mb=2000"], run)
    atheris.Fuzz()

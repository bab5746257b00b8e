"""The compile cache follows the code, and a broken one does no harm."""

import os
import subprocess
import sys

import pytest

from skoutlier._numba.compiling import inlined, kernel

HELPER = """
from skoutlier._numba.compiling import inlined
STEP = {step}
@inlined
def helper(x):
    return x {operator} STEP
"""
KERNEL = """
from skoutlier._numba.compiling import kernel
from skoutlier_helper import helper
@kernel
def answer(x):
    return helper(x)
print(answer(6), sum(answer.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_an_edit_to_a_helper_in_another_file_takes_effect(tmp_path):
    def run(step, operator):
        source = HELPER.format(step=step, operator=operator)
        (tmp_path / "skoutlier_helper.py").write_text(source)
        command = [sys.executable, "-B", "-c", "import skoutlier_kernel"]
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(
            command, cwd=tmp_path, env=env, text=True
        ).split()

    (tmp_path / "skoutlier_kernel.py").write_text(KERNEL)
    assert run(2, "+") == ["8", "0"]
    assert run(2, "+") == ["8", "1"]
    assert run(3, "+") == ["9", "0"]
    assert run(3, "*") == ["18", "0"]


@inlined
def twice(x):
    return 2 * x


def doubled(x):
    return twice(x)


def fresh_kernel(folder):
    compiled = kernel(doubled)
    compiled._cache._folder = folder
    return compiled


@pytest.mark.parametrize("content", [b"", b"no pickle"])
def test_a_damaged_entry_is_compiled_again_and_replaced(tmp_path, content):
    fresh_kernel(tmp_path)(1)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(content)
    for n_hits in 0, 1:
        compiled = fresh_kernel(tmp_path)
        assert compiled(4) == 8
        assert sum(compiled.stats.cache_hits.values()) == n_hits


def test_a_full_disk_only_costs_the_cache(tmp_path, monkeypatch):
    def full_disk(path, content):
        path.touch()
        raise OSError("No space left on device")

    monkeypatch.setattr(type(tmp_path), "write_bytes", full_disk)
    assert fresh_kernel(tmp_path)(4) == 8
    assert not list(tmp_path.iterdir())

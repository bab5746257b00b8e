import pytest

from skoutlier._tables.sources import text
from tests.sources.common import make_table


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table():
    return make_table()


@pytest.fixture(params=[text.BLOCK_BYTES, 700], ids=["one block", "many blocks"])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", request.param)
    monkeypatch.setattr("skoutlier._tables.sources.delimited._FEWEST_BLOCK_ROWS", 0)

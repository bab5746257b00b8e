"""The command's flags, results and errors."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import false_discovery_control

import skoutlier
from skoutlier._audit import report
from skoutlier.cli.messages import without_passwords
from tests.cli.conftest import make_sales

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_find_prints_what_the_library_finds(run, sales):
    done = run("find sales.csv --key sale --output found.csv")
    assert (done.status, done.err) == (0, "")
    X = sales.drop(columns="sale")
    expected = skoutlier.AutoDetector(random_state=0).fit(X).reasons(X)
    found = pd.read_csv("found.csv", dtype={"sale": str})
    assert list(found) == ["row", "sale", *expected]
    assert found["row"].tolist() == list(expected.index + 1)
    assert set(found["sale"][:2]) == {"00017", "00037"}
    assert_allclose(found["outlier_score"], expected["outlier_score"])
    assert done.out.startswith(f"{len(found)} of 400 rows are suspect in sales.csv.")
    assert all(reason in done.out for reason in expected["reason"])
    assert "number    price, items" in done.out


def test_the_example_is_what_its_script_makes_and_its_errors_come_first(run):
    from runpy import run_path

    script = run_path(str(EXAMPLES / "make_orders.py"))
    clean = script["make_orders"]()
    dirty = script["add_errors"](clean)
    pd.testing.assert_frame_equal(
        pd.read_csv(EXAMPLES / "orders.csv"), dirty, check_dtype=False
    )
    run("find --output found.csv", str(EXAMPLES / "orders.csv"))
    assert set(pd.read_csv("found.csv")["row"][:6]) == set(
        dirty.compare(clean).index + 1
    )


def test_the_formats_of_the_output_agree(run):
    for ending in "csv", "tsv", "parquet", "jsonl":
        assert (
            "Not flagged" in run(f"find sales.csv --top 30 --output found.{ending}").out
        )
    records = [
        json.loads(line) for line in Path("found.jsonl").read_text().splitlines()
    ]
    assert len(records) == 30 and 98765.5 in [record["value"] for record in records]
    tables = pd.read_csv("found.tsv", sep="\t"), pd.read_parquet("found.parquet")
    for table in *tables, pd.read_csv("found.csv"):
        assert table["reason"].tolist() == [record["reason"] for record in records]


def test_an_output_with_no_rows_has_its_header(run):
    assert (
        run("find sales.csv --top 0 --output found.csv --report page.html").status == 0
    )
    assert Path("found.csv").read_text().startswith("row,outlier_score,p_value,column,")


def test_a_model_judges_as_its_reference_does(run, sales):
    make_sales(1000, seed=1).to_csv("old.csv", index=False)
    sales.iloc[:, ::-1].assign(new=1).to_csv("today.csv", index=False)
    assert (
        "Learnt from 1,000 of 1,000 rows" in run("fit old.csv --model m --key sale").out
    )
    kept = run("find today.csv --model m --key sale --report page.html")
    assert kept.out == run("find today.csv --reference old.csv --key sale").out
    assert "98,76" in kept.out and "Not judged: column 'new'" in kept.out
    assert not kept.err
    ignoring = run("find today.csv --model m --key sale --ignore price").out
    assert "Lyom" in ignoring and ":price]" not in ignoring


def test_any_saved_detector_will_do(run, sales):
    skoutlier.save(skoutlier.KNNDetector().fit(sales[["price", "items"]]), "m")
    assert " 11  price" in run("find sales.csv --model m --report page.html").out


def test_the_false_discovery_rate(run, sales):
    make_sales(3000, seed=1).to_csv("old.csv", index=False)
    run("fit old.csv --model m --ignore sale --novelty")
    run("find sales.csv --model m --fdr 0.2 --output found.csv")
    p_values = skoutlier.load("m").p_values(sales.drop(columns="sale"))
    expected = np.flatnonzero(false_discovery_control(p_values) <= 0.2) + 1
    assert {11, 31} <= set(pd.read_csv("found.csv")["row"]) == set(expected)
    assert "needs clean rows" in run("find sales.csv --fdr 0.2").err


@pytest.mark.parametrize(
    ("key", "words"),
    [("", ["outlier", "normal"]), ("--key sale", [1, 0]), ("--key sale", [-1, 1])],
)
def test_verdicts_in_an_edited_output(run, key, words):
    run(f"find sales.csv {key} --top 5 --output found.csv")
    found = pd.read_csv("found.csv", dtype={"sale": str})
    found["label"] = found["row"].map(dict(zip([11, 31], words, strict=True)))
    found.to_csv("checked.csv", index=False, sep=";")
    done = run(
        f"find sales.csv {key} --labels checked.csv --output again.csv --report r.html"
    )
    assert "1 row(s) labelled as outliers and 1 as normal" in done.err
    again = pd.read_csv("again.csv")["row"].tolist()
    assert 11 in again and 31 not in again


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("row,label\n3,maybe\n", "the label 'maybe'"),
        ("row,label\n3,\n", "no label"),
        ("row,label\n999,ok\n", "labels the row 999"),
        ("line,label\n3,ok\n", "needs the column 'row'"),
        ("row,reason\n3,x\n", "needs one column 'label'"),
    ],
)
def test_verdicts_that_cannot_be_used(run, text, cause):
    Path("checked.csv").write_text(text)
    assert cause in run("find sales.csv --labels checked.csv").err


def test_time_series(run):
    hours = pd.date_range("2024", periods=500, freq="h")
    wave = 5 * np.sin(hours.hour.to_numpy() / 24 * 2 * np.pi)
    noise = np.random.default_rng(0).normal(0, 0.2, (2, 500))
    readings = pd.concat(
        pd.DataFrame({"at": hours, "pump": pump, "bar": level + wave + noise[i]})
        for i, (pump, level) in enumerate([("a", 20), ("b", 60)])
    )
    readings.iloc[400, 2] = 60  # Usual for the other pump.
    readings.to_csv("readings.csv", index=False)
    done = run("find readings.csv --time at --by pump --top 1 --report page.html")
    assert "\n401  " in done.out and not done.err
    assert "data:image/png" in Path("page.html").read_text("utf-8")


def test_progress_shows_on_a_terminal(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Auditing..." in run("find sales.csv").err


def test_kinds_can_be_overruled(run):
    assert "category  shop, items" in run("find sales.csv --kind items=category").out


def test_users_text_stays_text(run, sales):
    sales.loc[30, ["sale", "shop"]] = "=1+1", "@x\x1b[2J\n<script>alert(1)</script>"
    sales.loc[10, "price"] = -98765.5
    sales.rename(columns={"sale": "row", "price": "=<b>"}).to_csv(
        "odd.csv", index=False
    )
    done = run("find odd.csv --key row --top 2 --output found.csv --report page.html")
    assert "\x1b" not in done.out and "=1+1" in done.out
    found = pd.read_csv("found.csv", dtype=str).set_index("row")
    assert (
        found.loc["31", "key_row"] == "'=1+1" and found.loc["31", "value"][:3] == "'@x"
    )
    assert found.loc["11", ["column", "value"]].tolist() == ["'=<b>", "-98765.5"]
    page = Path("page.html").read_text("utf-8")
    assert "<script" not in page and "=<b>" not in page and "&lt;script&gt;" in page


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("find absent.csv", "absent.csv: No such file"),
        ("find sales.csv --key nope", "no column 'nope'"),
        ("find sales.csv --ignore nope", "--ignore names column 'nope'"),
        ("find sales.csv --time nope", "no column 'nope'"),
        ("find sales.csv --kind shop=text", "the kind 'text'"),
        ("find sales.csv --by shop", "--by needs --time"),
        ("find sales.csv --top -1", "not a count"),
        ("find sales.csv --fdr 5", "between 0 and 1"),
        ("find sales.csv --model m --reference sales.csv", "not allowed with"),
        ("find sales.csv --model m --novelty", "cannot be combined"),
        ("find sales.csv --model sales.csv", "sales.csv"),
        ("find sales.csv --table sales", "--table is for a database"),
        ("find sales.csv --output found.doc", "must end in"),
        ("find sales.csv --output no/found.csv", "no folder"),
        ("find sales.csv --output a.csv --report ./a.csv", "the same file"),
        ("find sales.csv --output ./sales.csv", "part of the input"),
        ("find sales.csv --report link.html", "part of the input"),
        ("fit sales.csv --model sales.csv", "part of the input"),
        ("fit sales.csv", "required: --model"),
        ("find sqlite:///absent.db", "needs --table"),
        ("find sqlite:///absent.db --table sales", "absent.db"),
        ("find nodriver://me:hunter2@/shop --table sales", "nodriver"),
        ("find sales.csv nodriver://me:hunter2@/shop", "unrecognized"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, line, cause):
    os.link("sales.csv", "link.html")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = run(line)
    assert done.status == 2 and not done.out and done.err.count("\n") == 1
    assert cause in done.err and "hunter2" not in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "url",
    [
        "x://me:p%40s/s@host/db",
        "x://host/db?password=p%40s/s",
        "x:///?odbc=PWD%3Dp@s/s",
    ],
)
def test_passwords_are_hidden_in_any_spelling(url):
    assert "s/s" not in without_passwords(f"{url} was refused, with p@s/s", [url])


def test_a_failed_run_leaves_the_old_files(run, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(report, "render", fail)
    Path("found.csv").write_text("old")
    assert "No space" in run("find sales.csv --output found.csv --report page.html").err
    assert sorted(os.listdir()) == ["found.csv", "sales.csv"]
    assert Path("found.csv").read_text() == "old"


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "skoutlier", "find", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--report" in done.stdout and "numpy" not in done.stderr

"""The files that the command writes, the verdicts in them, and its exit status."""

import csv
import json
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skoutlier
from skoutlier._audit.files import TableWriter
from tests.cli.conftest import make_sales


def read(name):
    if name.endswith(".jsonl"):
        return pd.read_json(name, lines=True, dtype=False)
    return pd.read_parquet(name) if "parquet" in name else pd.read_csv(name, dtype=str)


def write(table, name):
    if name.endswith(".jsonl"):
        table.to_json(name, lines=True, orient="records")
    else:
        getattr(table, f"to_{name.split('.')[1]}")(name, index=False)


def test_findings_has_each_value_and_output_each_row(run, sales):
    sales.loc[30, ["day", "price"]] = "2024-02-30", 900
    sales.to_csv("sales.csv", index=False)
    run(
        "find sales.csv --key sale --findings values.csv --output rows.csv --json a.json"
    )
    audit = skoutlier.audit("sales.csv", key="sale")
    values, rows = read("values.csv"), read("rows.csv")
    assert list(values) == ["row", "sale", *audit.findings]
    assert values["reason"].tolist() == audit.findings["reason"].tolist()
    assert set(values.query("row == '31'")["column"]) == {"day", "shop"}
    assert sorted(rows["row"]) == sorted(set(values["row"]))
    summary = json.loads(Path("a.json").read_text())
    assert summary["causes"] == audit.causes.to_dict("records")
    counts = [summary[name] for name in ("n_rows", "n_suspect", "n_findings")]
    assert counts == [400, len(rows), len(values)]


def test_no_cause_crowds_out_another_on_the_terminal(run, sales):
    sales.loc[100:160, "day"] = "2024-02-30"
    sales.to_csv("sales.csv", index=False)
    out = run("find sales.csv").out
    assert (
        "day: 61 values ('2024-02-30') cannot be read" in out
        and len(out.splitlines()) < 35
    )
    assert "did you mean 'Lyon'" in out and "98,76" in out


@pytest.mark.parametrize(
    ("source", "statuses"),
    [
        ("clean", [0, 0, 0]),
        ("odd", [0, 0, 1]),
        ("typo", [0, 1, 1]),
        ("blank", [1, 1, 1]),
    ],
)
def test_fail_on(run, source, statuses):
    make_sales(2000, seed=1).drop(columns="sale").to_csv("old.csv", index=False)
    table = make_sales(100, seed=2).drop(columns="sale")
    changed = {
        "clean": table,
        "odd": table.assign(remark="new"),
        "typo": table.assign(shop=["Lyom", *table["shop"][1:]]),
        "blank": table.assign(price=None),
    }
    changed[source].to_csv("new.csv", index=False)
    run("fit old.csv --model m")
    Path("accepted.txt").write_text("# Only rare.\nunusual_row\n")
    line = "find new.csv --model m --accept accepted.txt"
    assert [
        run(f"{line} --fail-on {x}").status for x in ("batch", "wrong", "any")
    ] == statuses
    assert run(f"{line} --json a.json").status == 0
    causes = json.loads(Path("a.json").read_text())["causes"]
    Path("accepted.txt").write_text(
        "\n".join(["unusual_row", *(c["cause"] for c in causes)])
    )
    assert run(f"{line} --fail-on any").status == 0


@pytest.mark.parametrize("flag", ["--output", "--findings"])
@pytest.mark.parametrize("name", ["checked.csv", "checked.parquet", "checked.jsonl"])
def test_running_again_keeps_verdicts_and_remarks(run, sales, flag, name):
    sales.loc[30, "price"] = 900  # The misspelt shop is all that is wrong there.
    sales.to_csv("sales.csv", index=False)
    line = f"find sales.csv --key sale {flag} {name}"
    run(line)
    checked = read(name)
    checked["label"] = checked["sale"].map({"00017": "normal", "00037": "outlier"})
    checked["remark"] = checked["sale"].map({"00037": "=asked Ana"})
    write(checked, name)
    sales.loc[10, "price"], sales.loc[50, "day"] = sales.loc[11, "price"], "2024-02-30"
    sales.loc[10, "shop"] = sales.loc[11, "shop"]
    sales.to_csv("sales.csv", index=False)
    for _ in range(2):
        assert run(line).status == 0
        again = read(name).set_index("sale")
        assert again["label"].dropna().to_dict() == {
            "00017": "normal",
            "00037": "outlier",
        }
        assert again.loc["00037", "remark"].removeprefix("'") == "=asked Ana"
        assert again.index.is_unique and "00057" in again.index
    assert (
        "1 row(s) labelled as outliers and 1"
        in run(f"find sales.csv --labels {name}").err
    )


@pytest.mark.parametrize("flag", ["--repair", "--json", "--report"])
def test_no_other_result_replaces_verdicts(run, flag):
    Path("checked.csv").write_text("row,label\n11,normal\n")
    assert "holds verdicts" in run(f"find sales.csv {flag} checked.csv").err
    assert Path("checked.csv").read_text() == "row,label\n11,normal\n"


def test_a_verdict_labels_one_of_the_rows_that_share_its_key(run, sales):
    sales.assign(sale=sales.index // 4).to_csv("sales.csv", index=False)
    Path("checked.csv").write_text("row,sale,label\n11,2,outlier\n31,7,normal\n")
    done = run("find sales.csv --key sale --labels checked.csv")
    assert "1 row(s) labelled as outliers and 1 as normal" in done.err
    Path("checked.csv").write_text("sale,label\n2,outlier\n")
    assert (
        "which 4 rows share"
        in run("find sales.csv --key sale --labels checked.csv").err
    )


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.text('x1;,\t\n "=+-@(', max_size=8), st.sampled_from([".csv", ".tsv"]))
def test_no_reader_of_a_csv_file_sees_a_formula(tmp_path_factory, text, ending):
    (path := tmp_path_factory.getbasetemp() / f"cells{ending}").unlink(missing_ok=True)
    TableWriter(path).add(pd.DataFrame({"a": [text], f"b{text}": [text], "c": [-1.5]}))
    for separator in ",;\t":
        with path.open(newline="") as file:
            cells = [
                c.strip() for row in csv.reader(file, delimiter=separator) for c in row
            ]
        for cell in filter(lambda cell: cell[:1] in tuple("=+-@"), cells):
            # A signed number that the reader joins to its neighbours is no formula either.
            assert cell[0] in "+-" and cell[1:].lstrip(",")[:1] == "1", cell
    assert path.read_text().endswith("-1.5\n")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_ends_the_run_quietly_and_leaves_no_file(sales, tmp_path):
    command = [sys.executable, "-m", "skoutlier", "find", "-", "--output", "found.csv"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(
            Path("sales.csv").read_bytes() * 200
        )  # Returns once it reads.
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == (b"", b"")
    assert process.returncode == 130
    assert [path.name for path in tmp_path.iterdir()] == ["sales.csv"]


def test_verdicts_that_cannot_be_read_are_not_written_over(run):
    text = "row,reason,label\n" + "3,odd,normal\n" * 9 + "11,too high, really,outlier\n"
    Path("checked.csv").write_text(text)
    assert "may hold verdicts" in run("find sales.csv --output checked.csv").err
    assert Path("checked.csv").read_text() == text


@pytest.mark.parametrize("name", ["found.csv", "found.parquet", "found.jsonl"])
def test_a_result_without_rows_is_replaced(run, name):
    for top in 0, 0, 2:
        assert run(f"find sales.csv --top {top} --output {name}").status == 0
    assert len(read(name)) == 2

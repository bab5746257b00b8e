"""Causes and findings, of every kind of source and detector."""

import sqlite3
from contextlib import closing

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skoutlier
from skoutlier._audit import reading
from skoutlier._audit.suspects import Kept, Suspects, fair_share, make_lines
from skoutlier._checks.rulebook import Judgement
from skoutlier._findings.causes import Cause
from skoutlier._findings.finding import Condition, Finding
from skoutlier._findings.sentences.causes import reason
from tests.audit.tables import LOWER_CASE, PLACEHOLDERS, UNREADABLE, clean, dirty, wrong

EXPECTED = {"placeholder:age": 100, "spelling:city": 40, "unreadable:joined": 2}


@pytest.fixture(scope="module")
def audit():
    return skoutlier.audit(dirty().set_axis(range(7000, 8000)))


@pytest.fixture
def sampled(monkeypatch):
    """Makes a table of 1,000 rows one that is too long to hold."""
    monkeypatch.setattr(reading, "sample_size", lambda n_columns: 600)


def in_chunks(table, size):
    return [table[start : start + size] for start in range(0, len(table), size)]


def test_each_cause_is_said_once_with_its_count(audit):
    columns = ["cause", "scope", "kind", "level", "column", "n_rows", "reason"]
    assert list(audit.causes) == columns
    assert list(wrong(audit).items()) == list(EXPECTED.items())
    assert audit.causes.iloc[0].tolist() == [
        *("placeholder:age", "values", "placeholder", "wrong", "age", 100),
        "age: 100 values are 999, a placeholder",
    ]


def test_findings_have_every_value_by_the_tables_index(audit):
    findings = audit.findings
    columns = ["cause", "kind", "level", "column", "value", "expected", "reason"]
    assert list(findings) == columns
    for cause, rows in zip(
        EXPECTED, (PLACEHOLDERS, LOWER_CASE, UNREADABLE), strict=True
    ):
        assert findings.index[findings["cause"] == cause].tolist() == list(7000 + rows)
    assert findings.loc[7005, "column"].tolist() == ["city", "joined"]
    assert findings["cause"].value_counts().to_dict() == dict(
        audit.causes[["cause", "n_rows"]].to_numpy()
    )
    assert audit.n_suspect == findings.index.nunique()


def test_a_clean_table_has_nothing_wrong():
    audit = skoutlier.audit(clean())
    assert not wrong(audit) and audit.causes["n_rows"].sum() <= 5
    assert not audit.findings["kind"].str.contains("spelling").any()


def test_findings_are_made_only_when_they_are_read(monkeypatch):
    made, findings = [], Judgement.findings

    def counting(self, rows, columns):
        made.append(len(rows))
        return findings(self, rows, columns)

    monkeypatch.setattr(Judgement, "findings", counting)
    audit = skoutlier.audit(dirty())
    assert len(audit.causes) and sum(made) < 40
    assert len(audit.findings) <= sum(made)


@pytest.mark.parametrize("kind", ["csv", "parquet", "sql", "polars", "chunks", "dask"])
def test_every_source_gives_the_same_answer(kind, tmp_path, sampled):
    table = pd.concat([dirty(), dirty().loc[[11, 12, 13]]], ignore_index=True)
    source, options = tmp_path / f"customers.{kind}", {}
    if kind in ("csv", "parquet"):
        getattr(table, f"to_{kind}")(source, index=False)
    elif kind == "sql":
        with closing(sqlite3.connect(source)) as database:
            table.to_sql("customers", database, index=False)
        source, options = f"sqlite:///{source}", {"table": "customers"}
    elif kind == "polars":
        source = pytest.importorskip("polars").DataFrame(table.to_dict("list"))
    elif kind == "chunks":
        source = in_chunks(table, 77)
    else:
        source = pytest.importorskip("dask.dataframe").from_pandas(
            table, npartitions=11
        )
    audit = skoutlier.audit(source, key="customer", **options)
    assert wrong(audit) == EXPECTED | {"repeated_row": 3}
    found = audit.findings.query("level == 'wrong'")
    assert found.index.tolist() == [
        *PLACEHOLDERS,
        *LOWER_CASE,
        1000,
        1001,
        1002,
        *UNREADABLE,
    ]
    assert audit.n_suspect == audit.findings.index.nunique()


def test_cut_findings_keep_true_counts_and_some_of_every_cause(sampled):
    model = skoutlier.ConditionalDetector(random_state=0).fit(dirty())
    kept = []
    for size in 30, 1000:
        audit = skoutlier.audit(in_chunks(dirty(), size), model=model, max_findings=22)
        assert wrong(audit).items() >= EXPECTED.items() and audit.n_suspect == 121
        with pytest.warns(UserWarning, match=r"of the 1\d\d findings are kept"):
            kept.append(audit.findings)
    assert_frame_equal(*kept)
    assert len(kept[0]) <= 22 and set(kept[0]["cause"]) >= set(EXPECTED)
    assert "are kept" in repr(audit) and "(such as 999)" in repr(audit)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.integers(0, 5)), min_size=1, max_size=40
    ),
    st.integers(3, 20),
    st.integers(1, 9),
)
def test_the_strongest_of_each_cause_are_kept_however_rows_are_cut(found, size, step):
    suspects = Suspects(size)
    for start in range(0, len(found), step):
        some = dict(enumerate(found[start : start + step], start))
        names = [name for name, _ in some.values()]
        causes = {n: Cause(n, None, "wrong", "values", names.count(n)) for n in names}
        lines = [make_lines(n, [row], 0, [x], [x]) for row, (n, x) in some.items()]
        suspects.merge(Kept(causes, pd.concat(lines), pd.DataFrame({"a": 0}, [*some])))
    causes, lines, rows = suspects.finish()
    ranked = {name: [] for name, _ in found}
    for row in sorted(range(len(found)), key=lambda row: -found[row][1]):
        ranked[found[row][0]].append(row)
    counts = [*map(len, ranked.values())]
    most = max(k for k in range(1, 41) if sum(min(k, n) for n in counts) <= size)
    assert fair_share(counts, size) == min(most, max(counts))
    assert lines.groupby("cause")["row"].agg(list).to_dict() == {
        name: own[:most] for name, own in ranked.items()
    }
    assert [causes[name].n_rows for name in ranked] == counts
    assert sorted(rows.index) == sorted(lines["row"])


def test_an_accepted_cause_is_counted_but_not_listed(audit):
    accepting = skoutlier.audit(dirty(), accept=["placeholder:age", "no:such"])
    assert wrong(accepting) == {"spelling:city": 40, "unreadable:joined": 2}
    assert accepting.n_suspect == audit.n_suspect - len(
        set(PLACEHOLDERS) - {*LOWER_CASE}
    )
    assert "Accepted: placeholder:age (100 rows)" in repr(accepting)


def test_a_broken_line_is_one_finding(tmp_path):
    lines = clean().to_csv(index=False).splitlines()
    lines[401] += ",extra"
    lines[702] = lines[702].replace(",", ',"', 1)
    (path := tmp_path / "broken.csv").write_text("\n".join(lines))
    audit = skoutlier.audit(path)
    assert wrong(audit) == {"broken_line": 2} and audit.n_rows == 1000
    assert audit.findings.loc[[400, 701], "reason"].str[:8].tolist() == [
        "line 402",
        "line 703",
    ]
    assert audit.not_judged["broken_lines"] == 2


def test_an_empty_row_is_one_finding():
    table = clean()
    table.loc[[3, 4]] = None
    audit = skoutlier.audit(table)
    assert wrong(audit) == {"empty_row": 2} and len(audit.findings.loc[[3, 4]]) == 2


def test_what_was_not_judged_is_never_called_clean():
    numbers = clean()[["age", "spent"]]
    model = skoutlier.KNNDetector(threshold=1e9).fit(numbers)
    batch = numbers.astype(object).assign(note="x")
    batch.loc[:9, "spent"] = None
    audit = skoutlier.audit(batch, model=model)
    assert audit.not_judged == {"columns": ["note"], "rows": 10, "broken_lines": 0}
    assert "990 judged rows" in repr(audit) and "column 'note'; 10 rows" in repr(audit)
    nothing = skoutlier.audit(batch[:10], model=model)
    assert repr(nothing).startswith("None of 10 rows could be judged")


class TestAgainstAReference:
    def test_a_cause_of_the_batch_is_said_once_and_hides_no_other_error(self):
        batch = clean(400, seed=1).assign(spent=lambda table: 100 * table["spent"])
        batch.loc[7, "joined"] = "2024-02-30"
        audit = skoutlier.audit(batch, reference=clean(), key="customer")
        assert wrong(audit) == {"other_unit:spent": 400, "unreadable:joined": 1}
        assert audit.causes["scope"][0] == "batch" and len(audit.findings) <= 5
        assert repr(audit).startswith("The batch is broken")

    def test_accepting_it_does_not_list_its_rows(self):
        batch = clean(400, seed=1).assign(spent=lambda table: 100 * table["spent"])
        audit = skoutlier.audit(
            batch, reference=clean(), key="customer", accept=["other_unit:spent"]
        )
        assert not wrong(audit) and audit.n_suspect <= 5

    def test_the_other_columns_are_judged_beside_a_missing_or_renamed_one(self):
        batch = clean(400, seed=1).drop(columns="age").rename(columns={"city": "City"})
        batch.loc[7, "City"] = batch.loc[7, "City"].upper()
        audit = skoutlier.audit(batch.iloc[:, ::-1], reference=clean(), key="customer")
        assert set(wrong(audit)) == {
            "missing_column:age",
            "renamed_column:city",
            "spelling:city",
        }
        assert audit.repaired()["City"].equals(clean(400, seed=1)["city"])

    def test_a_long_reference_counts_with_all_its_rows(self, sampled):
        batch = clean(400, seed=1)
        batch.loc[7, "country"] = (
            "Spain" if batch.loc[7, "country"] != "Spain" else "Austria"
        )
        audit = skoutlier.audit(batch, reference=clean(), key="customer")
        assert "in a sample of 600" in audit.findings.loc[[7], "reason"].item()


@pytest.mark.parametrize(
    "detector",
    [
        skoutlier.LocalOutlierFactor(),
        skoutlier.IsolationForest(random_state=0),
        skoutlier.ConditionalDetector(random_state=0),
        skoutlier.StreamingDetector(skoutlier.AutoDetector(random_state=0)),
        skoutlier.FPReducer(skoutlier.KNNDetector()),
        make_pipeline(StandardScaler(), skoutlier.KNNDetector()),
    ],
    ids=lambda detector: type(detector).__name__,
)
@pytest.mark.parametrize("has_names", [True, False])
def test_any_saved_detector_judges_a_text_file(detector, has_names, tmp_path):
    training, batch = (clean(600, seed)[["age", "spent"]] for seed in (0, 1))
    batch = batch.astype({"age": object})
    batch.loc[17, "spent"], batch.loc[18, "age"] = 98765.5, "ERR"
    batch.to_csv(tmp_path / "batch.csv", index=False)
    detector.fit(training if has_names else training.to_numpy())
    skoutlier.save(detector, tmp_path / "model")
    audit = skoutlier.audit(tmp_path / "batch.csv", model=tmp_path / "model")
    assert "98,76" in audit.findings.loc[[17], "reason"].item()
    assert audit.findings.loc[[18], "value"].item() == "ERR"
    assert audit.n_suspect < 40 and "98,76" in audit.to_html()


def test_a_time_series_has_incidents():
    hours = pd.date_range("2024", periods=600, freq="h")
    noise = np.random.default_rng(0).normal(0, 0.2, 600)
    readings = pd.DataFrame(
        {"bar": 20 + 5 * np.sin(np.arange(600) * np.pi / 12) + noise}, hours
    )
    readings.iloc[400] = 60
    readings = readings.drop(hours[500:508])
    audit = skoutlier.audit(readings.rename_axis("at"), time="at")
    assert audit.incidents.index[0] == hours[400] in audit.findings.index
    assert audit.causes["cause"][0] == "spike:bar" and audit.not_judged["rows"] > 0
    assert "(2024-01-21 20:00 to 2024-01-22 03:00)  [gap:bar]" in repr(audit)
    assert "16:00" in repr(audit) and "data:image/png" in audit.to_html()


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"accept": "spelling:city"}, TypeError, "must be a list"),
        ({"model": 3}, TypeError, "model must be"),
        ({"model": skoutlier.KNNDetector()}, NotFittedError, "not fitted"),
        ({"model": "m", "reference": "r.csv"}, ValueError, "cannot be combined"),
        ({"time": "joined", "novelty": True}, ValueError, "cannot be combined"),
        ({"column_kinds": {"zip": "id"}}, ValueError, "no column 'zip'"),
        ({"max_findings": 0}, ValueError, "max_findings"),
    ],
)
def test_bad_keywords_are_named(options, error, cause):
    with pytest.raises(error, match=cause):
        skoutlier.audit(clean(50), **options)


def test_a_kind_without_a_sentence_of_its_own_is_described_by_its_findings():
    finding = Finding("new", "tax", 7, 19, "wrong")

    def said(**fields):
        examples = (finding._replace(**fields), finding._replace(value=8, **fields))
        return reason(Cause("new", "tax", "wrong", "values", 1200, None, examples, 9))

    assert said() == "tax: 1,200 values (such as 7, 8) are wrong"
    assert "the row's country" in said(conditions=(Condition("country", "DE", "DE"),))
    assert "do not fit the row's net and gross" in said(others=("net", "gross"))
    assert "differ from net × 0.19" in said(others=("net",), rule="{0} × 0.19")
    assert "do not have two digits" in said(rule="two digits")


def test_a_model_without_a_reference_still_names_a_missing_column():
    model = skoutlier.AutoDetector(random_state=0).fit(clean())
    model._keeps_reference = False  # As after loading a file of version 1.
    audit = skoutlier.audit(clean(300, seed=1).drop(columns="age"), model=model)
    assert wrong(audit)["missing_column:age"] == 300 and "lacks" in audit.notes[0]
    with pytest.raises(ValueError, match="only by their order"):
        skoutlier.audit(clean(), model=model.fit(clean().to_numpy()[:, :3]))


def test_threads_do_not_change_the_answer(sampled):
    chunks, found = in_chunks(dirty(), 90), []
    for n_jobs in 1, 3:
        with joblib.parallel_config(n_jobs=n_jobs):
            found.append(skoutlier.audit(chunks, top=200).to_html())
    assert found[0] == found[1]

"""The report's contents, its plots, and its layout in a browser."""

import json
import os
import re
import shutil
import subprocess
from html import escape, unescape

import numpy as np
import pytest

import skoutlier
from skoutlier._audit.charts import batch_charts, value_chart
from skoutlier._findings.finding import Condition, Finding
from skoutlier._tables.table import Table
from tests.audit.tables import clean, dirty


def text_of(page):
    return " ".join(
        unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.S)).split()
    )


def test_the_page_leads_with_causes_and_lists_their_findings(tmp_path):
    table = dirty()
    table.loc[101:120, "spent"] = None
    audit = skoutlier.audit(table, ignore=["customer"])
    audit.to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    text = text_of(page)
    assert f"{audit.n_suspect} of 1,000 rows are suspect" in text
    assert "Wrong age: 100 values are 999, a placeholder" in text
    assert all(reason in text for reason in audit.findings["reason"])
    assert "<mark>999</mark>" in page and "<svg" in page
    assert "spent number 20 2.0%" in text and "Not judged: column 'customer'" in text
    assert not re.search(r"<script|<link|src=|url\(|href=\"[^#]", page)
    links = set(re.findall(r'href="#(.*?)"', page))
    assert links and links <= set(re.findall(r'id="(.*?)"', page))


def test_the_page_is_never_written_over_an_input(tmp_path):
    dirty().to_csv(path := tmp_path / "a.csv")
    with pytest.raises(ValueError, match="part of the input"):
        skoutlier.audit(path).to_html(path)
    with pytest.raises(ValueError, match="part of the input"):
        skoutlier.audit(clean(), reference=path).to_html(path)


def test_a_notebook_shows_the_causes_as_text():
    audit = skoutlier.audit(dirty().rename(columns={"city": "<b>"}))
    view = audit._repr_html_()
    assert all(reason in text_of(view) for reason in audit.causes["reason"])
    assert "spelling:&lt;b&gt;" in view and "<style" not in view


def test_the_reference_is_drawn_beside_a_broken_batch():
    batch = clean(400, seed=1)
    batch.loc[:239, "spent"] = None
    text = text_of(skoutlier.audit(batch, reference=clean(), key="customer").to_html())
    assert "spent is blank in 60% of the rows" in text
    assert "60% 0% parts of the reference batch share of blanks" in text


@pytest.fixture(scope="module")
def usual():
    return Table.learn(clean())


def chart_of(usual, finding):
    row = Table(clean()[:1].assign(**{finding.column: finding.value}), usual.schema)
    return value_chart(finding, row, usual, usual)


def test_a_number_is_plotted_among_the_rows_of_its_conditions(usual):
    conditions = Condition("city", "Madrid", "Madrid"), Condition("age", 30, 33)
    chart = chart_of(usual, Finding("any", "spent", 5000.0, conditions=conditions))
    assert (chart["type"], chart["mark"]) == ("histogram", 100)
    assert chart["peers"] == "rows with city = Madrid and age from 30 to 33"
    lowest = clean().query("city == 'Madrid' and 30 <= age <= 33")["spent"].min()
    assert float(chart["x"].low) == pytest.approx(lowest, rel=1e-3)


def test_a_number_is_plotted_against_the_other_column_of_its_rule(usual):
    chart = chart_of(usual, Finding("any", "spent", 5000.0, others=("age",)))
    assert (chart["x"].name, chart["y"].name, chart["mark"][1]) == ("age", "spent", 100)
    assert len(np.unique(np.array(chart["dots"])[:, 0])) == clean()["age"].nunique()


def test_labels_are_counted_with_the_expected_one_first(usual):
    bars = chart_of(usual, Finding("any", "country", "Austrai", "Austria"))["bars"]
    assert [bars[0][0], bars[-1][0]] == ["Austria", "Austrai"]
    counts = clean()["country"].value_counts().to_dict()
    assert {bar[0]: bar[1] for bar in bars[:-1]} == counts


def test_the_labels_that_changed_most_are_compared(usual):
    batch = Table(clean().assign(country="Spain"), usual.schema)
    [chart] = batch_charts(Finding("any", "country"), batch, usual)
    assert chart["pairs"][0] == ("Spain", (clean()["country"] == "Spain").mean(), 1)


#: Lays the report out in frames of two widths, and measures it.
MEASURE = """<iframe width=360 srcdoc="{0}"></iframe>
<iframe width=1200 srcdoc="{0}"></iframe>
<script>
onload = () => document.body.textContent = JSON.stringify(Array.from(frames, f => {{
  const page = f.document.documentElement, plot = page.querySelector("figure");
  return [page.scrollWidth - page.clientWidth, plot.getBoundingClientRect().width];
}}))</script>"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_fits_a_phone_and_a_desktop(tmp_path):
    table = dirty().rename(columns={"age": "age_" * 20})
    table.loc[31, "city"] = "W" * 300
    page = skoutlier.audit(table, key="customer", top=200).to_html()
    (frames := tmp_path / "frames.html").write_text(
        MEASURE.format(escape(page)), "utf-8"
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run(
        [*command, frames.as_uri()], capture_output=True, text=True, timeout=120
    )
    phone, desktop = json.loads(re.search(r"<body>(\[.*\])", done.stdout)[1])
    assert phone[0] == desktop[0] == 0  # Nothing sticks out at the side.
    assert min(phone[1], desktop[1]) > 250

"""The report's contents, its plots, and its layout in a browser."""

import json
import os
import re
import shutil
import subprocess
from html import escape, unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skoutlier.cli.charts import Charts


def text_of(page):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_the_page_says_what_was_found(run, sales):
    sales.loc[100:119, "items"] = None
    sales.to_csv("sales.csv", index=False)
    run("find sales.csv --output found.csv --report page.html")
    page, found = Path("page.html").read_text("utf-8"), pd.read_csv("found.csv")
    text = text_of(page)
    assert f"{len(found)} of 400 rows are suspect" in text
    assert all(reason in text for reason in found["reason"])
    assert "price is too high" in text and "shop Lyom expected Lyon" in text
    assert "<mark>98765.5</mark>" in page and "<svg" in page
    assert "items number 20 5.0%" in text and "sale id not judged" in text
    assert not re.search(r"<script|<link|src=|url\(|href=\"[^#]", page)
    assert set(re.findall(r'href="#(.*?)"', page)) <= set(
        re.findall(r'id="(.*?)"', page)
    )


@pytest.fixture
def charts(sales):
    usual, blamed = sales.drop(columns="sale"), np.full(len(sales), None)
    blamed[[10, 30]] = "price", "shop"
    kinds = {"day": "date", "shop": "category", "price": "number", "items": "number"}
    return usual.drop(30), Charts(usual, blamed, sales.loc[[10, 30]], kinds)


def test_a_number_is_plotted_among_its_group(charts, sales):
    shop = sales.loc[10, "shop"]
    chart = charts[1].chart(
        0, "price", "", f"price is high for rows with shop = {shop}"
    )
    assert (chart["type"], chart["mark"]) == ("histogram", 100)
    assert chart["peers"] == f"rows with shop = {shop}"
    lowest = charts[0].query("shop == @shop")["price"].min()
    assert float(chart["x"].low.replace(",", "")) == pytest.approx(lowest, rel=1e-3)


def test_a_number_is_plotted_against_the_one_that_predicts_it(charts):
    chart = charts[1].chart(0, "price", "", "price is high for its items")
    assert (chart["x"].name, chart["y"].name, chart["mark"][1]) == (
        "items",
        "price",
        100,
    )
    assert len(np.unique(np.array(chart["dots"])[:, 0])) == 8


def test_labels_are_counted_with_the_expected_one_first(charts):
    bars = charts[1].chart(1, "shop", "Porto", "shop occurs once")["bars"]
    assert [bars[0][0], bars[-1][0]] == ["Porto", "Lyom"]
    assert {bar[0]: bar[1] for bar in bars[:-1]} == charts[0][
        "shop"
    ].value_counts().to_dict()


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
def test_the_page_fits_a_phone_and_a_desktop(run, sales, tmp_path):
    sales.loc[30, "shop"] = "W" * 300
    sales.rename(columns={"price": "price_" * 12}).to_csv("sales.csv", index=False)
    run("find sales.csv --key sale --top 60 --report page.html")
    frames = tmp_path / "frames.html"
    frames.write_text(
        MEASURE.format(escape(Path("page.html").read_text("utf-8"))), "utf-8"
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

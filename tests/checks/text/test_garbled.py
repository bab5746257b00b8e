"""Text that was decoded wrongly is found and mended, however much of it there is."""

import pandas as pd
import pytest

import skoutlier
from tests.checks.text.tables import customers, suspects


def misread(text):
    return text.encode().decode("latin-1")


@pytest.mark.parametrize("n_wrong", [1, 60, 1000])
@pytest.mark.parametrize(
    ("garbled", "meant"),
    [
        (misread("Zürich"), "Zürich"),
        (misread(misread("Besançon")), "Besançon"),
        (misread("Москва"), "Москва"),
        ("Lâ€™Aquila", "L’Aquila"),
        ("Brighton &amp; Hove", "Brighton & Hove"),
        ("New&nbsp;York", "New York"),
    ],
)
def test_it_is_repaired_without_a_right_form_beside_it(garbled, meant, n_wrong):
    table = customers(1000).drop(columns="country")
    table.loc[: n_wrong - 1, "city"] = garbled
    audit = skoutlier.audit(table)
    assert audit.causes.query("level == 'wrong'").cause.tolist() == ["garbled:city"]
    assert audit.repaired().city.tolist() == [meant] * n_wrong + [*table.city[n_wrong:]]


def test_the_reason_gives_both_forms():
    table = customers().drop(columns="country")
    table.loc[0, "city"] = "ZÃ¼rich"
    assert (
        suspects(table).reason.item() == "city is 'ZÃ¼rich', a garbled form of 'Zürich'"
    )


@pytest.mark.parametrize(
    "labels",
    [
        ["SÃO PAULO", "IRMÃ DULCE", "«Café»", "R&D; sales"],
        ["<b>Fish &amp; chips</b>", "Salt &amp; pepper"],
        ["https://example.org/?a=1&amp;b=2", "https://example.org/"],
    ],
)
def test_other_languages_and_markup_are_meant(labels):
    assert suspects(pd.DataFrame({"text": labels * 100})).empty

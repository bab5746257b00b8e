"""A batch against its reference: one breakage is one cause, and a usual day has none."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import skoutlier
from skoutlier import AutoDetector, audit
from tests.checks.batch.tables import START, causes_of, orders, partly

REFERENCE, DAY = orders(0, 46), orders(46)


@pytest.fixture(scope="module")
def model():
    return AutoDetector(random_state=0).fit(REFERENCE)


def batch_causes(batch, **reference):
    return causes_of(audit(batch, **reference), "batch")


def swapped(table, a, b):
    return table.assign(**{a: table[b], b: table[a]})


JUNK = np.resize(["#REF!", "1.2.3", "see note"], len(DAY))
WRONG = {
    "blank:amount": [partly(DAY, "amount", None, share) for share in (0.2, 0.6, 1)],
    "blank:city": [partly(DAY, "city", ""), partly(DAY, "city", "N/A", 1)],
    "blank:order": [partly(DAY, "order", None, 1)],
    "blank:date": [partly(DAY, "date", None, 1)],
    "blank:month": [partly(DAY, "month", None)],
    "filled:amount": [partly(DAY, "amount", v) for v in (0, -999, 61.5)],
    "filled:month": [partly(DAY, "month", 0)],
    "filled:city": [
        partly(DAY, "city", "unknown", 0.3),
        partly(DAY, "city", "Oslo", 1),
    ],
    "filled:date": [partly(DAY, "date", "01/01/1970", share) for share in (0.3, 1)],
    "other_unit:amount": [DAY.assign(amount=DAY.amount * f) for f in (100, 10, 0.001)],
    "other_unit:weight": [
        partly(DAY, "weight", DAY.weight * f, 0.3) for f in (1e3, 1e-4)
    ],
    "more_errors:city": [partly(DAY, "city", "MÃ¼nchen", 0.4)],
    "replaced:weight": [DAY.assign(weight=-DAY.weight)],
    "replaced:city": [DAY.assign(city=DAY.city.str[:2])],
    "letter_case:city": [DAY.assign(city=DAY.city.str.upper())],
    "letter_case:customer": [DAY.assign(customer=DAY.customer.str.upper())],
    "letter_case:order": [DAY.assign(order=DAY.order.str.lower())],
    "date_order:date": [DAY.assign(date=text) for text in ("03/18/2024", "2024-03-18")],
    "swapped_columns:amount": [swapped(DAY, "amount", "weight")],
    "swapped_columns:city": [
        swapped(DAY, "city", "status"),
        swapped(DAY, "city", "amount"),
    ],
    "loaded_twice": [
        pd.concat([DAY, DAY]),
        pd.concat([DAY, DAY, DAY]),
        pd.concat([DAY, DAY[:80]]),
        pd.concat([DAY, DAY.assign(order=DAY.order.str.replace("-0", "-1"))]),
    ],
    "old_rows": [orders(45), orders(10), pd.concat([orders(43), DAY])],
    "stale_dates:date": [
        DAY.assign(date=text) for text in ("17/03/2024", "01/03/2024")
    ],
    "few_rows:date": [DAY[:15]],
    "missing_column:city": [
        DAY.drop(columns="city"),
        DAY.rename(columns={"city": "town"}),
    ],
    "renamed_column:city": [DAY.rename(columns={"city": "CITY "})],
    "more_errors:amount": [partly(DAY, "amount", JUNK, share) for share in (0.2, 0.9)],
}


@pytest.mark.parametrize(
    ("cause", "batch"), [(cause, batch) for cause in WRONG for batch in WRONG[cause]]
)
def test_a_breakage_is_one_wrong_cause(model, cause, batch):
    causes = batch_causes(batch, model=model)
    assert causes["level"].to_dict() == {cause: "wrong"}


@pytest.mark.parametrize(
    "cause", ["blank:amount", "filled:amount", "other_unit:amount", "letter_case:city",
              "swapped_columns:amount", "date_order:date", "missing_column:city"]
)  # fmt: skip
def test_what_a_cause_explains_is_not_listed(model, cause):
    assert len(audit(WRONG[cause][-1], model=model).findings) <= 5


def test_a_part_in_another_unit_is_counted_and_listed(model):
    result = audit(WRONG["other_unit:weight"][0], model=model)
    n_larger = (WRONG["other_unit:weight"][0].weight > 100).sum()
    reason = causes_of(result, "batch").reason.item()
    assert f"any of the reference in {n_larger / len(DAY):.0%} of the rows" in reason
    assert (result.findings["column"] == "weight").sum() >= n_larger


@pytest.mark.parametrize("n_days", [1, 3])
def test_moments_that_lose_their_time_are_wrong(n_days):
    def timed(table):
        seconds = np.random.default_rng(0).integers(0, 86400, len(table))
        days = pd.to_datetime(table.date, dayfirst=True)
        return table.assign(date=days + pd.to_timedelta(seconds, "s"))

    reference, batch = timed(REFERENCE), timed(orders(46, n_days))
    assert batch_causes(batch, reference=reference).empty
    batch["date"] = batch.date.dt.floor("D")
    assert batch_causes(batch, reference=reference).reason.to_dict() == {
        "same_time:date": "date has the time 00:00:00 in 100% of the rows; "
        "the reference has 0%"
    }


def test_a_key_that_fills_with_a_default_is_one_cause(model):
    causes = audit(partly(DAY, "order", "A000-000000"), model=model).causes
    assert causes.query("level == 'wrong'")["cause"].tolist() == ["filled:order"]


def test_wrong_values_are_still_listed_unless_most_are_wrong(model):
    some, most = (audit(batch, model=model) for batch in WRONG["more_errors:amount"])
    assert (some.findings["column"] == "amount").sum() >= 0.2 * len(DAY)
    assert (most.findings["column"] == "amount").sum() == 0


@pytest.mark.parametrize("cause", ["missing_column:city", "filled:amount"])
def test_other_values_are_still_judged(model, cause):
    batch = WRONG[cause][0].copy()
    batch.loc[7, "weight"] = 9000
    assert audit(batch, model=model).findings.loc[[7], "column"].tolist() == ["weight"]


@pytest.mark.parametrize(
    ("cause", "batch"),
    [
        ("drift:status", partly(DAY, "status", "failed")),
        ("drift:amount", DAY.assign(amount=2 * DAY.amount)),
        ("drift:city", partly(DAY, "city", "Rome", 0.3)),
        ("new_column:note", DAY.assign(note="x")),
    ],
)
def test_a_change_is_unusual(model, cause, batch):
    assert batch_causes(batch, model=model)["level"].to_dict() == {cause: "unusual"}


@pytest.mark.parametrize("day", [*range(46, 53), 60])
def test_a_day_as_it_came_has_no_cause(model, day):
    result = audit(orders(day), model=model)
    assert set(causes_of(result, "batch").index) <= {"moved_on:month"}
    assert len(result.findings) <= 0.04 * len(orders(day))


def test_a_long_batch_has_no_cause(model):
    assert batch_causes(orders(46, 14, per_day=2000), model=model).empty


def test_a_random_split_is_not_stale():
    table = orders(0, 90, per_day=30).sample(frac=1, random_state=0)
    assert batch_causes(table[2000:], reference=table[:2000]).empty


def test_what_the_reference_does_on_some_days_is_usual():
    def blank_on_sundays(table):
        is_sunday = pd.to_datetime(table["date"], dayfirst=True).dt.day_of_week == 6
        return table.assign(
            weight=table["weight"].mask(is_sunday & (table.index % 3 > 0))
        )

    sunday = blank_on_sundays(orders(52))
    assert "blank:weight" in batch_causes(sunday, reference=REFERENCE).index
    assert batch_causes(sunday, reference=blank_on_sundays(REFERENCE)).empty


def test_one_bad_day_in_the_reference_excuses_nothing():
    reference = orders(16, 30)
    reference.loc[reference["date"] == "05/03/2024", "amount"] = np.nan
    causes = batch_causes(partly(DAY, "amount", None), reference=reference)
    assert list(causes.index) == ["blank:amount"]


def test_without_dates_and_sorted_by_a_column():
    reference, day = (t.drop(columns=["date", "month"]) for t in (REFERENCE, DAY))
    fitted = AutoDetector(random_state=0).fit(reference.sort_values("amount"))
    assert batch_causes(day, model=fitted).empty
    causes = batch_causes(day.assign(amount=day.amount * 100), model=fitted)
    assert list(causes.index) == ["other_unit:amount"]


def test_a_year_or_a_constant_may_move_on():
    reference, batch = (
        REFERENCE.assign(year=2023, load="a1"),
        DAY.assign(year=2024, load="a2"),
    )
    result = audit(batch, reference=reference)
    levels = causes_of(result, "batch")["level"].to_dict()
    assert levels == {"drift:load": "unusual", "moved_on:year": "unusual"}
    assert len(result.findings) <= 5


def test_a_trend_is_said_once_and_hides_no_gross_value():
    reference = REFERENCE.assign(
        price=np.linspace(100, 200, len(REFERENCE)) + REFERENCE.weight
    )
    batch = DAY.assign(price=215 + DAY.weight)
    batch.loc[5, "price"] = 90_000
    result = audit(batch, reference=reference)
    assert list(causes_of(result, "batch").index) == ["drift:price"]
    assert result.findings.query("column == 'price'").index.tolist() == [5]


def timed(table):
    """Give each order a moment of its day."""
    seconds = np.random.default_rng(len(table)).integers(0, 86_400, len(table))
    moments = pd.to_datetime(table["date"], dayfirst=True) + pd.to_timedelta(
        seconds, "s"
    )
    return table.assign(date=moments).sort_values("date")


def test_too_few_rows_are_wrong_and_too_few_hours_unusual():
    fitted, day = AutoDetector(random_state=0).fit(timed(REFERENCE)), timed(DAY)
    assert batch_causes(day, model=fitted).empty
    assert batch_causes(day[::10], model=fitted).level.to_dict() == {
        "few_rows:date": "wrong"
    }
    hours = batch_causes(day[:20], model=fitted)
    assert hours.level.to_dict() == {"short_batch:date": "unusual"}


@pytest.mark.parametrize(("first_day", "n_days"), [(33, 1), (33, 25), (90, 9)])
def test_day_and_month_exchanged_in_parsed_dates(first_day, n_days):
    reference, batch = (timed(t).drop(columns=["month", "customer"]) for t in
                        (orders(0, 33), orders(first_day, n_days)))  # fmt: skip
    fitted = AutoDetector(random_state=0).fit(reference)
    exchanged = batch["date"].map(
        lambda d: d.replace(month=d.day, day=d.month) if d.day <= 12 else d
    )
    assert batch_causes(batch, model=fitted).empty
    causes = batch_causes(batch.assign(date=exchanged), model=fitted)
    assert list(causes.index) == ["date_order:date"]


def test_the_first_of_the_next_month_is_not_exchanged():
    table = orders(0, 14).drop(columns="month")
    months = pd.date_range("2023-01-01", periods=14, freq="MS")
    table["date"] = months[np.arange(len(table)) * 14 // len(table)]
    is_last = table["date"] == months[-1]
    assert batch_causes(table[is_last], reference=table[~is_last]).empty


def test_a_lost_time_zone():
    reference, day = timed(REFERENCE), timed(orders(47))
    reference["date"] = reference["date"].dt.tz_localize("Asia/Tokyo")
    assert "time_zone:date" in batch_causes(day, reference=reference).index
    day["date"] = day["date"].dt.tz_localize("Asia/Tokyo")
    assert batch_causes(day, reference=reference).empty


def test_dates_of_delivery_overlap_those_of_the_reference():
    def delivered(table):
        days = np.random.default_rng(0).integers(1, 30, len(table))
        return timed(table).assign(due=lambda t: t["date"] + pd.to_timedelta(days, "D"))

    assert batch_causes(delivered(DAY), reference=delivered(REFERENCE)).empty


def test_the_figures_are_true(model):
    batch = partly(DAY, "weight", None)
    cause = batch_causes(batch, model=model).loc["blank:weight"]
    by_day = REFERENCE["weight"].isna().groupby(REFERENCE["date"]).mean()
    assert cause["n_rows"] == batch["weight"].isna().sum()
    assert cause["reason"] == (
        f"weight is blank in {batch['weight'].isna().mean():.0%} of the rows; "
        f"the reference has 0 to {by_day.max():.0%}"
    )


def test_a_model_file_and_dask_agree_with_the_reference(model, tmp_path):
    batch = partly(orders(46, 3, per_day=9000), "amount", 0)
    expected = batch_causes(batch, reference=REFERENCE)
    assert "a sample of" in expected.loc["filled:amount", "reason"]
    skoutlier.save(model, tmp_path / "model.sko")
    for source in batch, dd.from_pandas(batch, npartitions=7):
        causes = batch_causes(source, model=tmp_path / "model.sko")
        pd.testing.assert_frame_equal(causes, expected)


def test_a_sample_of_a_long_reference_shows_its_rows_and_its_size():
    fitted = AutoDetector(random_state=0).fit(
        REFERENCE.sample(frac=0.3, random_state=0).sort_index()
    )
    fitted._stands_for(len(REFERENCE))
    assert batch_causes(DAY, model=fitted).empty
    assert list(batch_causes(orders(43), model=fitted).index) == ["old_rows"]
    assert list(batch_causes(DAY[:20], model=fitted).index) == ["few_rows:date"]


def test_rows_of_few_possible_values_are_neither_old_nor_repeated():
    reference, day = (table[["city", "status"]] for table in (REFERENCE, DAY))
    assert audit(day, reference=reference).causes.empty


def test_the_wrong_file_lacks_every_column(model):
    causes = audit(pd.DataFrame({"a": range(9)}), model=model).causes
    assert set(causes["kind"]) == {"missing_column"}
    assert causes["n_rows"].tolist() == [9] * len(DAY.columns)


def test_a_batch_of_empty_rows_is_wrong(model):
    causes = batch_causes(DAY[:3].map(lambda _: None), model=model)
    assert causes["level"].to_dict() == {"few_rows": "wrong"}


@pytest.mark.parametrize("seed", range(25))
def test_any_small_pair_gets_an_answer(seed):
    rng = np.random.default_rng(seed)
    tables = [
        timed(REFERENCE) if seed % 2 else REFERENCE,
        timed(DAY) if seed % 2 else DAY,
    ]
    values = [None, 0, np.inf, "x", -1e300, "", START]
    for place, table in enumerate(tables):
        table = table.sample(rng.choice([1 + (place == 0), 5, 60]), random_state=seed)
        for column in rng.choice(table.columns.drop("weight"), 3):
            value = values[rng.integers(len(values))]
            table = partly(table, column, value, rng.choice([0.5, 1]))
        tables[place] = table
    causes = audit(tables[1], reference=tables[0]).causes
    assert causes["cause"].is_unique
    assert causes["n_rows"].between(0, len(tables[1])).all()


def test_a_label_that_every_day_had_is_missed(model):
    causes = batch_causes(DAY[DAY.city != "Oslo"], model=model)
    assert causes.loc["drift:city", "reason"].startswith("city is 'Oslo' in 0% of")


def test_a_reference_of_working_hours_is_cut_into_whole_days():
    table = orders(0, 31)
    hours = np.random.default_rng(0).normal(13, 2, len(table))
    table["date"] = pd.to_datetime(table.date, dayfirst=True) + pd.to_timedelta(
        hours, "h"
    )
    is_last = table.date >= START + pd.Timedelta(days=30)
    batch = table[is_last].assign(status=None)
    reference = partly(table[~is_last], "status", None, 0.5)
    reason = batch_causes(batch, reference=reference).loc["blank:status", "reason"]
    low, high = map(int, reason.rstrip("%").split(" has ")[1].split(" to "))
    assert 25 < low < high < 75


def test_a_few_blanks_are_unusual_where_there_never_were_any(model):
    batch = DAY.assign(amount=DAY.amount.mask(np.arange(len(DAY)) % 40 == 0))
    causes = batch_causes(batch, model=model)
    assert causes["level"].to_dict() == {"drift:amount": "unusual"}
    assert "amount is blank in" in causes["reason"].iloc[0]

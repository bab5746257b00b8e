"""The files in models_of_raw_tables were written by skoutlier 0.2.0, from ``fitted``."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skoutlier import AutoDetector, FeedbackDetector, FPReducer, load, save

FOLDER = Path(__file__).parent / "models_of_raw_tables"
VERDICTS = np.r_[np.zeros(60), 1, np.full(139, np.nan)]

pytestmark = pytest.mark.filterwarnings("ignore:Column")


def orders(rows):
    """A column of each kind, made by arithmetic so that every NumPy makes the same."""
    i = np.asarray(rows)
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(i * 90_061, "s")
    amounts = i * 37 % 101 + 20.25 + 9000 * (i % 200 == 9)
    return pd.DataFrame(
        {
            "id": [f"A-{number:04}" for number in i],
            "at": at.tz_localize("UTC").tz_convert("Europe/Berlin"),
            "shipped": (at + pd.to_timedelta(1 + i % 3, "D")).strftime("%d.%m.%Y"),
            "epoch": at.as_unit("ms").astype("int64"),
            "shop": np.array(["north", "south", "007", None])[i * 7 % 11 % 4],
            "price": [f"${amount:.2f}" for amount in amounts],
            "fee": [f"{n * 13 % 29},50 €" for n in i],
            "is_paid": i * 5 % 7 < 3,
            "wait": pd.to_timedelta(i * 53 % 89, "min"),
            "opens": [f"{8 + n % 5:02}:{n * 17 % 60:02}" for n in i],
            "age": np.where(i % 10 == 3, "pending", i * 11 % 47 + 20),
            "note": np.nan,
        }
    )


def fitted(kind):
    detector = AutoDetector(column_kinds={"shop": "category"}, random_state=0)
    return kind(detector).fit(orders(range(200)), VERDICTS)


@pytest.fixture(params=[FeedbackDetector, FPReducer])
def loaded(request):
    with pytest.warns(UserWarning, match="0.2.0.*learnt again") as caught:
        model = load(FOLDER / f"{request.param.__name__}.sko")
    assert len(caught) == 1
    return model


def test_the_parameters_and_the_columns_are_kept(loaded):
    fresh = fitted(type(loaded))
    assert repr(loaded) == repr(fresh)
    assert repr(loaded.estimator_) == repr(fresh.estimator_)
    assert loaded.estimator_.column_kinds_ == fresh.estimator_.column_kinds_


def test_the_users_own_rows_are_recognised_with_their_verdicts(loaded):
    table = orders(range(200))
    assert_array_equal(-loaded.score_samples(table), loaded.outlier_scores_)
    assert_array_equal(loaded._known.outlier, VERDICTS == 1)
    if isinstance(loaded, FeedbackDetector):
        assert loaded.predict(table.iloc[[9, 60]]).tolist() == [1, -1]


def test_new_rows_are_read_and_judged_as_by_a_new_fit(loaded):
    new, fresh = orders(range(200, 230)), fitted(type(loaded)).estimator_
    assert_array_equal(loaded.estimator_.predict(new), fresh.predict(new))
    assert loaded.estimator_.reasons(new, top=1)["column"].to_dict() == {9: "price"}


@pytest.mark.filterwarnings("error:This installation")
def test_it_is_no_reference_for_a_batch_until_it_is_fitted_again(loaded, tmp_path):
    save(loaded.estimator_, tmp_path / "model.sko")
    detector = load(tmp_path / "model.sko")
    assert not detector._keeps_reference
    assert detector.fit(orders(range(200)))._keeps_reference

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skoutlier._core.calibration import (
    ScoreScale,
    automatic_threshold,
    conformal_p_values,
    contamination_threshold,
    group_threshold,
)


def n_flagged(*groups):
    scores = np.sort(np.concatenate(groups))
    return (scores > automatic_threshold(scores)).sum()


def test_a_tied_top_group_is_flagged_if_it_is_under_half():
    scores = np.r_[np.full(13, 5.0), np.linspace(0, 1, 37)]
    assert (scores > contamination_threshold(scores, 0.2)).sum() == 13
    scores = np.r_[np.full(25, 5.0), np.linspace(0, 1, 25)]
    assert (scores > contamination_threshold(scores, 0.2)).sum() == 0


def test_rounding_does_not_split_a_tie():
    scores = np.r_[1, 1, 1, 1, 2, 2 + 4e-16, 2 + 9e-16, 3]
    assert (scores > contamination_threshold(scores, 0.25)).sum() == 1


@pytest.mark.parametrize(("n_rows", "multiplier"), [(1001, 1.25), (50_001, 2.5)])
def test_the_fence(n_rows, multiplier):
    threshold = automatic_threshold(np.linspace(0, 100, n_rows))
    assert threshold == pytest.approx(90 + multiplier * 40)


@pytest.mark.parametrize("tail_index", [1, 2])
def test_a_heavy_tail_is_not_flagged_whole(tail_index):
    assert n_flagged(np.linspace(1, 0, 2000, endpoint=False) ** (-1 / tail_index)) == 50


@pytest.mark.parametrize(
    ("n_far", "expected"), [(1, 1), (60, 60), (100, 100), (200, 0)]
)
def test_a_group_beyond_a_gap_is_flagged_up_to_a_tenth(n_far, expected):
    usual, far = np.linspace(0, 1, 1000 - n_far), np.linspace(50, 60, n_far)
    assert n_flagged(usual, far) == expected


@pytest.mark.parametrize(("n_ones", "expected"), [(2, 2), (8, 0), (15, 0)])
def test_where_most_scores_tie_only_a_rare_level_is_flagged(n_ones, expected):
    assert n_flagged(np.zeros(100 - n_ones), np.ones(n_ones)) == expected


def test_a_few_stragglers_do_not_bridge_a_gap():
    usual, far = np.linspace(0, 1, 9500), np.linspace(50, 60, 480)
    assert 480 <= n_flagged(usual, np.geomspace(1.1, 49, 20), far) <= 500


@pytest.mark.parametrize(
    ("n_far", "place", "width", "is_group"),
    [(3, 9, 1, True), (2, 9, 1, False), (80, 1.6, 1, True), (80, 1.6, 1.5, False)],
)
def test_a_group_needs_three_rows_and_a_wide_gap(n_far, place, width, is_group):
    scores = np.r_[np.linspace(0, 1, 1000), np.full(n_far, place)]
    assert (scores > group_threshold(scores, width)).sum() == n_far * is_group


def test_a_much_repeated_row_does_not_set_the_fence():
    assert n_flagged(np.zeros(10_000), np.linspace(5, 6, 999)) == 0


@given(st.lists(st.integers(0, 9), min_size=1), st.floats(0, 0.5))
def test_at_most_half_is_flagged(scores, contamination):
    scores = np.array(scores, float)
    flagged = scores > contamination_threshold(scores, contamination)
    assert 2 * flagged.sum() <= len(scores)
    assert n_flagged(scores) <= len(scores) // 10 + 1


@given(st.integers(0, 99), st.sampled_from([1e-3, 8.0]), st.sampled_from([-64.0, 3.0]))
def test_the_unit_of_the_scores_does_not_matter(seed, factor, shift):
    scores = np.random.default_rng(seed).lognormal(size=300)
    assert n_flagged(scores * factor + shift) == n_flagged(scores)


@given(st.lists(st.integers(-5, 5), min_size=1), st.lists(st.integers(-6, 6)))
def test_p_values_follow_the_definition(reference, scores):
    expected = [
        (1 + sum(other >= score for other in reference)) / (1 + len(reference))
        for score in scores
    ]
    rounded = np.array(scores) * 0.1 * 3 / 0.3
    assert_allclose(conformal_p_values(np.sort(reference), rounded), expected)


@pytest.mark.parametrize(
    ("scale", "as_scores"),
    [
        (ScoreScale(power=2), np.sqrt),
        (ScoreScale(power=0.5), np.square),
        (ScoreScale(per_log=4), lambda lengths: 4 * np.log(lengths) - 30),
    ],
)
def test_a_declared_scale_flags_what_lengths_would(scale, as_scores):
    lengths = np.sort(np.random.default_rng(0).lognormal(0, 0.4, 1000))
    scores = as_scores(lengths)
    assert (scores > scale.threshold(scores)).sum() == n_flagged(lengths) > 0


@pytest.mark.parametrize("n_sure", [0, 10, 900])
def test_sure_outliers_do_not_move_the_threshold(n_sure):
    scores = np.r_[np.linspace(0, 1, 1000), np.full(n_sure, 20)]
    assert ScoreScale(sure=14).threshold(scores) == automatic_threshold(scores[:1000])


@pytest.mark.parametrize(("place", "expected"), [(50, 0), (5000, 80)])
def test_among_groups_one_more_must_lie_very_far_out(place, expected):
    groups = np.linspace(0, 1, 800), np.linspace(10, 11, 120)
    assert n_flagged(*groups, np.full(80, place)) == expected

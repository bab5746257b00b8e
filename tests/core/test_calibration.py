import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skoutlier._core.calibration import contamination_threshold, fence_cut


def test_a_tied_top_group_is_flagged_if_it_is_under_half():
    scores = np.r_[np.full(13, 5.0), np.linspace(0, 1, 37)]
    assert (scores > contamination_threshold(scores, 0.2)).sum() == 13
    scores = np.r_[np.full(25, 5.0), np.linspace(0, 1, 25)]
    assert (scores > contamination_threshold(scores, 0.2)).sum() == 0


def test_rounding_does_not_split_a_tie():
    scores = np.r_[1, 1, 1, 1, 2, 2 + 4e-16, 2 + 9e-16, 3]
    assert (scores > contamination_threshold(scores, 0.25)).sum() == 1


def test_the_fence():
    assert fence_cut(np.arange(101.0)) == 75 + 3 * 50
    assert fence_cut(np.arange(101.0), reach=1.5) == 75 + 1.5 * 50


def test_where_most_scores_tie_a_common_level_is_usual_and_a_rare_one_is_not():
    common, rare = np.r_[np.zeros(85), np.ones(15)], np.r_[np.zeros(98), np.ones(2)]
    assert fence_cut(common) >= 1 > fence_cut(rare)


def test_a_much_repeated_row_does_not_set_the_fence():
    scores, copies = np.arange(1000.0), np.r_[100_000, np.ones(999, int)]
    assert fence_cut(scores, copies=copies) > 999


@given(st.lists(st.integers(0, 9), min_size=1), st.floats(0, 0.5))
def test_at_most_half_is_flagged(scores, contamination):
    scores = np.array(scores, float)
    assert 2 * (scores > contamination_threshold(scores, contamination)).sum() <= len(
        scores
    )
    assert 2 * (scores > fence_cut(scores)).sum() <= len(scores)

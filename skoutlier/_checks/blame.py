"""Which value is wrong, where a key and a column that it fixes disagree."""

from typing import NamedTuple

import numpy as np

from skoutlier._checks.keys import Link
from skoutlier._checks.rule import BROKEN
from skoutlier._core.types import Array

#: A broken link is one vote against its target, and this much against its key. A link
#: that holds is half a vote for both.
_AGAINST_KEY, _IN_FAVOUR = 0.9, 0.5


class Blame(NamedTuple):
    """For each row and column: the evidence, and the number of the link that gives most."""

    evidence: Array
    link: Array
    #: Whether the value belongs to another key, and several links show that.
    is_sure: Array


def blame(links: list[Link], codes: Array, conflicts: Array, is_number: Array) -> Blame:
    """Blame, as long as a row has conflicts, the value with the most votes against it.

    ``codes`` has a row for each column, and ``conflicts`` the evidence of each link.
    """
    result = Blame(*(np.zeros(codes.T.shape, kind) for kind in (float, int, bool)))
    rows = np.flatnonzero(conflicts.any(axis=0))
    if not len(rows):
        return result
    codes, conflicts = codes[:, rows], conflicts[:, rows]
    as_key, as_target = (
        np.equal.outer(np.arange(len(codes)), ends).astype(float)
        for ends in ([x["key"] for x in links], [x["target"] for x in links])
    )
    holds, key_votes = np.zeros((2, *conflicts.shape))
    for number, link in enumerate(links):
        key, value = codes[link["key"]], codes[link["target"]]
        holds[number] = (value == link["usual"][key]) & (link["strength"][key] > 0)
        # A wrong key comes with the usual value of another one.
        if not link["is_record"]:
            key_votes[number] = _AGAINST_KEY * np.isin(value, link["usual"][:-1])
    in_favour = _IN_FAVOUR * (as_key + as_target) @ holds
    in_favour -= 0.01 * is_number[:, None]  # In a tie, the number is the likelier slip.
    while (is_live := conflicts.any(axis=0)).any():
        rows, conflicts, key_votes, in_favour = (
            x.compress(is_live, axis=-1)
            for x in (rows, conflicts, key_votes, in_favour)
        )
        # Of two conflicts, the one with more evidence counts for a little more.
        sizes = (conflicts > 0) + 1e-3 * np.log1p(conflicts)
        votes = as_target @ sizes + as_key @ (sizes * key_votes)
        votes = np.where(votes > 0, votes - in_favour, -np.inf)
        worst = votes.argmax(axis=0)
        own = conflicts * (as_target[worst].T + as_key[worst].T * key_votes)
        conflicts[own > 0] = 0
        # A link that fixes the value makes the better reason: it tells the right one.
        telling = own * as_target[worst].T
        best = np.where(telling.any(axis=0), telling, own).argmax(axis=0)
        at, is_misplaced = (rows, worst), (telling * key_votes).any(axis=0)
        result.evidence[at], result.link[at] = np.minimum(own.sum(axis=0), BROKEN), best
        result.is_sure[at] = is_misplaced & (np.count_nonzero(own, axis=0) > 1)
    return result

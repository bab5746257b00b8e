"""Which labels lie a few keystrokes apart, and whether that looks like a slip."""

import re
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist

from skoutlier._core.types import Array

#: A slip changes at most one in so many letters, of the label and of each word.
_LETTERS_PER_EDIT, _MOST_EDITS = 4, 20
#: So many texts are compared at a time, which bounds the memory and the wait for Ctrl-C.
_BLOCK = 2000
_WORD, _NUMBER = re.compile(r"[^\W_]+"), re.compile(r"\d+")
#: Marks that have a meaning of their own, as in "<5 years" and ">5 years".
_SIGN = re.compile(r"[<>=+%$¢-¥§¶±°†‡€≤≥]")
_FAR = 255


class Nearest(NamedTuple):
    """For each of some texts, the nearest of the labels that it may stand for."""

    #: Its position among them, or -1 if none is near.
    label: Array
    n_edits: Array
    is_slip: Array
    #: Whether no other label is as near.
    is_alone: Array


def nearest(texts: Array, labels: Array, n_allowed: Array | None = None) -> Nearest:
    """Find each text's nearest label. Of two, a slip wins, and then the first.

    ``n_allowed`` says for each text how many of the first labels it may stand for.
    """
    most = np.array([len(x) // _LETTERS_PER_EDIT for x in labels]).clip(1, _MOST_EDITS)
    most, least = most.astype(np.uint8), np.full(len(texts), _FAR, np.uint8)
    found = Nearest(np.full(len(texts), -1), least, *np.zeros((2, len(texts)), bool))
    for start in range(0, len(texts) if len(labels) else 0, _BLOCK):
        block = cdist(
            texts[start : start + _BLOCK],
            labels,
            scorer=OSA.distance,
            dtype=np.uint8,
            score_cutoff=int(most.max()),
        )
        for row in np.flatnonzero((block <= most).any(axis=1)).tolist():
            i, edits = start + row, block[row]
            near = np.flatnonzero((edits <= most) & (edits > 0))
            near = near if n_allowed is None else near[near < n_allowed[i]]
            if _SIGN.search(texts[i]):
                near = near[[not _has_other_sign(texts[i], x) for x in labels[near]]]
            if len(near):
                least[i] = edits[near].min()
                ties = near[edits[near] == least[i]][:5]
                slips = [is_slip(texts[i], labels[t], int(least[i])) for t in ties]
                found.label[i], found.is_slip[i] = ties[np.argmax(slips)], any(slips)
                found.is_alone[i] = len(ties) == 1
    return found


def _has_other_sign(text: str, label: str) -> bool:
    return _SIGN.sub("+", text) == _SIGN.sub("+", label)


def is_slip(text: str, label: str, n_edits: int) -> bool:
    """Whether a text looks like a mistyped label, and not like one with another meaning.

    "Grade 1" and "Grade 2", "Type A" and "Type B", or "North" and "South" are no slips.
    """
    words, usual = _WORD.findall(text), _WORD.findall(label)
    # Among numbers and codes, marks have a meaning.
    if "".join(words) == "".join(usual):
        return sum(map(str.isalpha, label)) >= _LETTERS_PER_EDIT
    if _NUMBER.sub("0", text) == _NUMBER.sub("0", label):
        return False
    changed = "".join(word for word in usual if word not in words)
    if changed.isalpha() and len(changed) >= _LETTERS_PER_EDIT * n_edits:
        return True
    # In a code or a short word, another letter makes another one. A missing one does not.
    if changed.isalpha():
        is_fumbled = len(text) != len(label) or sorted(text) == sorted(label)
        return n_edits == 1 and is_fumbled and len(changed) > 1 + 2 * (len(usual) > 1)
    return len(text) != len(label) and len(changed) > _LETTERS_PER_EDIT * n_edits


def is_mistyped(value: Any, expected: Any) -> bool:
    """Whether a text that is known to be wrong is mostly the expected word, misspelt."""
    if not isinstance(value, str) or not isinstance(expected, str):
        return False
    has_same_numbers = _NUMBER.findall(value) == _NUMBER.findall(expected)
    return has_same_numbers and OSA.normalized_distance(value, expected) <= 1 / 3


def is_plain_slip(text: str, label: str) -> bool:
    """Whether two letters are swapped, or one inside a word is doubled, left out or lost.

    Other single edits can make a word: "Atypical" of "Typical", "Ireland" of "Iceland".
    """
    words, usual = _WORD.findall(text), _WORD.findall(label)
    if words == usual or len(label) < _LETTERS_PER_EDIT:
        return False
    if len(text) == len(label) and re.search(r"[?\ufffd]", text):
        return True
    has_same_ends = [(w[0], w[-1]) for w in words] == [(w[0], w[-1]) for w in usual]
    return sorted(text) == sorted(label) or (has_same_ends and len(text) != len(label))

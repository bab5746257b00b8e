"""Finding the labels that are misspellings of commoner ones."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from skoutlier._core.types import Array

#: A misspelling is at least this many times rarer than the label that was meant.
_RARER = 4
#: Longer texts are no labels to misspell, and have many variants.
_LONGEST = 60
#: Only this many of the commonest labels can be meant.
_MOST_MEANT = 2000
#: A column with more rare labels than this is not searched for misspellings.
_MOST_RARE = 5000
#: A list is crowded if this many of its common labels, and this share, look like another.
_N_ALIKE, _ALIKE_SHARE = 4, 0.05


class Speller:
    """Looks up the commonest label that is one slip away from a text."""

    def __init__(self, labels: list[str], counts: Array) -> None:
        self._counts = counts
        # Codes by plain text, by that less a letter, and by that letter's position too.
        self._whole: dict[str, int] = {}
        self._shortened: dict[str, int] = {}
        self._blanked: dict[tuple[int, str], int] = {}
        for code in np.argsort(-counts, kind="stable")[:_MOST_MEANT].tolist():
            if counts[code] >= _RARER:
                text = _plain(labels[code])
                self._whole.setdefault(text, code)
                for at, shorter in _deletions(text):
                    self._shortened.setdefault(shorter, code)
                    self._blanked.setdefault((at, shorter), code)

    def suggest(self, label: str, count: int) -> tuple[int, int]:
        """Return the code of the label that was meant, or -1, and the kind of slip.

        The kinds are case or spaces, a letter lost, one added, two swapped, one changed.
        """
        text = _plain(label)
        deletions = list(_deletions(text))
        swaps = (
            text[:i] + text[i + 1] + text[i] + text[i + 2 :] for i, _ in deletions[:-1]
        )
        is_word = len(text) > 3 and not any(map(str.isdigit, text))
        candidates = (
            [self._whole.get(text)],
            [self._shortened.get(text)],
            (self._whole.get(shorter) for _, shorter in deletions),
            map(self._whole.get, swaps),
            # Short codes and numbers differ in one place without being misspelt.
            (self._blanked.get(d) for d in deletions if is_word),
        )
        for kind, codes in enumerate(candidates):
            for code in codes:
                if code is not None and self._counts[code] >= _RARER * count:
                    return code, kind
        return -1, -1

    def convincing(self, label: str, count: int) -> int:
        """Return the code of a suggestion that is unlikely to be a coincidence, or -1.

        In a crowded list, such as airport codes, a correct label is often one slip from
        another. There a suggestion needs more: the same letters, or an impossible length.
        """
        code, kind = self.suggest(label, count)
        if kind > 0 and self._is_crowded:
            return -1 if len(_plain(label)) in map(len, self._whole) else code
        return code

    @cached_property
    def _is_crowded(self) -> bool:
        """Whether many common labels equal another, after each loses at most a letter."""
        variants = [{text, *(s for _, s in _deletions(text))} for text in self._whole]
        n_owners = Counter(text for own in variants for text in own)
        n_alike = sum(any(n_owners[text] > 1 for text in own) for own in variants)
        return n_alike >= max(_N_ALIKE, _ALIKE_SHARE * len(variants))


def find_misspelt(labels: list[str], counts: Array) -> Array:
    """Return for each label the code of the one that it misspells, or -1.

    Codes such as "A12" and "A13" are a slip apart by design. So a kind of slip counts
    only if few rows have a label that is about as rare, and has such a slip.
    """
    meant, kinds = np.full((2, len(labels)), -1)
    rare = np.flatnonzero(counts * _RARER <= counts.max())
    if 0 < len(rare) <= _MOST_RARE:
        speller = Speller(labels, counts)
        found = [speller.suggest(labels[code], counts[code]) for code in rare.tolist()]
        meant[rare], kinds[rare] = np.transpose(found)
        for kind in np.unique(kinds[kinds >= 0]):
            linked = np.sort(counts[kinds == kind])
            as_rare = linked.cumsum()[linked.searchsorted(3 * counts, "right") - 1]
            meant[(kinds == kind) & (as_rare > max(20, counts.sum() / 200))] = -1
    return meant


def _plain(label: str) -> str:
    return " ".join(label.casefold().split())


def _deletions(text: str) -> Iterator[tuple[int, str]]:
    for at in range(len(text) if 1 < len(text) <= _LONGEST else 0):
        yield at, text[:at] + text[at + 1 :]

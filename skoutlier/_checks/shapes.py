"""Describing the codes of a column, such as "INV-00012", by a regular expression."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from skoutlier._checks.rule import MOST_BROKEN

#: Two ways to cut a text into runs: by case and digits, and where those mix, by marks.
_FINE = re.compile(r"(?P<A>[A-Z]+)|(?P<a>[a-z]+)|(?P<D>[0-9]+)|.", re.S)
_COARSE = re.compile(r"(?P<x>[A-Za-z0-9]+)|.", re.S)
_CLASSES = {"A": "[A-Z]", "a": "[a-z]", "D": "[0-9]", "x": "[A-Za-z0-9]"}
#: Two words with a space between them: an address or a name has no format.
_PROSE = re.compile(r"[Aax][^D ]* [Aax]")
#: A column needs so many distinct values to show a format.
_FEWEST = 10
#: Texts of more letters are documents, whose shapes would take minutes to compare.
_LONGEST = 500
#: A second form recurs if it has this share of the values.
_RECURS = 0.01

#: Each run's class, or the mark itself.
Shape = tuple[str, ...]


class Form(NamedTuple):
    """What the codes of a column look like."""

    pattern: str
    example: str


def common_form(texts: list[str], regular: list[str]) -> Form | None:
    """Return the form that most of some distinct texts have, if they are codes.

    The ``regular`` texts are so common that their shapes are right too.
    """
    if 2 * sum(len(text) > _LONGEST for text in texts) > len(texts):
        return None
    return _form(texts, regular, _FINE) or _form(texts, regular, _COARSE)


def _form(texts: list[str], regular: list[str], runs: re.Pattern[str]) -> Form | None:
    by_shape = _by_shape(texts, runs)
    main, *others = sorted(by_shape, key=lambda shape: -len(by_shape[shape]))
    n_other = len(texts) - len(by_shape[main])
    if len(by_shape[main]) < _FEWEST or n_other > MOST_BROKEN * len(texts):
        return None
    n_few = max(_RECURS * len(texts), min(3, len(texts) // 20))
    columns = list(zip(*by_shape[main], strict=True))
    is_padded = [_is_padded(main, i, column) for i, column in enumerate(columns)]
    has_one_length = all(_fixed_length(column, n_few) for column in columns)
    # A program wrote such codes, and would not have written another form.
    is_strict = any(is_padded) or (has_one_length and len(main) > 1 and "D" in main)
    n_blocks = sum(
        run == "D" and _fixed_length(column, n_few) > 2
        for run, column in zip(main, columns, strict=True)
    )
    is_code = "a" not in main
    has_width = [
        is_padded[i]
        or (
            is_code
            and run == "D"
            and main[i - 1] != "."
            and _has_width(columns[i], n_blocks)
        )
        for i, run in enumerate(main)
    ]
    least = max(3, _RECURS * len(texts), MOST_BROKEN * n_other)
    usual = [shape for shape in others if len(by_shape[shape]) >= least]
    usual = [shape for shape in usual if not is_strict or _extends(shape, main)]
    n_left = n_other - sum(len(by_shape[shape]) for shape in usual)
    # Accidents that change the shape come with some that only change a length.
    lengths = [
        _fixed_length(
            column,
            (MOST_BROKEN * len(texts) if is_fixed else n_few)
            + n_left * (main[i - 1] != "."),
        )
        for i, (column, is_fixed) in enumerate(zip(columns, has_width, strict=True))
    ]
    is_varied = bool(usual) and n_left > _RECURS * len(texts)
    if is_varied or _PROSE.search("".join(main)) or not ("D" in main or all(lengths)):
        return None
    pattern = _pattern(main, lengths)
    unlike = [text for text in regular if not re.fullmatch(pattern, text)]
    usual += [s for s in _by_shape(unlike, runs) if s != main or not any(is_padded)]
    patterns = [pattern, *(_pattern(shape, [0] * len(shape)) for shape in usual)]
    # The example has the commonest runs, so that it is no typo itself.
    seen = Counter(run for column in columns for run in column)
    fitting = (text for text in by_shape[main] if re.fullmatch(pattern, "".join(text)))
    example = "".join(
        max(fitting, key=lambda text: sum(seen[run] for run in text), default=texts[:1])
    )
    return Form(f"^(?:{'|'.join(patterns)})$", example)


def _by_shape(texts: list[str], runs: re.Pattern[str]) -> dict[Shape, list[list[str]]]:
    """Cut texts into their runs, and group them by their shapes."""
    by_shape = defaultdict(list)
    for matches in (list(runs.finditer(text)) for text in texts):
        by_shape[tuple(m.lastgroup or m[0] for m in matches)].append(
            [m[0] for m in matches]
        )
    return by_shape


def _is_padded(shape: Shape, place: int, runs: tuple[str, ...]) -> bool:
    """Whether a run is a number that zeros fill up. Those of a fraction do not."""
    n_padded = sum(run[0] == "0" and len(run) > 1 for run in runs)
    return shape[place] == "D" and shape[place - 1] != "." and n_padded > len(runs) / 20


def _has_width(runs: tuple[str, ...], n_blocks: int) -> bool:
    """Whether long numbers have one width by design, and not by their size.

    Those that grow run on from 9,999 to 10,000. But beside ``n_blocks`` others of one
    width, as in a phone number, none does.
    """
    length = _fixed_length(runs, MOST_BROKEN * len(runs))
    if length < 3:
        return False
    usual = [run for run in runs if len(run) == length]
    shorter = max((run for run in runs if len(run) == length - 1), default="0")
    longer = min((run for run in runs if len(run) == length + 1), default="9")
    runs_on = (shorter > "6" and min(usual) < "2") or (
        max(usual) > "6" and longer < "2"
    )
    return n_blocks > 1 or not runs_on


def _fixed_length(runs: tuple[str, ...], n_exceptions: float) -> int:
    """Return the length that all runs but so many have, or 0 if it varies more."""
    length, n_usual = Counter(map(len, runs)).most_common(1)[0]
    return length * (len(runs) - n_usual <= n_exceptions)


def _extends(shape: Shape, other: Shape) -> bool:
    """Whether a shape is another with something added, as ZIP+4 is a ZIP code."""
    return len(shape) > len(other) and other in (
        shape[: len(other)],
        shape[-len(other) :],
    )


def _pattern(shape: Shape, lengths: list[int]) -> str:
    return "".join(
        _CLASSES[run] + (f"{{{n}}}" if 0 < n < 1000 else "+")
        if run in _CLASSES
        else _escape(run)
        for run, n in zip(shape, lengths, strict=True)
    )


def _escape(mark: str) -> str:
    return "\\" * (mark.isascii() and mark.isprintable()) + mark

"""Which of a source's columns are read, and what for."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from skoutlier._core.frames import name_columns


class Layout(NamedTuple):
    """The columns to judge, and the one that names a row."""

    columns: list[Hashable]
    key: Hashable | None
    #: The user chose no columns, and the source cannot tell which are ids: a view.
    may_hold_ids: bool = False
    #: The columns that the source has, of those that the user leaves out.
    ignored: Sequence[Hashable] = ()
    #: All the columns that the source has, in its order.
    names: Sequence[Hashable] = ()

    @property
    def needed(self) -> list[Hashable]:
        """Every column to read, once."""
        if self.key is None or self.key in self.columns:
            return self.columns
        return [*self.columns, self.key]


class Request(NamedTuple):
    """The columns that the user names: see ``open_source``."""

    columns: Sequence[Hashable] | None
    key: Hashable | None
    ignore: Sequence[Hashable] = ()
    keep: Sequence[Hashable] = ()

    @property
    def names(self) -> set[Hashable]:
        """Every column that the user names."""
        named = () if self.columns is None else self.columns
        return {*named, self.key, *self.ignore, *self.keep} - {None}

    def resolve(
        self, names: Iterable[Hashable], ids: Iterable[Hashable] = ()
    ) -> Layout:
        """Match a source's columns. Its ``ids`` are read only on request."""
        names, ids = list(names), list(ids)
        names += [name for name in ids if name not in names]
        unasked = {*ids, self.key} - {*self.keep}
        chosen = self.columns
        if chosen is None:
            chosen = [name for name in names if name not in unasked]
        ignored = [name for name in self.ignore if name in names]
        chosen = [name for name in chosen if name not in ignored]
        layout = Layout(chosen, self.key, ignored=ignored, names=names)
        require(layout.needed, names)
        if not layout.columns:
            raise ValueError(
                "ignore= leaves no column to judge."
                if ignored
                else "There is no column to measure."
            )
        if len(set(layout.columns)) < len(layout.columns):
            raise ValueError(f"A column is named twice in {layout.columns}.")
        return layout


def require(
    needed: list[Hashable], names: list[Hashable], owner: str = "The source"
) -> None:
    """Refuse a source, or a part of one, that lacks a needed column or repeats it."""
    counts = Counter(names)
    if missing := [name for name in needed if not counts[name]]:
        raise ValueError(
            f"{owner} has no {name_columns(missing)}. It has {name_columns(names)}."
        )
    if repeated := [name for name in needed if counts[name] > 1]:
        raise ValueError(f"{owner} has more than one {name_columns(repeated)}.")

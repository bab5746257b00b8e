"""Values that differ from those of the other rows with the same key: Lyon in Spain."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skoutlier._checks.blame import Blame, blame
from skoutlier._checks.edits import is_mistyped
from skoutlier._checks.exceptions import conditions_of, explaining_condition, in_scope
from skoutlier._checks.keys import Link, candidates, find_links
from skoutlier._checks.numbers.relations import without_copies
from skoutlier._checks.rule import Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Condition, Finding
from skoutlier._tables.table import Table

#: A label that repeats another column's is held to that if at most this share differ.
_FEW_DIFFER = 0.02


@dataclass(frozen=True)
class Dependency(Rule):
    """Keys fix other columns. One rule has all such links, to tell which end is wrong."""

    check = "dependency"
    #: The sorted training values of each column.
    vocabularies: list[pd.Index]
    links: list[Link]
    #: For each link and key: the number of rows, and of those with the usual value.
    counts: list[Array]

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        columns, may_be_key = candidates(table)
        if len(columns) < 2 or not may_be_key.any():
            return
        numeric = [j for j in columns if table.columns[j].is_numeric]
        distinct = without_copies(table, numeric) if numeric else table
        labels = map(distinct.labels, columns)
        known = [pd.Index(x.distinct[x.counts() > 0]).sort_values() for x in labels]
        n_columns = sum(column.kind != "empty" for column in table.columns)
        shuffled = _codes(distinct, columns, known)[:, distinct.sample(len(distinct))]
        links = find_links(shuffled, may_be_key, n_columns)
        links = [link for link in links if not _is_copy(link, known, shuffled)]
        if not links:
            return
        used = sorted({end for link in links for end in (link["key"], link["target"])})
        rule = cls([columns[k] for k in used], [known[k] for k in used], links, [])
        codes = _codes(table, rule.columns, rule.vocabularies)
        written = _codes(table.original, rule.columns, rule.vocabularies)
        for link in links:
            own = [columns[link["key"]], columns[link["target"]]]
            link["key"], link["target"] = ends = [rule.columns.index(j) for j in own]
            if not link["is_record"]:
                is_broken = rule._conflicts(link, table, codes) > 0
                is_compared = codes[ends].min(axis=0) >= 0
                link["scope"] = explaining_condition(table, is_broken, is_compared, own)
            rule.counts.append(_count(link, written[:, in_scope(link["scope"], table)]))
        yield rule

    def judge(self, table: Table) -> Array:
        return self._blame(
            table, _codes(table, self.columns, self.vocabularies)
        ).evidence

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        table, place = table.take(rows), self.columns.index(j)
        codes = _codes(table, self.columns, self.vocabularies)
        blamed, found = self._blame(table, codes), {}
        for number in np.unique(blamed.link[:, place]).tolist():
            own = np.flatnonzero(blamed.link[:, place] == number)
            keys = codes[self.links[number]["key"], own]
            some = self._findings(number, keys, table.take(own), j)
            for row, finding in zip(own.tolist(), some, strict=True):
                is_sure = finding.is_sure or bool(blamed.is_sure[row, place])
                found[row] = finding._replace(is_sure=is_sure)
        return [found[row] for row in range(len(rows))]

    def _findings(
        self, number: int, keys: Array, table: Table, j: int
    ) -> Iterator[Finding]:
        """Describe the rows that break one link, whichever of its ends ``j`` is."""
        link, rows = self.links[number], np.arange(len(table))
        key, target = self.columns[link["key"]], self.columns[link["target"]]
        labels = self.vocabularies[link["key"]][keys].tolist()
        usual = self.vocabularies[link["target"]][link["usual"][keys]].tolist()
        n_compared, n_usual = self.counts[number][:, keys].tolist()
        scope, values = conditions_of(link["scope"], table), table.values(rows, target)
        for i, value in enumerate(table.values(rows, j)):
            label = table.decode(key, labels[i])
            same_key = Condition(
                table.names[key], label, label, table.columns[key].style
            )
            finding = Finding(
                "dependency",
                table.names[target],
                values[i],
                table.decode(target, usual[i]),
                WRONG,
                is_sure=not link["is_record"] and is_mistyped(values[i], usual[i]),
                conditions=(same_key, *scope),
                n_compared=n_compared[i],
                n_usual=n_usual[i],
                style=table.columns[target].style,
            )
            if j == key:
                blamed = Finding("dependency", table.names[j], value, level=WRONG)
                finding = blamed._replace(
                    style=same_key.style, details={"conflict": finding}
                )
            yield finding

    def _blame(self, table: Table, codes: Array) -> Blame:
        conflicts = [self._conflicts(link, table, codes) for link in self.links]
        is_number = [table.columns[j].is_numeric for j in self.columns]
        return blame(self.links, codes, np.array(conflicts), np.array(is_number))

    def _conflicts(self, link: Link, table: Table, codes: Array) -> Array:
        """Return the evidence that a link is broken in each row."""
        key, value = codes[link["key"]], codes[link["target"]]
        is_broken = (value != link["usual"][key]) & in_scope(link["scope"], table)
        if not link["is_record"]:
            is_broken &= table.labels(self.columns[link["target"]]).codes >= 0
        if len(rows := np.flatnonzero(is_broken & (value >= 0))):
            pairs = key[rows] * len(self.vocabularies[link["target"]]) + value[rows]
            is_broken[rows] = ~np.isin(pairs, link["allowed"])
        return link["strength"][key] * is_broken


def _is_copy(link: Link, known: list[pd.Index], codes: Array) -> bool:
    """Whether a value just copies its key, in a way that is no dependency.

    The check of formulas knows equal numbers better. A label that often differs has
    its key only as a default, as a delivery's city has that of the bill.
    """
    keys, values = known[link["key"]], known[link["target"]]
    usual = link["usual"][: len(keys)]
    is_same = values.get_indexer(keys[: len(usual)]) == usual
    if keys.dtype.kind == "f":
        return bool(is_same[usual >= 0].all())
    key, value = codes[[link["key"], link["target"]]]
    is_other_key = np.append(keys.get_indexer(values) >= 0, False)[value] & (key >= 0)
    differs = is_other_key & (value != link["usual"][key])
    return bool(is_same.mean() > 0.5 and differs.mean() > _FEW_DIFFER)


def _codes(table: Table, columns: list[int], known: list[pd.Index]) -> Array:
    pairs = zip(columns, known, strict=True)
    return np.array([table.labels(j).positions_in(values) for j, values in pairs])


def _count(link: Link, codes: Array) -> Array:
    key, value = codes[[link["key"], link["target"]]][:, codes[link["key"]] >= 0]
    kept = key[value == link["usual"][key]]
    return np.array([np.bincount(x, minlength=len(link["usual"])) for x in (key, kept)])

from dataclasses import dataclass
from itertools import combinations
import os
import numpy as np
import pandas as pd
from scipy.special import pdtrc, xlogy

from skoutlier._checks.exceptions import explaining_condition
from skoutlier._checks.keys import agreement, repeating_columns, sorted_codes
from skoutlier._checks.rule import BROKEN, SUSPECT, Rule
from skoutlier._findings.finding import WRONG, Condition, Finding

DEBUG = []


def _groups(codes, key, sizes):
    groups = np.zeros(codes.shape[1], np.int64)
    for k in key:
        groups = groups * sizes[k] + codes[k]
    return np.where((codes[key] >= 0).all(axis=0), groups, -1)


def _fit(groups, values, size, is_record):
    known = (groups >= 0) & (values >= 0)
    pairs, counts = np.unique(groups[known] * size + values[known], return_counts=True)
    ids, group = np.unique(pairs // size, return_inverse=True)
    value = pairs % size
    n_rows = np.bincount(group, counts)
    order = np.lexsort((-counts, group))
    top = order[np.searchsorted(group[order], np.arange(len(ids)))]
    n_usual, usual = counts[top], value[top]
    is_exception = np.ones(len(pairs), bool)
    is_exception[top] = False
    n_tried = (n_rows - 1).sum()
    n_broken = counts[is_exception].sum()
    share = (n_broken + 1) / (n_tried + 2)
    marginal = np.bincount(value, counts, size) / counts.sum()
    base = 1 - marginal.max()
    wrong = np.bincount(value[is_exception], counts[is_exception], size)
    wrong = (wrong + 10 * marginal) / (wrong.sum() + 10)
    coincide = wrong[value] / np.maximum(1 - wrong[usual][group], 1e-9)
    expected = share * n_rows[group] * coincide
    recurs = is_exception & (counts > 1) & (pdtrc(counts - 2, expected) < 0.01)
    lost = n_rows - n_usual
    big = n_rows >= 3
    pure = -np.log1p(-share) * (n_rows[lost == 0] - 1)
    impure = (n_rows * (lost > 0)).sum()
    stats = dict(share=share, base=base, n_broken=n_broken, n_tried=n_tried, n_groups=int(big.sum()), recur=counts[recurs].sum() / max(n_broken, 1), eff=1 / (marginal**2).sum(),
        disp=(((lost - share * (n_rows - 1)) ** 2 / (share * (1 - share) * np.maximum(n_rows - 1, 1)))[big].mean() if big.any() else 1), size=n_rows[big].sum() / max(big.sum(), 1))
    weight = np.log((1 - share) / (share * np.minimum(coincide, 1)))
    evidence = np.where(is_exception & (~recurs | is_record), (n_usual[group] - counts + 1) * weight * (n_usual[group] > counts), 0)
    strength = n_usual * np.log((1 - share) / (share / stats["eff"])) * (n_usual > 1)
    return dict(groups=ids, usual=usual, n_usual=n_usual, n_rows=n_rows.astype(int), strength=strength, pairs=pairs, evidence=evidence, surprise=-np.log(marginal[usual]), is_record=is_record), stats


def accept(s):
    rel = s["share"] / max(s["base"], 1e-9)
    if s["n_broken"] == 0:
        return rel < 0.05
    if s["recur"] > 0.33 and rel > 0.01:
        return False
    return rel < 0.02 or (rel < 0.5 and s["eff"] >= 3 and s["n_groups"] >= 4 and s["disp"] < 2 and s["n_broken"] > 20)


@dataclass(frozen=True)
class Dependency(Rule):
    check = "dependency"
    vocabularies: list
    links: list

    @classmethod
    def learn(cls, table):
        columns = repeating_columns(table)
        if len(columns) < 2:
            return
        vocabularies, codes, order = sorted_codes(table, columns)
        sizes = [len(v) for v in vocabularies]
        counts = [np.bincount(c + 1)[1:] for c in codes]
        chance = np.array([(c * (c - 1.0)).sum() / max(c.sum() * (c.sum() - 1), 1) for c in counts])
        keys = [[k] for k in range(len(columns))]
        few = [k for k in range(len(columns)) if 1 < sizes[k] and not table.columns[columns[k]].is_numeric][:8]
        keys += map(list, combinations(few, 2))
        kappa = np.array([agreement(_groups(codes, key, sizes), codes, chance) for key in keys])
        for i, key in enumerate(keys):
            kappa[i, key] = 0
            if len(key) > 1:
                kappa[i] *= 1 - kappa[i] < (1 - kappa[key].max(axis=0)) * 0.7
        fixed = ((kappa > 0.25) & (chance < 0.1)).sum(axis=1)
        n_columns = sum(c.kind != "empty" for c in table.columns)
        is_record = (fixed >= max(3, n_columns - 2)) & (np.arange(len(keys)) < len(columns))
        links = []
        for j in range(len(columns)):
            if is_record.any():
                best = [int(np.argmax(is_record * kappa.sum(axis=1)))]
            else:
                best = np.argsort(-kappa[:, j], kind="stable")[:4]
            for i in best:
                if kappa[i, j] > 0.25:
                    link, stats = _fit(_groups(codes, keys[i], sizes), codes[j], sizes[j], bool(is_record[i]))
                    DEBUG.append(([columns[k] for k in keys[i]], columns[j], link, stats, vocabularies, codes, order, keys[i], j, sizes))
                    if is_record[i] or accept(stats):
                        links.append(link | {"key": keys[i], "target": j, "stats": stats})
        if links:
            yield cls(columns, vocabularies, links)

    def _weigh(self, table):
        sizes = [len(v) for v in self.vocabularies]
        codes = np.full((len(sizes), len(table)), -1)
        missing = np.zeros(codes.shape, bool)
        for k in {k for link in self.links for k in [*link["key"], link["target"]]}:
            labels = table.labels(self.columns[k])
            codes[k], missing[k] = labels.positions_in(self.vocabularies[k]), labels.codes < 0
        out = []
        for link in self.links:
            groups, j = _groups(codes, link["key"], sizes), link["target"]
            at = np.minimum(link["groups"].searchsorted(groups), len(link["groups"]) - 1)
            known = (link["groups"][at] == groups) & (~missing[j] | link["is_record"])
            agrees = known & (link["usual"][at] == codes[j])
            pairs = groups * sizes[j] + codes[j]
            p = np.minimum(link["pairs"].searchsorted(pairs), len(link["pairs"]) - 1)
            seen = (link["pairs"][p] == pairs) & (codes[j] >= 0)
            conflict = np.where(seen, link["evidence"][p], link["strength"][at]) * (known & ~agrees)
            out.append((at, conflict, agrees))
        return out

    def _blame(self, table):
        weighed = self._weigh(table)
        n = len(table)
        conflict = np.array([w[1] for w in weighed])
        evidence, by = np.zeros((n, len(self.columns))), np.zeros((n, len(self.columns)), int)
        rows = np.flatnonzero(conflict.any(axis=0))
        conflict = conflict[:, rows]
        conflict = np.minimum(conflict, BROKEN) + 1e-3 * np.log1p(conflict)
        as_target = np.zeros((len(self.columns), len(self.links)))
        as_key = as_target.copy()
        support = np.zeros((len(self.columns), len(rows)))
        for d, (link, (at, _, agrees)) in enumerate(zip(self.links, weighed)):
            as_target[link["target"], d], as_key[link["key"], d] = 1, 1
            at, agrees = at[rows], agrees[rows] & (link["n_usual"][at[rows]] > 1)
            support[link["target"]] += agrees * np.minimum(link["strength"][at], 10)
            support[link["key"]] += agrees * link["surprise"][at]
        is_record = any(link["is_record"] for link in self.links)
        weights = as_target + 0.9 * as_key * (not is_record)
        for _ in range(len(self.columns)):
            scores = weights @ conflict - support
            worst = scores.argmax(axis=0)
            score = scores.max(axis=0)
            live = score > 0.01
            if not live.any():
                break
            evidence[rows[live], worst[live]] = np.minimum(score[live], BROKEN)
            by[rows[live], worst[live]] = (weights[worst].T * conflict).argmax(axis=0)[live]
            conflict[(weights[worst].T > 0) & live] = 0
        return evidence, by, weighed

    def judge(self, table):
        return self._blame(table)[0]

    def findings(self, table, rows, j):
        table = table.take(rows)
        _, by, weighed = self._blame(table)
        k, found = self.columns.index(j), []
        cells = table.cells(np.arange(len(rows)), j)
        for i, d in enumerate(by[:, k]):
            link, at = self.links[d], weighed[d][0][i]
            t = link["target"]
            expected = table.decode(self.columns[t], self.vocabularies[t][link["usual"][at]])
            conditions = tuple(Condition(table.names[self.columns[c]], *[table.cells([i], self.columns[c])[0]] * 2) for c in link["key"])
            tag = " ".join(f"{a}={b:.2g}" for a, b in link["stats"].items())
            found.append(Finding("dependency", table.names[j], cells[i], expected, WRONG, t == k and link["n_usual"][at] >= 3, conditions=conditions, n_usual=int(link["n_usual"][at]), n_compared=int(link["n_rows"][at]), rule=f"{'' if t == k else table.names[self.columns[t]]} {str(expected)[:15]} {tag}"))
        return found

"""Saying what is wrong with a value. Each figure is counted in the training rows."""

from typing import Any

import numpy as np

from skoutlier._core.types import Array, TableLike
from skoutlier._detectors.old_conditional.equations import state_formula
from skoutlier._detectors.old_conditional.model import Model
from skoutlier._detectors.old_conditional.peers import Condition, Peers, round_outward
from skoutlier._detectors.old_conditional.spelling import Speller
from skoutlier._detectors.old_conditional.tails import USUAL
from skoutlier._findings.finding import Finding, worded
from skoutlier._findings.words import quote
from skoutlier._numba.compiling import read_only
from skoutlier._tables.encoding import TableEncoder
from skoutlier._tables.features import ALL_DIGITS

#: The encoded value that was expected, and the sentence.
Reason = tuple[float, str]
#: A range of fewer rows than this is weak evidence, so the sentence counts them.
_FEW_ROWS = 10


class Reasons:
    """Writes findings about a model's rows, which may be a sample of ``n_rows``."""

    def __init__(
        self, model: Model, encoder: TableEncoder, is_inlier: Array, n_rows: int
    ) -> None:
        self._model, self._encoder, self._features = model, encoder, encoder.features
        self._rows, self._n_rows, self._is_inlier = model.rows, n_rows, is_inlier
        self._peers, self._spellers = Peers(model, is_inlier), dict[int, Speller]()
        n_kept = len(model.rows)
        self._note = f" (in a sample of {n_kept:,} training rows)" * (n_kept < n_rows)

    def finding(self, X: TableLike, rows: Array, i: int, j: int) -> Finding:
        """Explain feature ``j`` of row ``i``. ``rows`` is the table ``X``, encoded."""
        if np.isinf(rows[i, j]):
            return self._encoder.unreadable(X, i, j)
        feature, cell = self._features[j], self._encoder.cell(X, i, j)
        if np.isnan(rows[i]).all():
            expected, reason = np.nan, "the row has no values"
        elif np.isnan(rows[i, j]):
            n_known = np.count_nonzero(~np.isnan(self._rows[:, j]))
            known = f"{n_known:,} of the {len(self._rows):,} rows have it{self._note}"
            is_word = isinstance(cell, str) and cell.strip()
            what = f"{quote(cell)}, which counts as missing" if is_word else "missing"
            expected, reason = np.nan, f"{feature.name} is {what}; {known}"
        else:
            expected, reason = self._of_value(
                read_only(rows[[i]].astype(float)), j, cell
            )
        return worded(feature.column_label, cell, feature.decode(expected), reason)

    def _of_value(self, row: Array, j: int, cell: Any) -> Reason:
        """Choose the most convincing account: rarity, a rule, peers, or a prediction."""
        model, feature = self._model, self._features[j]
        verdicts = model.judge(row)
        predictors, alone = model.predictors, verdicts.alone[j, 0]
        surprises = model.by_predictor(verdicts)[:, 0] * (predictors.columns == j)
        highest = surprises.max(initial=0)
        if feature.labels and (row[0, j] < 0 or alone >= min(highest, 2 * USUAL)):
            return self._of_rare_label(j, int(row[0, j]), cell)
        others = predictors.most_used(j, verdicts.bins[:, 0])
        conditions, peers, contrast = self._peers.find(row, j, others)
        of_formulas = surprises[predictors.first_formula :]
        if of_formulas.max(initial=0) > USUAL:
            formula = predictors.formulas[of_formulas.argmax()]
            equation = state_formula(formula, row, self._rows, self._features)
            if equation and (equation.is_rule or contrast <= 0):
                return equation.result, equation.reason + self._note
        # A key whose group finds the value ordinary is no part of the conflict.
        agreeing = [
            k for k, p in predictors.keys_of(j).items() if surprises[p] < USUAL / 2
        ]
        known = [k for k in others if np.isfinite(row[0, k])]
        known = [k for k in known if k not in agreeing] or known
        if contrast <= 0 and highest > alone and known:
            expected = verdicts.expected[surprises.argmax(), 0]
            return self._of_prediction(j, row[0], expected, known[:2])
        peers = peers[np.isfinite(self._rows[peers, j])]
        if not len(peers):
            reason = f"{feature.name} is {cell}; no row has a value there"
            return np.nan, reason + self._note
        rows = " and ".join(map(self._write, conditions))
        rows = f"rows with {rows}" if rows else "rows"
        compare = self._of_label if feature.labels else self._of_number
        expected, reason = compare(
            j, float(row[0, j]), peers, self._find_itself(row, j, peers), rows
        )
        return expected, reason + self._note

    def _find_itself(self, row: Array, j: int, peers: Array) -> Array:
        """Mark the row itself among its peers, if it is a training row."""
        is_itself = np.zeros(len(peers), bool)
        same = np.flatnonzero(self._rows[peers, j] == row[0, j])
        is_equal = np.isclose(self._rows[peers[same]], row, 0, 0, equal_nan=True).all(
            axis=1
        )
        is_itself[same[is_equal][:1]] = True
        return is_itself

    def _write(self, condition: Condition) -> str:
        feature = self._features[condition.column]
        low, high = (feature.text(bound, ALL_DIGITS) for bound in condition[1:])
        return (
            f"{feature.name} = {low}"
            if low == high
            else f"{feature.name} from {low} to {high}"
        )

    def _of_prediction(
        self, j: int, row: Array, expected: float, others: list[int]
    ) -> Reason:
        feature, value = self._features[j], row[j]
        texts = [
            quote(text) if feature.labels else text
            for text in feature.texts(value, expected)
        ]
        context = " and ".join(
            f"{self._features[k].name} ({self._features[k].texts(row[k])[0]})"
            for k in others
        )
        reason = f"{feature.name} is {texts[0]}, which does not fit the row's {context}"
        if expected == value or np.isnan(expected):
            return np.nan, reason
        return expected, f"{reason}; similar rows suggest {texts[1]}"

    def _of_rare_label(self, j: int, code: int, cell: Any) -> Reason:
        feature, counts = self._features[j], self._model.counts[j]
        labels = feature.labels or []
        label, count = (
            (labels[code], int(counts[code])) if code >= 0 else (str(cell), 0)
        )
        times = {0: "never occurs in training", 1: "occurs once", 2: "occurs twice"}
        occurs = times.get(count, f"occurs {count:,} times")
        reason = f"{feature.name} {quote(label)} {occurs}"
        if feature.part == "value":
            if j not in self._spellers:
                self._spellers[j] = Speller(labels, counts)
            if (meant := self._spellers[j].convincing(label, count)) >= 0:
                return meant, f"{reason}; did you mean {quote(labels[meant])}?"
        usual = int(counts.argmax())
        if counts[usual] < counts.sum() / 2:  # No label is the usual one.
            rising = np.sort(counts)
            typical = rising[rising.cumsum().searchsorted(rising.sum() / 2)]
            if typical > max(count, 1):
                return usual, f"{reason}; a typical one occurs {typical:,} times"
        share = f"{counts[usual]:,} of the {self._n_rows:,} rows"
        return usual, f"{reason}; {share} have {quote(labels[usual])}"

    def _of_label(
        self, j: int, code: float, peers: Array, is_itself: Array, rows: str
    ) -> Reason:
        feature = self._features[j]
        if is_itself.any() and len(peers) > 1:
            peers, rows = peers[~is_itself], f"other {rows}"
        codes, counts = np.unique(self._rows[peers, j], return_counts=True)
        usual, n_same = codes[counts.argmax()], counts[codes == code].sum()
        label, usual_label = quote(feature.text(code)), quote(feature.text(usual))
        share = "all" if len(codes) == 1 else f"{counts.max():,} of the"
        reason = f"{feature.name} is {label}; {share} {len(peers):,} {rows}"
        reason += f" have {usual_label}"
        if len(codes) > 1 and usual != code:
            same = {0: "none has", 1: "1 has"}.get(n_same, f"{n_same:,} have")
            reason += f", and {same} {label}"
        return usual, reason

    def _of_number(
        self, j: int, value: float, peers: Array, is_itself: Array, rows: str
    ) -> Reason:
        feature, values = self._features[j], self._rows[peers, j]
        is_usual = self._is_inlier[peers] & ~is_itself
        usual = np.sort(values[is_usual] if is_usual.any() else values)
        # Rows that share the value, or lie further out, must not make it look usual.
        for inner in usual[usual > value], usual[usual < value]:
            if len(inner) >= 0.75 * len(usual):
                usual = inner
        # The whole range is plainest, unless strays stretch it towards the value.
        outer = len(usual) // 100
        low, high = float(usual[outer]), float(usual[-1 - outer])
        gap = max(low - value, value - high)
        if (usual[0] - value if value < low else value - usual[-1]) > gap / 2 > 0:
            low, high = float(usual[0]), float(usual[-1])
        low, high = round_outward(low, high)
        is_outside = (values < low) | (values > high)
        if (is_outside & ~is_itself).any():
            rows = f"{len(values) - is_outside.sum():,} of the {len(values):,} {rows}"
        else:
            n_rows = len(values) - is_outside.sum()
            rows = f"other {rows}" if is_outside.any() else rows
            if 1 < n_rows < _FEW_ROWS:
                rows = f"the {n_rows} {rows}"
        return usual[len(usual) // 2], feature.outside(value, rows, low, high)

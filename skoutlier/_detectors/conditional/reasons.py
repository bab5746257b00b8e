"""Saying what is wrong with a value. Each figure is counted in the training rows."""

import math
from typing import Any

import numpy as np

from skoutlier._core.sentences import Finding, format_number, out_of_range
from skoutlier._core.types import Array, Table
from skoutlier._detectors.conditional.model import Model
from skoutlier._detectors.conditional.peers import Condition, Peers, round_outward
from skoutlier._detectors.conditional.spelling import Speller
from skoutlier._detectors.conditional.tails import USUAL
from skoutlier._numba.compiling import read_only
from skoutlier._tables.encoding import Feature, TableEncoder

#: The encoded value that was expected, and the sentence.
Reason = tuple[float, str]


class Reasons:
    """Writes findings about a model's rows, which may be a sample of ``n_rows``."""

    def __init__(
        self, model: Model, encoder: TableEncoder, is_inlier: Array, n_rows: int
    ) -> None:
        rows = model.rows
        self._model, self._encoder, self._rows = model, encoder, rows
        self._features, self._peers = encoder.features, Peers(model, is_inlier)
        self._n_rows, self._spellers = n_rows, dict[int, Speller]()
        self._note = f" (in a sample of {len(rows):,} training rows)" * (
            len(rows) < n_rows
        )

    def finding(self, X: Table, rows: Array, i: int, j: int) -> Finding:
        """Explain feature ``j`` of row ``i``. ``rows`` is the table ``X``, encoded."""
        feature, row = self._features[j], read_only(rows[i : i + 1].astype(np.float64))
        cell = self._encoder.cell(X, i, j)
        if np.isfinite(row[0, j]):
            expected, reason = self._of_value(row, j, cell)
        else:
            column = self._rows[:, j]
            known, n_missing = (
                np.sort(column[np.isfinite(column)]),
                np.isnan(column).sum(),
            )
            expected = (
                known[0 if feature.labels else len(known) // 2]
                if len(known)
                else np.nan
            )
            if np.isinf(row[0, j]):
                reason = self._encoder.unreadable(X, i, j).reason
            elif np.isnan(row).all():
                reason = "the row has no values"
            else:
                rows_with = f"{len(column) - n_missing:,} of the {len(column):,} rows"
                reason = f"{feature.name} is missing; {rows_with} have it{self._note}"
        return Finding(feature.column_label, cell, feature.decode(expected), reason)

    def _of_value(self, row: Array, j: int, cell: Any) -> Reason:
        model, verdicts = self._model, self._model.judge(row)
        surprises = model.by_predictor(verdicts)[:, 0] * (model.predictors.columns == j)
        is_label = model.is_label[j]
        if is_label and (
            row[0, j] < 0
            or verdicts.alone[j, 0] >= min(surprises.max(initial=0), 2 * USUAL)
        ):
            return self._of_rare_label(row, j, cell)
        conditions, peers, contrast = self._peers.find(
            row, j, model.predictors.most_used(j, verdicts.bins[:, 0])
        )
        of_formulas = surprises[model.predictors.first_formula :]
        if of_formulas.max(initial=0) > USUAL:
            reason, is_plain = self._of_formula(
                row, model.predictors.formulas[of_formulas.argmax()]
            )
            if reason and (is_plain or contrast <= 0):
                return reason
        if contrast <= 0 and surprises.max(initial=0) > max(
            verdicts.alone[j, 0], USUAL
        ):
            feature, expected = (
                self._features[j],
                verdicts.expected[surprises.argmax(), 0],
            )
            value, usual = feature.texts(row[0, j], expected)
            return (
                expected,
                f"{feature.name} is {value}; the rest of the row suggests {usual}",
            )
        peers = peers[np.isfinite(self._rows[peers, j])]
        if not len(peers):
            return (
                np.nan,
                f"{self._features[j].name} is {cell}; no training row has a value there{self._note}",
            )
        is_itself = self._equal(peers, row)
        rows = " and ".join(map(self._condition, conditions))
        rows = f"rows with {rows}" if rows else "rows"
        write = self._of_label if is_label else self._of_number
        expected, reason = write(j, float(row[0, j]), peers, is_itself, rows)
        return expected, reason + self._note

    def _equal(self, peers: Array, row: Array) -> Array:
        """Mark the peers that are equal to a row."""
        is_equal = np.ones(len(peers), bool)
        for j in np.flatnonzero(~np.isnan(row[0])):
            is_equal[is_equal] = self._rows[peers[is_equal], j] == row[0, j]
            if not is_equal.any():
                break
        return is_equal

    def _of_rare_label(self, row: Array, j: int, cell: Any) -> Reason:
        feature, code, counts = self._features[j], int(row[0, j]), self._model.counts[j]
        assert feature.labels is not None
        count = int(counts[code]) if code >= 0 else 0
        label = feature.labels[code] if code >= 0 else str(cell)
        times = {0: "never occurs in training", 1: "occurs once", 2: "occurs twice"}
        reason = (
            f"{feature.name} {label!r} {times.get(count, f'occurs {count:,} times')}"
        )
        if feature.part == "value":
            if j not in self._spellers:
                self._spellers[j] = Speller(feature.labels, counts)
            if (meant := self._spellers[j].suggest(label, count)[0]) >= 0:
                return meant, f"{reason}; did you mean {feature.labels[meant]!r}?"
        usual = int(counts.argmax())
        return (
            usual,
            f"{reason}; {counts[usual]:,} of the {self._n_rows:,} rows have {feature.labels[usual]!r}",
        )

    def _of_label(
        self, j: int, code: float, peers: Array, is_itself: Array, rows: str
    ) -> Reason:
        feature = self._features[j]
        if is_itself.any() and len(peers) > 1:
            peers, rows = np.delete(peers, is_itself.argmax()), f"other {rows}"
        codes, counts = np.unique(self._rows[peers, j], return_counts=True)
        usual, n_same = codes[counts.argmax()], counts[codes == code].sum()
        reason = f"{feature.name} is {feature.text(code)!r}; "
        if len(codes) == 1:
            return (
                usual,
                f"{reason}all {len(peers):,} {rows} have {feature.text(usual)!r}",
            )
        reason += f"{counts.max():,} of the {len(peers):,} {rows} have {feature.text(usual)!r}"
        if usual != code:
            reason += f", and {f'{n_same:,}' if n_same else 'none'} {'have' if n_same > 1 else 'has'} {feature.text(code)!r}"
        return usual, reason

    def _of_number(
        self, j: int, value: float, peers: Array, is_itself: Array, rows: str
    ) -> Reason:
        feature, values = self._features[j], self._rows[peers, j]
        is_usual = self._peers.is_inlier[peers] & ~is_itself
        usual = np.sort(values[is_usual] if is_usual.any() else values)
        # If the whole range takes in the value, most of the range may still leave it out.
        for outer in 0, len(usual) // 100, len(usual) // 20:
            low, high = round_outward(float(usual[outer]), float(usual[-1 - outer]))
            if not low <= value <= high:
                break
        is_outside = (values < low) | (values > high)
        if is_outside.sum() == 1 and is_itself[is_outside].all():
            rows = f"other {rows}"
        elif is_outside.any():
            rows = f"{len(values) - is_outside.sum():,} of the {len(values):,} {rows}"
        shown = feature.texts(value, low, high)[0]
        return usual[len(usual) // 2], out_of_range(
            feature.name, shown, rows, _exact(feature, low), _exact(feature, high)
        )

    def _condition(self, condition: Condition) -> str:
        feature = self._features[condition.column]
        low, high = _exact(feature, condition.low), _exact(feature, condition.high)
        return (
            f"{feature.name} = {low}"
            if low == high
            else f"{feature.name} from {low} to {high}"
        )

    def _of_formula(self, row: Array, formula: np.void) -> tuple[Reason | None, bool]:
        """Round a formula and count where it holds. A plain one has no fitted weights."""
        j, terms = formula["column"], formula["terms"][: formula["n_terms"]]
        feature, is_product = self._features[j], bool(formula["is_product"])
        weights = np.array(
            [float(f"{w:.3g}") for w in formula["weights"][: len(terms)]]
        )
        is_whole = np.abs(weights - weights.round()) < 0.005 * np.abs(weights)
        weights = np.where(is_whole, weights.round(), weights)
        table = np.vstack([row[:, [j, *terms]], self._rows[:, [j, *terms]]])
        with np.errstate(all="ignore"):
            values, parts = table[:, 0], table[:, 1:]
            results = (parts**weights).prod(axis=1) if is_product else parts @ weights
            is_known = np.isfinite(values + results)
            if not is_known[0] or any(
                self._features[k].kind == "date" for k in (j, *terms)
            ):
                return None, False
            values, results = values[is_known], results[is_known]
            constant = np.nanmedian(
                values / results if is_product else values - results
            )
            constant = float(f"{constant:.4g}")
            if not is_product and abs(constant) <= np.median(
                np.abs(values - results - constant)
            ):
                constant = 0
            results = results * constant if is_product else results + constant
            errors = np.abs(values - results)
        tolerance = float(f"{1.1 * np.quantile(errors[1:], 0.98):.2g}")
        is_exact = tolerance <= 1e-9 * np.abs(values).mean()
        n_within = np.count_nonzero(
            errors[1:] <= (1e-9 * np.abs(values).mean() if is_exact else tolerance)
        )
        if not errors[0] > tolerance:
            return None, False
        text = _write_formula(
            [self._features[k].name for k in terms], weights, constant, is_product
        )
        shown = feature.texts(values[0], results[0])
        holds = (
            "are equal"
            if is_exact
            else f"differ by at most {_exact(feature, tolerance)}"
        )
        reason = (
            f"{feature.name} is {shown[0]}, but {text} is {shown[1]}; the two {holds} in "
            f"{n_within:,} of {len(errors) - 1:,} rows{self._note}"
        )
        return (results[0], reason), bool(
            is_exact or (is_whole.all() and len(terms) > 1)
        )


def _exact(feature: Feature, value: float) -> str:
    return feature.text(value, digits=14)


def _write_formula(
    names: list[str], weights: Array, constant: float, is_product: bool
) -> str:
    """Write "2 × a + b - 1", or "2 × a × b^2 / c"."""
    text = format_number(constant) if is_product and constant != 1 else ""
    for k in np.argsort(weights < 0, kind="stable"):
        size, is_positive = format_number(math.fabs(weights[k])), weights[k] > 0
        if is_product:
            sign = " × " * bool(text) if is_positive else f"{'' if text else 1} / "
            text += sign + names[k] + f"^{size}" * (size != "1")
        else:
            sign = (
                (" + " if is_positive else " - ")
                if text
                else ""
                if is_positive
                else "-"
            )
            text += sign + f"{size} × " * (size != "1") + names[k]
    if constant and not is_product:
        text += f" {'+' if constant > 0 else '-'} {format_number(abs(constant))}"
    return text

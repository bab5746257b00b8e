"""What the detectors of raw tables share: a schema, a sample, and the rules it shows."""

from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
from sklearn.utils import Tags, check_random_state

from skoutlier._checks.rulebook import Judgement, Rulebook
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_count
from skoutlier._findings.inliers import InlierSample
from skoutlier._numba.threads import map_chunks
from skoutlier._tables.table import Schema, Table, read_table
from skoutlier.base import ThresholdDetector

#: The sample has at most this many rows. Of a wide table it has this many values, but
#: at least this many rows.
MOST_ROWS, _MOST_VALUES, _FEWEST_ROWS = 100_000, 2_000_000, 2000
#: Rows are judged in blocks of this many values, or of this many rows if that is more.
_BLOCK_VALUES, _BLOCK_ROWS = 500_000, 2000


def sample_size(n_columns: int, most_rows: int = MOST_ROWS) -> int:
    """Return the number of rows that rules are learnt from, if a table has as many."""
    return min(most_rows, max(_FEWEST_ROWS, _MOST_VALUES // n_columns))


class RawTableDetector(ThresholdDetector):
    """Reads its rows as a Table. A subclass calls ``_learn_rules`` when it is fitted."""

    max_samples: int
    random_state: Any
    _schema: Schema
    #: A uniform sample of the training rows, as the user gave them and in their order.
    _sample: Table
    _rulebook: Rulebook
    #: The number of rows that the sample stands for.
    _n_training_rows: int
    #: Whether batches can be compared with the sample. That of an old file is not uniform.
    _keeps_reference: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self.max_samples, "max_samples", minimum=2)

    def _check_rows(self, X: TableLike, *, reset: bool) -> Table:
        return read_table(self, X, reset=reset)

    def _sample_inliers(self, X: Table) -> InlierSample | None:
        return None

    def _learn_rules(self, table: Table, most_rows: int = MOST_ROWS) -> Judgement:
        """Draw ``_sample``, learn the rules from it, and return what they say of it."""
        size = sample_size(len(table.columns), most_rows)
        rows = np.arange(len(table))
        if size < len(table):
            rng = np.random.default_rng(
                check_random_state(self.random_state).randint(2**31)
            )
            rows = np.sort(rng.choice(len(table), size, replace=False))
        self._sample = table.take(rows).detached()
        self._rulebook, judgement = Rulebook.learn(self._sample)
        self._keeps_reference = True
        self._stands_for(len(table))
        return judgement

    def _stands_for(self, n_rows: int) -> None:
        """Note how many rows the sample was drawn from, for reasons and batch checks."""
        self._n_training_rows, size = n_rows, len(self._sample)
        self._rulebook = self._rulebook._replace(n_sampled=size * (size < n_rows))

    def _judge(self, table: Table) -> tuple[Judgement, Array]:
        """Return what the rules say of each value, and the rows' outlier scores."""
        judgement = self._rulebook.judge(table)
        return judgement, judgement.highest()

    def _in_blocks(self, work: Callable[[Table], Array], table: Table) -> Array:
        """Stack the results of blocks of rows, to bound memory and to use threads."""
        size = max(_BLOCK_VALUES // len(table.columns), _BLOCK_ROWS)
        if len(table) <= size:
            return work(table)

        def alone(start: int, stop: int) -> Array:
            with joblib.parallel_config(backend="sequential"):
                return work(table.between(start, stop))

        return np.concatenate(map_chunks(alone, len(table), size, self.n_jobs))

    def _score_rows(self, X: Table) -> Array:
        return self._in_blocks(lambda block: self._judge(block)[1], X)

    def _definition(self) -> dict[str, Any]:
        """Return the model.

        ``schema`` says how columns are read. ``sample`` is a DataFrame of training rows,
        which stand for ``n_rows`` and, if ``is_reference``, were drawn uniformly.
        ``rules`` has the name of each rule's ``check`` and its fitted state.
        """
        return {
            "schema": self._schema.definition(),
            "sample": self._sample.frame,
            "n_rows": self._n_training_rows,
            "is_reference": self._keeps_reference,
            "rules": self._rulebook.definition(),
        }

    def _restore(self, definition: dict[str, Any]) -> None:
        self._schema = Schema.from_definition(definition["schema"])
        self._sample = Table(definition["sample"], self._schema)
        self.column_kinds_ = [column.kind for column in self._sample.columns]
        self._rulebook = Rulebook.from_definition(definition["rules"])
        self._keeps_reference = definition["is_reference"]
        self._stands_for(definition["n_rows"])


def raw_table_detector(detector: Any) -> Any:
    """Return the detector that has the checks of values, in whatever wraps it, or None."""
    while detector is not None and not isinstance(detector, RawTableDetector):
        detector = getattr(detector, "estimator_", None)
    return detector

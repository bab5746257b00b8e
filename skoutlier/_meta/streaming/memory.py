"""What a stream remembers, and when that calls for a new fit.

Rows are reviewed in blocks of a fixed size, so nothing depends on the user's batches.
"""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array, Table
from skoutlier._meta.streaming.batches import cut, join
from skoutlier._tables.frames import select_rows

#: The first fit needs this many rows, and no block is smaller.
FEWEST_ROWS = 50
_BLOCKS_PER_WINDOW = 20
#: A burst that outlasts this share of the window, and these rows, is a lasting change.
_PATIENCE, _LEAST_PATIENCE = 0.2, 250
#: While nothing drifts, the wait for a refit triples, up to this many windows.
_LONGEST_WAIT = 8
#: The median score may move this far, in units of the threshold, before a refit.
_MOST_DRIFT = 0.2
#: Chance is taken to reach this many standard errors.
_CHANCE = 4.0


class Block(NamedTuple):
    """Consecutive rows, and a mask of those in a burst, which are not learnt."""

    rows: Table
    held_back: Array


class Memory(NamedTuple):
    """The window of a stream, up to its last complete block."""

    window: int
    blocks: tuple[Block, ...] = ()
    #: The rows since the stream began or last changed, and their count at the next fit.
    n_rows: int = 0
    next_fit: int = 0
    #: How many of the latest blocks had too many alarms.
    n_burst_blocks: int = 0
    #: How far the median score has drifted up since the fit. Scores are lowered by it.
    drift: float = 0.0

    @property
    def block_size(self) -> int:
        """The rows in the next block. Early blocks are small, so that fits start early."""
        size = min(self.window // _BLOCKS_PER_WINDOW, self.n_rows // 2)
        return max(size, FEWEST_ROWS)

    @property
    def needs_fit(self) -> bool:
        """Whether the detector is to be fitted again."""
        return self.n_rows >= self.next_fit

    def starting_with(self, rows: Table) -> "Memory":
        """Return the memory of nothing but these rows."""
        n_rows = rows.shape[0]
        block = Block(rows, np.zeros(n_rows, bool))
        return Memory(self.window, (block,), n_rows)

    def training_rows(self) -> Table:
        """Return the rows of the window that are to be learnt."""
        rows = cut(join([block.rows for block in self.blocks]), -self.window, None)
        held_back = np.concatenate([block.held_back for block in self.blocks])
        return select_rows(rows, np.flatnonzero(~held_back[-self.window :]))

    def after_fit(self) -> "Memory":
        """Return the memory with the next fit planned."""
        wait = min(2 * self.n_rows, _LONGEST_WAIT * self.window)
        return self._replace(next_fit=self.n_rows + wait, drift=0.0)

    def after_block(self, rows: Table, scores: Array, usual: "Usual") -> "Memory":
        """Take in a block, given its scores before any correction for drift."""
        n_rows, flagged = len(scores), scores - self.drift > 1
        n_flagged, n_expected = np.count_nonzero(flagged), n_rows * usual.alarm_rate
        is_burst = n_flagged > n_expected + _CHANCE * np.sqrt(n_expected + 1)
        # Stray alarms are learnt, or each fit would see shorter tails than the last.
        blocks = (*self.blocks, Block(rows, flagged & is_burst))
        sizes = np.cumsum([len(block.held_back) for block in reversed(blocks)])
        n_burst_blocks = (self.n_burst_blocks + 1) * is_burst
        patience = max(_PATIENCE * self.window, _LEAST_PATIENCE)
        if is_burst and sizes[n_burst_blocks - 1] > min(patience, usual.n_rows - 1):
            # The change began inside the first of these blocks, among rows from before.
            lasting = blocks[-max(1, n_burst_blocks - 1) :]
            return self.starting_with(join([block.rows for block in lasting]))

        drift, next_fit = self.drift, self.next_fit
        if 2 * n_flagged < n_rows:
            passed = np.sort(scores[~flagged])
            moved = passed[len(passed) // 2] - usual.median
            noise = 1.25 * usual.spread * np.sqrt(1 / len(passed) + 1 / usual.n_rows)
            drift = moved if moved > _CHANCE / 2 * noise else 0.0
            if abs(moved) > max(_MOST_DRIFT, _CHANCE * noise):
                next_fit = 0
        blocks = blocks[-(sizes.searchsorted(self.window) + 1) :]
        return Memory(
            self.window, blocks, self.n_rows + n_rows, next_fit, n_burst_blocks, drift
        )


class Usual(NamedTuple):
    """What a model's training scores were like."""

    n_rows: int
    alarm_rate: float
    #: Of the rows that passed.
    median: float
    spread: float

    @classmethod
    def of(cls, scores: Array) -> "Usual":
        """Describe scores whose threshold is 1."""
        passed = scores[scores <= max(1, scores.min())]
        alarm_rate = 1 - len(passed) / (len(scores) + 1)
        return cls(len(scores), alarm_rate, np.median(passed), passed.std())

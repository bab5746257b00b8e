"""What a stream remembers, and when that calls for a new fit.

Rows are reviewed in blocks of a fixed size, so nothing depends on the user's batches.
"""

from typing import NamedTuple

import numpy as np

from skoutlier._core.frames import select_rows
from skoutlier._core.types import Array, TableLike
from skoutlier._meta.streaming.batches import cut, join

#: The first fit needs this many rows, and no block is smaller.
FEWEST_ROWS = 50
_BLOCKS_PER_WINDOW, _BLOCKS_PER_STRIDE = 40, 4
#: A burst is a lasting change once its alarms exceed this share of the window and this
#: number, or once it has gone on for three times as many rows.
_PATIENCE, _LEAST_PATIENCE = 0.05, 200
#: A full window is fitted again after this many windows: with drift, and without.
_SHORTEST_WAIT, _LONGEST_WAIT = 0.1, 8
#: The median score may move this far, in units of the threshold, before a refit.
_MOST_DRIFT = 0.2
#: Chance is taken to reach this many standard errors.
_CHANCE = 4.0


class Block(NamedTuple):
    """Consecutive rows, and a mask of those in a burst, which are not learnt."""

    rows: TableLike
    held_back: Array


class Memory(NamedTuple):
    """The window of a stream, up to its last complete block."""

    window: int
    blocks: tuple[Block, ...] = ()
    #: The rows since the stream began or last changed, and their counts at two fits.
    n_rows: int = 0
    last_fit: int = 0
    next_fit: int = 0
    #: The blocks since the last fit.
    n_blocks: int = 0
    #: How many of the latest blocks had too many alarms.
    n_burst_blocks: int = 0
    #: How far the last block's median score was above the fit's. Scores are lowered by it.
    drift: float = 0.0
    #: The next fit also learns this many rows from before a change, in case it ends.
    n_bridging: int = 0

    @property
    def block_size(self) -> int:
        """The rows in the next block. Early blocks are small, so that fits start early."""
        size = min(self.window // _BLOCKS_PER_WINDOW, self.n_rows // 2)
        return max(size, FEWEST_ROWS)

    @property
    def needs_fit(self) -> bool:
        """Whether the detector is to be fitted again."""
        return self.n_rows >= self.next_fit

    @property
    def stride(self) -> int:
        """The rows after which a trend is brought up to date."""
        return self.block_size * _BLOCKS_PER_STRIDE

    @property
    def n_blocks_to_stride(self) -> int:
        """How many more blocks the stride has, after the next one."""
        return _BLOCKS_PER_STRIDE - 1 - self.n_blocks % _BLOCKS_PER_STRIDE

    @property
    def ends_stride(self) -> bool:
        """Whether the last block completed a stride."""
        return not self.n_blocks % _BLOCKS_PER_STRIDE

    def starting_with(self, rows: TableLike) -> "Memory":
        """Return the memory of nothing but these rows."""
        n_rows = rows.shape[0]
        block = Block(rows, np.zeros(n_rows, bool))
        return Memory(self.window, (block,), n_rows)

    def training_rows(self) -> TableLike:
        """Return the rows of the window that are to be learnt."""
        return self.latest_rows(min(self.n_rows + self.n_bridging, self.window))

    def latest_rows(self, n_rows: int) -> TableLike:
        """Return those of the latest rows that are not held back."""
        blocks = _covering(self.blocks, n_rows)
        rows = cut(join([block.rows for block in blocks]), -n_rows, None)
        held_back = np.concatenate([block.held_back for block in blocks])
        return select_rows(rows, np.flatnonzero(~held_back[-n_rows:]))

    def after_fit(self) -> "Memory":
        """Return the memory with the next fit planned."""
        wait = min(2 * self.n_rows, _LONGEST_WAIT * self.window)
        return self._replace(
            last_fit=self.n_rows,
            next_fit=self.n_rows + wait,
            n_blocks=0,
            drift=0.0,
            n_bridging=0,
        )

    def after_block(self, rows: TableLike, scores: Array, usual: "Usual") -> "Memory":
        """Take in a block, given its scores before any correction for drift."""
        n_rows, flagged = len(scores), scores - self.drift > 1
        n_flagged, n_expected = np.count_nonzero(flagged), n_rows * usual.alarm_rate
        is_burst = n_flagged > n_expected + _CHANCE * np.sqrt(n_expected + 1)
        # Stray alarms are learnt, or each fit would see shorter tails than the last.
        blocks = (*self.blocks, Block(rows, flagged & is_burst))
        memory = self._replace(
            blocks=_covering(blocks, self.window),
            n_rows=self.n_rows + n_rows,
            n_blocks=self.n_blocks + 1,
            n_burst_blocks=(self.n_burst_blocks + 1) * bool(is_burst),
        )
        if 2 * n_flagged < n_rows:
            memory = memory._follow_drift(scores[~flagged], usual)
        return memory._accept_if_lasting(usual) if is_burst else memory

    def _follow_drift(self, passed: Array, usual: "Usual") -> "Memory":
        moved = float(np.sort(passed)[len(passed) // 2] - usual.median)
        # The standard error of a difference of two medians.
        noise = 1.25 * usual.spread * np.sqrt(1 / len(passed) + 1 / usual.n_rows)
        memory = self._replace(drift=moved if moved > _CHANCE / 2 * noise else 0.0)
        if max(moved, 0 if usual.is_blurred else -moved) <= max(
            _MOST_DRIFT, _CHANCE * noise
        ):
            return memory
        wait = min(self.last_fit, int(_SHORTEST_WAIT * self.window))
        next_fit = min(self.next_fit, self.last_fit + wait)
        return memory._replace(next_fit=next_fit)

    def _accept_if_lasting(self, usual: "Usual") -> "Memory":
        burst = self.blocks[-self.n_burst_blocks :]
        held_back = np.concatenate([block.held_back for block in burst])
        # A model of few rows earns little patience.
        patience = min(max(_PATIENCE * self.window, _LEAST_PATIENCE), usual.n_rows)
        longest = min(3 * patience, self.window)
        if held_back.sum() <= patience and len(held_back) < longest:
            return self
        learnt = [Block(rows, np.zeros_like(mask)) for rows, mask in burst]
        # The change began inside the first of these blocks.
        n_rows = max(len(held_back) - len(burst[0].held_back), FEWEST_ROWS)
        blocks = (*self.blocks[: -len(burst)], *learnt)
        return Memory(self.window, blocks, n_rows, n_bridging=n_rows)


def _covering(blocks: tuple[Block, ...], n_rows: int) -> tuple[Block, ...]:
    """Return the blocks that hold the latest ``n_rows``."""
    sizes = np.cumsum([len(block.held_back) for block in reversed(blocks)])
    return blocks[-(sizes.searchsorted(n_rows) + 1) :]


class Usual(NamedTuple):
    """What a model's training scores were like."""

    n_rows: int
    alarm_rate: float
    #: Of the rows that passed.
    median: float
    spread: float
    #: If its training rows were blurred, new ones score lower without having drifted.
    is_blurred: bool

    @classmethod
    def of(cls, scores: Array, is_blurred: bool) -> "Usual":
        """Describe scores whose threshold is 1."""
        passed = scores[scores <= max(1, scores.min())]
        alarm_rate = 1 - len(passed) / (len(scores) + 1)
        return cls(len(scores), alarm_rate, np.median(passed), passed.std(), is_blurred)

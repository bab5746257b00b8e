"""Neighbours of neighbours, which hold most of the rows that a quick search missed."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.lists import Neighbors
from skoutlier._numba.compiling import kernel

#: A row links to this many of its neighbours, and as many of its reverse neighbours.
N_LINKS = 16


@kernel
def link_rows(lists: Neighbors) -> Array:
    """Return a table of each row's links. An unused place holds the row itself."""
    starts, ids, _ = lists
    links = np.empty((len(starts) - 1, 2 * N_LINKS), np.uint32)
    n_reverse = np.zeros(len(links), np.int32)
    for row in range(len(links)):
        for place in range(2 * N_LINKS):
            is_used = place < min(N_LINKS, starts[row + 1] - starts[row])
            links[row, place] = ids[starts[row] + place] if is_used else row
    for place in range(N_LINKS):  # The rows to which it is nearest come first.
        for row in range(len(links)):
            other = links[row, place]
            if n_reverse[other] < N_LINKS:
                links[other, N_LINKS + n_reverse[other]] = row
                n_reverse[other] += 1
    return links


@kernel
def with_linked_rows(lists: Neighbors, own: Array, links: Array) -> Neighbors:
    """Extend the lists of the rows ``own`` by those within two links, each row once."""
    starts, n_links = np.zeros(len(own) + 1, np.int64), links.shape[1]
    ids = np.empty(len(lists.ids) + len(own) * n_links * (n_links + 1) + 1, np.int32)
    last_seen_by = np.full(len(links), -1, np.int32)
    end = np.uint64(0)
    for i, row in enumerate(own):
        last_seen_by[row] = i
        for at in range(lists.starts[i], lists.starts[i + 1]):
            other = ids[end] = lists.ids[at]
            end += np.uint64(last_seen_by[other] != i)
            last_seen_by[other] = i
        for first in range(-1, n_links):
            via = links[row, first] if first >= 0 else row
            for second in range(n_links if via != row or first < 0 else 0):
                linked = ids[end] = links[via, second]
                end += np.uint64(last_seen_by[linked] != i)
                last_seen_by[linked] = i
        starts[i + 1] = end
    return Neighbors(starts, ids[:end], np.empty(0))

"""DB(p, D) outliers, found in passes over rows that need not be in memory.

``passes`` orders the passes, each of which is an accumulator: ``sampling`` picks the
radius, ``pruning`` clears most rows, and ``nearest`` scores the remaining suspects.
``scorer`` serves a fitted detector. A *cell* is always a box of the grid.
"""

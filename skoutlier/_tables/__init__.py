"""How AutoDetector reads a raw table.

``_encoding`` turns a table into numbers. ``_sources`` takes the columns out of it, and
``_numbers`` lets the plain ones pass. For each of the others, ``_cells`` reads the
values, and ``_choice`` picks one of the ``_kinds``.
"""

from skoutlier._tables._encoding import Encoding, encode_table

__all__ = ["Encoding", "encode_table"]

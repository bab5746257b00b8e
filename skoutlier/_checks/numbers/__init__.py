"""The checks of numbers and dates, and what they measure with.

``scales``, ``equations`` and ``relations`` hold no rule. Tuned constants were chosen with
``benchmarks/planted_errors.py``, on the tables that are not put aside.
"""

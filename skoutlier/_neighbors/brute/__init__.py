"""Exact searches that compare each query with every row."""

"""Scoring each row against the earlier rows of its own series."""

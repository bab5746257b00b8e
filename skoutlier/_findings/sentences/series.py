"""Sentences about time series."""

from skoutlier._findings.finding import Sentences

SENTENCES: Sentences = {}

"""Sentences about a whole batch, and rows that repeat."""

from skoutlier._findings.finding import Sentences

SENTENCES: Sentences = {}

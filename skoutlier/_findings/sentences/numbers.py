"""Sentences about numbers and dates."""

from skoutlier._findings.finding import Sentences

SENTENCES: Sentences = {}

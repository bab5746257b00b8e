"""Sentences about text: spellings, formats and dependencies."""

from skoutlier._findings.finding import Sentences

SENTENCES: Sentences = {}

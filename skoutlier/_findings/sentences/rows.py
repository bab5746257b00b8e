"""Sentences about unusual whole rows."""

from skoutlier._findings.finding import Sentences

SENTENCES: Sentences = {}

"""Sentences about rows that resemble known outliers."""

from skoutlier._findings.finding import Sentences

SENTENCES: Sentences = {}

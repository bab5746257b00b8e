"""Detectors that learn from a sample, and score every row in linear time.

``base`` holds what they share. Each reads rows that ``scaling`` has standardised, and
learns from a ``sample``, which also knows its inlier support.
"""

from skoutlier._detectors.sampled.mahalanobis import MahalanobisDetector
from skoutlier._detectors.sampled.residual import ResidualDetector
from skoutlier._detectors.sampled.sampled_knn import SampledKNNDetector
from skoutlier._detectors.sampled.tail import TailDetector

__all__ = [
    "MahalanobisDetector",
    "ResidualDetector",
    "SampledKNNDetector",
    "TailDetector",
]

"""The members of AutoDetector: detectors that learn from a sample, in linear time.

``_base`` holds what they share. Each reads rows that ``_scaling`` has standardised,
and learns from a ``_sample``, which also knows which of its rows are typical.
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

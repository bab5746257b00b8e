"""The members of AutoDetector: detectors that learn from a sample, in linear time.

``_base`` holds what they share. Each reads rows that ``_scaling`` has standardised,
and learns from a ``_sample``, which also knows which of its rows are typical.
"""

from skoutlier._members._mahalanobis import MahalanobisDetector
from skoutlier._members._residual import ResidualDetector
from skoutlier._members._sampled_knn import SampledKNNDetector
from skoutlier._members._tail import TailDetector

__all__ = [
    "MahalanobisDetector",
    "ResidualDetector",
    "SampledKNNDetector",
    "TailDetector",
]

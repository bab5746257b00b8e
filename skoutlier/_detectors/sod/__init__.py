"""Subspace outlier detection."""

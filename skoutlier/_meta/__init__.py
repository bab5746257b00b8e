"""Estimators that wrap a detector, through its public methods."""

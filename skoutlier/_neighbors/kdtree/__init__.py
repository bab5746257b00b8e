"""Exact search in a k-d tree."""

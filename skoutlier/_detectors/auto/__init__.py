"""The ensemble for a raw table."""

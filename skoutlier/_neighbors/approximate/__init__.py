"""Searches that find candidates quickly, and then measure them exactly."""

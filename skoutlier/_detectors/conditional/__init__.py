"""Judging each value of a table by what the rest of its row predicts."""

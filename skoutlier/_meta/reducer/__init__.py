"""Withdrawing false alarms, by comparing each with rows known to be normal."""

"""Auditing a table: one scan, its causes and findings, the repairs and the report."""

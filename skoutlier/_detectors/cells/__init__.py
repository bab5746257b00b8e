"""DB(p, D) outliers by passes over a source of rows, wherever the rows are.

``_passes`` runs the passes, and each of them is a tally as ``_source`` defines it:
``_survey`` samples, ``_sieve`` clears most rows, and ``_nearest`` scores the rest.
``_scorer`` serves rows in memory afterwards, or in their place where rows are few.
"""

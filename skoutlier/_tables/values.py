from skoutlier._tables.old.values import Values  # noqa

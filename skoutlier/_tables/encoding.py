from skoutlier._tables.old.encoding import Feature, TableEncoder  # noqa

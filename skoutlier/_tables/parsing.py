from skoutlier._tables.old.parsing import plain_value  # noqa

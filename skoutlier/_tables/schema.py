"""What was learnt about a table's columns."""

from skoutlier._tables.encoding import TableEncoder

Schema = TableEncoder

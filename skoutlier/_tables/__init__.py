"""Reading users' tables: the frame adapter, the kinds of columns, and sources."""

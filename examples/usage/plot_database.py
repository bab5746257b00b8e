"""
Which rows of my database stand alone?
======================================

A table holds pump readings, and a few of them are faulty. Which ones?
:func:`~skoutlier.external.find_db_outliers` answers without loading the table: it
reads the rows in chunks, and keeps only the suspects.
"""

# %%
# A database to search
# --------------------
# Pressure falls as the flow rises. Five readings are off that curve, though each of
# their values is usual by itself. The file is SQLite; any SQLAlchemy URL would do.
import tempfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import sqlalchemy as sa

from skoutlier.external import find_db_outliers

rng = np.random.default_rng(0)
flow = rng.uniform(0, 10, 300_000)
pressure = 9 - 0.07 * flow**2 + rng.normal(0, 0.15, len(flow))
faulty = [1_207, 58_311, 140_002, 222_950, 287_645]
flow[faulty], pressure[faulty] = [1, 3, 6, 8.5, 9.5], [3, 6.5, 8.8, 6, 8]

folder = tempfile.TemporaryDirectory()
engine = sa.create_engine(f"sqlite:///{folder.name}/plant.db")
readings = pd.DataFrame({"flow (l/s)": flow, "pressure (bar)": pressure})
readings.to_sql("readings", engine, index_label="reading id")

# %%
# The search
# ----------
# A reading is an outlier if at most 10 readings, itself included, lie within 0.5 of
# it. Distances mix the columns, so these need similar ranges: if yours differ, search
# a view that scales them.
outliers = find_db_outliers(
    engine, table="readings", key="reading id", radius=0.5, max_count=10
)
print(outliers.round(2))
print(outliers.attrs)

# %%
sample = pd.read_sql('SELECT * FROM readings WHERE "reading id" % 50 = 0', engine)
figure, ax = plt.subplots(layout="constrained")
x, y = "flow (l/s)", "pressure (bar)"
ax.scatter(sample[x], sample[y], s=2, color="grey", label="every 50th reading")
ax.scatter(
    outliers[x], outliers[y], marker="x", s=60, color="#D55E00", label="outliers"
)
for key, row in outliers.iterrows():
    ax.annotate(key, row[[x, y]], (0, 8), textcoords="offset points", ha="center")
ax.set(xlabel=x, ylabel=y, title="Outliers, with their keys", ylim=(1, 10))
figure.legend(loc="outside lower center", ncols=2, frameon=False)
plt.show()

engine.dispose()
folder.cleanup()

# %%
# What it shows
# -------------
# Two passes over the table find the five faulty readings and no others. They come back
# under their keys, worst first. The score is the distance to the tenth nearest other
# reading, in the columns' own units. See :doc:`/beyond_memory` for the other sources.

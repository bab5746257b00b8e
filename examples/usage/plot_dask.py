"""
Can a cluster share the search?
===============================

Given a Dask DataFrame or array, :func:`~skoutlier.external.find_db_outliers` runs its
passes on the workers. Is the answer the same as on one machine, and how much of the
data has to travel?
"""

# %%
# Eight million rows, in partitions
# ---------------------------------
# The rows are made on the workers, and never exist in one place. In real use they
# would come from ``dask.dataframe.read_parquet``, and the client would get the address
# of your scheduler. Worker processes import this script, hence the test for "__main__".
import dask.array as da
import matplotlib.pyplot as plt
from distributed import Client, LocalCluster

from skoutlier import CellDBOutlier
from skoutlier.external import find_db_outliers

rows = da.random.default_rng(0).normal(size=(8_000_000, 3), chunks=(1_000_000, 3))

if __name__ == "__main__":
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        outliers = find_db_outliers(rows, radius=0.5)
        sent = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    print(outliers.head().round(2))

# %%
# The same answer, and little traffic
# -----------------------------------
# These rows are few enough to check in memory.
if __name__ == "__main__":
    in_memory = CellDBOutlier(radius=0.5).fit(rows.compute()).outlier_indices_
    same = list(outliers.index) == list(in_memory)
    print(
        f"{len(outliers)} outliers; the same, in the same order, as in memory: {same}"
    )

    megabytes = {
        "Sent by the workers": sum(sent.values()) / 1e6,
        "The rows": rows.nbytes / 1e6,
    }
    figure, ax = plt.subplots(figsize=(6.5, 2.2), layout="constrained")
    ax.bar_label(ax.barh(*zip(*megabytes.items(), strict=True)), fmt="%.1f", padding=3)
    ax.set(xlabel="Megabytes", title="What travels in two passes", xmargin=0.12)
    plt.show()

# %%
# What it shows
# -------------
# The cluster finds the same outliers as one process does. Each worker clears most of
# its rows by their neighbours in the same partition, so only red cells' counts, a few
# suspects and their distances travel: a few percent of the data or less.
# :doc:`/beyond_memory` says how that grows with the cluster.

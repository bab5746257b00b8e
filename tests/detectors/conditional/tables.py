"""Made-up raw tables without errors, and a fitted detector."""

import numpy as np
import pandas as pd

from skoutlier import ConditionalDetector

CARRIERS = ["UA", "DL", "WN", "AA", "B6"]
ORIGINS = ["EWR", "LGA", "JFK"]
DISTANCES = {"BOS": 187, "ATL": 746, "ORD": 719, "MIA": 1085, "DEN": 1605, "LAX": 2454}


def fit(X, **params):
    return ConditionalDetector(random_state=0, **params).fit(X)


def flights(n_rows=3000, seed=0):
    """WN never leaves from JFK, and a flight's distance follows from its route."""
    rng = np.random.default_rng(seed)
    carrier, origin = rng.choice(CARRIERS, n_rows), rng.integers(3, size=n_rows)
    origin[carrier == "WN"] = rng.integers(2, size=np.sum(carrier == "WN"))
    dest = rng.choice(list(DISTANCES), n_rows)
    distance = pd.Series(dest).map(DISTANCES).to_numpy(float) + 10 * origin
    return pd.DataFrame(
        {
            "carrier": carrier,
            "origin": np.array(ORIGINS)[origin],
            "dest": dest,
            "distance": distance,
            "air_time": ((20 + distance / 8) * rng.normal(1, 0.04, n_rows)).round(),
            "delay": (rng.lognormal(2.5, 1, n_rows) - 15).round(),
        }
    )


def invoices(n_rows=2000, seed=0):
    """The net is a product, and the total a sum."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "price": rng.lognormal(3, 0.7, n_rows).round(2),
            "quantity": rng.integers(1, 20, n_rows).astype(float),
            "freight": rng.uniform(5, 80, n_rows).round(2),
        }
    )
    table["net"] = table.price * table.quantity
    return table.assign(total=table.net + table.freight)


def shops(n_shops, n_days, seed=0):
    """Each shop sells its own amount a day, give or take 5%."""
    rng = np.random.default_rng(seed)
    shop = np.repeat(np.arange(n_shops), n_days)
    level = np.geomspace(100, 2000, n_shops)[shop]
    sales = level * rng.normal(1, 0.05, len(shop))
    names = rng.permutation(n_shops)[shop]
    return pd.DataFrame({"shop": [f"shop{name}" for name in names], "sales": sales})


def first(table, condition, n_rows=1):
    return table.query(condition).index[:n_rows]

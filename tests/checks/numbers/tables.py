"""Made-up tables of numbers without errors."""

import numpy as np
import pandas as pd

DISTANCES = {"BOS": 187, "ATL": 746, "ORD": 719, "MIA": 1085, "DEN": 1605, "LAX": 2454}


def flights(n_rows=2000, seed=0):
    """A flight's time follows from its distance, and that from its route."""
    rng = np.random.default_rng(seed)
    dest, origin = rng.choice(list(DISTANCES), n_rows), rng.integers(3, size=n_rows)
    distance = pd.Series(dest).map(DISTANCES).to_numpy(float) + 10 * origin
    return pd.DataFrame(
        {
            "origin": np.array(["EWR", "LGA", "JFK"])[origin],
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
    table["net"] = (table.price * table.quantity).round(2)
    return table.assign(total=(table.net + table.freight).round(2))


def shops(n_shops=50, n_days=40, seed=0):
    """Each shop sells its own amount a day, give or take 5%."""
    rng = np.random.default_rng(seed)
    shop = np.repeat(np.arange(n_shops), n_days)
    sales = np.geomspace(100, 2000, n_shops)[shop] * rng.normal(1, 0.05, len(shop))
    names = rng.permutation(n_shops)[shop]
    return pd.DataFrame({"shop": [f"shop{name}" for name in names], "sales": sales})


def people(n_rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 85, n_rows).astype(float),
            "income": rng.lognormal(10.4, 0.6, n_rows).round(),
            "height": rng.normal(170, 9, n_rows).round(),
            "region": rng.choice(["north", "east", "south", "west"], n_rows),
            "year": 2021.0,
        }
    )


def shipments(n_rows=2000, seed=0):
    """Orders are placed on weekdays, and each has a range of temperatures."""
    rng = np.random.default_rng(seed)
    ordered = pd.Series(rng.choice(pd.bdate_range("2024-01-01", periods=250), n_rows))
    coldest = rng.normal(8, 6, n_rows).round(1)
    return pd.DataFrame(
        {
            "ordered": ordered,
            "shipped": ordered + pd.to_timedelta(rng.integers(1, 9, n_rows), "D"),
            "min_temp": coldest,
            "max_temp": (coldest + rng.exponential(3, n_rows)).round(1),
        }
    )


def places(found):
    """Return the row and the column of each suspect value."""
    return set(zip(found.index, found.column, strict=True))

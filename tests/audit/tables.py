"""Customers, clean or with known errors."""

import numpy as np
import pandas as pd

COUNTRIES = {"Berlin": "Germany", "Hamburg": "Germany", "Madrid": "Spain"}
COUNTRIES |= {"Lisbon": "Portugal", "Vienna": "Austria", "Seville": "Spain"}
#: The rows of ``dirty`` with each error.
LOWER_CASE, PLACEHOLDERS = np.arange(5, 1000, 25), np.arange(0, 1000, 10)
UNREADABLE = np.array([5, 333])


def clean(n_rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    city = pd.Series(rng.choice(list(COUNTRIES), n_rows))
    days = np.datetime64("2024-01-01") + rng.integers(300, size=n_rows)
    return pd.DataFrame(
        {
            "customer": [f"C{seed}-{i:05}" for i in range(n_rows)],
            "joined": days.astype(str),
            "city": city,
            "country": city.map(COUNTRIES),
            "age": rng.integers(18, 80, n_rows),
            "spent": rng.uniform(100, 900, n_rows).round(2),
        }
    )


def dirty():
    table = clean()
    table.loc[LOWER_CASE, "city"] = table["city"].str.lower()
    table.loc[PLACEHOLDERS, "age"] = 999
    table.loc[UNREADABLE, "joined"] = "2024-02-30"
    return table


def wrong(audit):
    """Return the number of rows of each cause that is wrong."""
    causes = audit.causes[audit.causes["level"] == "wrong"]
    return dict(zip(causes["cause"], causes["n_rows"], strict=True))

"""Write orders.csv: a shop's made-up orders, with six wrong values among them."""

from pathlib import Path

import numpy as np
import pandas as pd

PRODUCTS = {  # Department, list price and weight in kilograms.
    "Desk lamp": ("Lighting", 34, 1.2),
    "Floor lamp": ("Lighting", 89, 4.6),
    "Office chair": ("Furniture", 189, 13.5),
    "Standing desk": ("Furniture", 429, 31.0),
    "Bookshelf": ("Furniture", 119, 22.0),
    "Notebook": ("Stationery", 6, 0.3),
    "Fountain pen": ("Stationery", 24, 0.1),
    "Monitor": ("Electronics", 249, 5.4),
    "Keyboard": ("Electronics", 59, 0.8),
}
CITIES = {
    "Berlin": "Germany",
    "Hamburg": "Germany",
    "Paris": "France",
    "Lyon": "France",
    "Madrid": "Spain",
    "Vienna": "Austria",
}


def make_orders(n_rows: int = 2000, seed: int = 0) -> pd.DataFrame:
    """Return orders with no wrong value."""
    rng = np.random.default_rng(seed)
    product = rng.choice(list(PRODUCTS), n_rows)
    department, price, weight = map(
        np.array, zip(*map(PRODUCTS.get, product), strict=True)
    )
    city = rng.choice(list(CITIES), n_rows)
    quantity = rng.choice([1, 2, 3, 4, 5], n_rows, p=[0.4, 0.25, 0.15, 0.1, 0.1])
    unit_price = (price * rng.uniform(0.85, 1.05, n_rows)).round(2)
    days = np.sort(rng.integers(365, size=n_rows))
    ordered = np.datetime64("2025-01-01") + days
    orders = pd.DataFrame(
        {
            "order": 10_001 + np.arange(n_rows),
            "ordered": ordered.astype(str),
            "shipped": (ordered + rng.integers(1, 6, n_rows)).astype(str),
            "city": city,
            "country": [CITIES[name] for name in city],
            "product": product,
            "department": department,
            "quantity": quantity,
            "unit_price": unit_price,
            "total": (quantity * unit_price).round(2),
            "weight_kg": (quantity * weight * rng.uniform(1, 1.1, n_rows)).round(2),
        }
    )
    orders.loc[rng.random(n_rows) < 0.03, "weight_kg"] = np.nan
    return orders


def add_errors(orders: pd.DataFrame) -> pd.DataFrame:
    """Plant errors of the kinds that people make. Most values are usual on their own."""
    orders = orders.copy()

    def first(after: int, condition: str) -> int:
        return orders[after:].query(condition).index[0]

    row = first(200, "product == 'Standing desk' and quantity == 1")
    orders.loc[row, ["unit_price", "total"]] = 42.9  # A slipped decimal point.
    orders.loc[first(500, "city == 'Lyon'"), "country"] = "Spain"
    orders.loc[first(800, "city == 'Hamburg'"), "city"] = "Hambrug"
    row = first(1100, "product == 'Monitor' and quantity == 3")
    orders.loc[row, "total"] = orders.loc[
        row, "unit_price"
    ]  # The quantity was left out.
    row = first(1400, "product == 'Keyboard' and quantity == 1")
    orders.loc[row, "weight_kg"] = 84  # 0.84, without its point.
    orders.loc[first(0, "ordered == '2025-02-27'"), "shipped"] = "2025-02-30"
    return orders


if __name__ == "__main__":
    path = Path(__file__).with_name("orders.csv")
    add_errors(make_orders()).to_csv(path, index=False, lineterminator="\n")

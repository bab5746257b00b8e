"""Made-up orders, day by day, with weekends, growth and new customers."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-02-01")
CITIES = ["Berlin", "Madrid", "Lisbon", "Vienna", "Oslo"]


def orders(first_day, n_days=1, per_day=150, seed=0):
    return pd.concat(
        [_day(day, per_day, seed) for day in range(first_day, first_day + n_days)],
        ignore_index=True,
    )


def _day(day, per_day, seed):
    rng, date = np.random.default_rng([day, seed]), START + pd.Timedelta(days=day)
    n = round(per_day * (0.5 if date.weekday() > 4 else 1) * (1 + day / 300))
    return pd.DataFrame(
        {
            "order": [f"A{day:03}-{i:06}" for i in range(n)],
            "date": date.strftime("%d/%m/%Y"),
            "month": date.month,
            "customer": [f"c{i}" for i in rng.integers(0, 300 + 5 * day, n)],
            "city": rng.choice(CITIES, n),
            "status": rng.choice(["paid", "failed"], n, p=[0.95, 0.05]),
            "amount": rng.lognormal(4 + day / 500, 0.8, n).round(2),
            "weight": np.where(rng.random(n) < 0.02, np.nan, rng.gamma(3, 0.5, n)),
        }
    )


def partly(table, column, value, share=0.6):
    """Overwrite exactly a share of a column's cells, scattered over the rows."""
    is_kept = np.random.default_rng(0).permutation(len(table)) >= share * len(table)
    cells = table[column].astype(object).where(is_kept, value)
    return table.assign(**{column: cells.infer_objects()})


def causes_of(audit, scope):
    causes = audit.causes
    return causes[causes["scope"] == scope].set_index("cause")

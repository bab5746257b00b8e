"""Made-up tables of text without errors, and what the checks find in a table."""

import numpy as np
import pandas as pd

from skoutlier._checks.rulebook import Rulebook
from skoutlier._findings.sentences import sentence
from skoutlier._tables.table import Table

COUNTRIES = {
    "Madrid": "Spain",
    "Sevilla": "Spain",
    "Berlin": "Germany",
    "Hamburg": "Germany",
    "Lyon": "France",
    "Paris": "France",
    "Rome": "Italy",
    "Milan": "Italy",
}


def customers(n_rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    city = pd.Series(rng.choice(list(COUNTRIES), n_rows))
    return pd.DataFrame(
        {
            "invoice": [f"INV-{i:05}" for i in rng.permutation(n_rows)],
            "email": [f"user{i}@example.org" for i in range(n_rows)],
            "city": city,
            "country": city.map(COUNTRIES),
            "status": rng.choice(["open", "paid", "shipped"], n_rows),
            "amount": rng.uniform(10, 90, n_rows).round(2),
        }
    ).astype({"invoice": object, "email": object, "city": object, "status": object})


def suspects(X, training=None):
    """Return a table's suspect values by row, as the rules of ``training`` see them."""
    learnt = Table.learn(X if training is None else training)
    rulebook = Rulebook.learn(learnt)[0]
    judgement = rulebook.judge(Table(X, learnt.schema))
    rows, columns = judgement.suspects()
    fields = ["kind", "level", "column", "value", "expected", "is_sure"]
    lines = [
        [*(getattr(finding, name) for name in fields), sentence(finding)]
        for finding in judgement.findings(rows, columns)
    ]
    return pd.DataFrame(lines, X.index[rows], [*fields, "reason"])

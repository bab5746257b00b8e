"""
What is wrong in a really dirty table?
======================================

When errors are common, they are no longer rare, and a ranking of unusual rows misses them.
An audit learns the table's rules, and says once how each is broken.
"""

# %%
# Invoices from several systems
# -----------------------------
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

rng, n_rows = np.random.default_rng(0), 3000
countries = {"Berlin": "Germany", "Hamburg": "Germany", "Madrid": "Spain"}
countries |= {"Seville": "Spain", "Lisbon": "Portugal", "Vienna": "Austria"}
truth = pd.DataFrame(
    {
        "city": rng.choice(list(countries), n_rows),
        "age": rng.integers(18, 80, n_rows),
        "quantity": rng.integers(2, 9, n_rows),
        "price": rng.uniform(5, 90, n_rows).round(2),
    }
)
truth["country"] = truth["city"].map(countries)
truth["total"] = (truth["quantity"] * truth["price"]).round(2)


# %%
# One system writes cities in capitals, a form has 999 for an unknown age, some totals leave
# out the quantity, and a few countries are mixed up.
def some(share):
    return rng.random(n_rows) < share


invoices = truth.copy()
invoices.loc[some(0.08), "city"] = truth["city"].str.upper()
invoices.loc[some(0.15), "age"] = 999
invoices.loc[some(0.04), "total"] = truth["price"]
invoices.loc[some(0.01), "country"] = "Spain"
is_wrong = invoices != truth
print(f"{is_wrong.any(axis=1).mean():.0%} of the rows hold an error")

# %%
# The causes
# ----------
import skoutlier

audit = skoutlier.audit(invoices)
print(audit)

# %%
# What was found, and what was repaired
# -------------------------------------
# Only sure repairs are made. The other findings are left for a person, who has the expected
# value in ``audit.findings``.
findings = audit.findings.query("level == 'wrong'")
is_found = pd.DataFrame(
    {
        name: truth.index.isin(findings.index[findings["column"] == name])
        for name in truth
    }
)
counts = pd.DataFrame(
    {
        "wrong": is_wrong.sum(),
        "found": (is_wrong & is_found).sum(),
        "repaired rightly": (is_wrong & audit.repaired().eq(truth)).sum(),
        "false alarms": (is_found & ~is_wrong).sum(),
    }
)
_, ax = plt.subplots(figsize=(8, 3.5), layout="constrained")
counts.plot.bar(
    ax=ax, rot=0, width=0.8, ylabel="Values", color=["0.7", "C0", "C2", "C3"]
)
plt.show()

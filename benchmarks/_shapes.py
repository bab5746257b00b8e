"""Made-up tables with known labels: clean ones, and ones with blatant outliers."""

import numpy as np

RATINGS = [0.05, 0.05, 0.1, 0.3, 0.5]


def _two_groups(rng, shape, share=0.2, apart=10):
    return rng.normal(size=shape) + apart * (rng.random((shape[0], 1)) < share)


def _correlated(rng, shape):
    return rng.normal(size=shape) @ rng.normal(size=(shape[1], shape[1]))


#: Each takes a generator and a shape.
CLEAN = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "correlated": _correlated,
    "uniform": lambda rng, shape: rng.random(shape),
    "rounded": lambda rng, shape: rng.normal(size=shape).round(1),
    "integers": lambda rng, shape: rng.normal(0, 3, shape).round(),
    "ratings": lambda rng, shape: rng.choice(5, shape, p=RATINGS) + 1.0,
    "counts": lambda rng, shape: rng.poisson(2, shape) * 1.0,
    "flags": lambda rng, shape: (rng.random(shape) < 0.1) * 1.0,
    "mostly zeros": lambda rng, shape: (
        rng.lognormal(size=shape) * (rng.random(shape) < 0.2)
    ),
    "zeros or normal": lambda rng, shape: (
        rng.normal(50, 10, shape) * (rng.random(shape) < 0.1)
    ),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "Student": lambda rng, shape: rng.standard_t(3, shape),
    "Pareto": lambda rng, shape: rng.pareto(2, shape),
    "two groups": _two_groups,
}


def _one_value(kind, n_rows, n_columns):
    def make(rng):
        X = CLEAN[kind](rng, (n_rows, n_columns))
        X[0, 0] = 1e6
        return X, 1

    return make


def _near_duplicates(rng):
    X = rng.normal(size=(2000, 5))
    X[:5] = 1000 + 0.05 * X[:5]
    return X, 5


def _scattered(share):
    def make(rng):
        X, n_far = rng.normal(size=(2000, 3)), round(2000 * share)
        X[:n_far] = rng.uniform(-1e4, 1e4, (n_far, 3))
        return X, n_far

    return make


def _beside_codes(n_rows, n_codes):
    def make(rng):
        X = rng.normal(50, 5, (n_rows, 4))
        X[-n_codes:, 0], X[0, 0] = -9999, 300
        return X, 1

    return make


#: Each takes a generator, and returns rows and how many of the first are outliers.
BLATANT = {
    "one of 10 columns": _one_value("normal", 2000, 10),
    "one of 100 columns": _one_value("normal", 1000, 100),
    "among skewed columns": _one_value("lognormal", 2000, 10),
    "among ratings": _one_value("ratings", 2000, 2),
    "among flags": _one_value("flags", 1000, 8),
    "among zeros": _one_value("mostly zeros", 1000, 3),
    "21 rows": _one_value("normal", 21, 2),
    "10 rows": _one_value("normal", 10, 2),
    "five near-duplicates": _near_duplicates,
    "3% far out": _scattered(0.03),
    "8% far out": _scattered(0.08),
    "beside 1.2% codes": _beside_codes(3000, 36),
    "beside one code in 99": _beside_codes(99, 1),
}


def clean_table(kind, n_rows, n_columns, seed=0):
    return CLEAN[kind](np.random.default_rng(seed), (n_rows, n_columns))


def blatant_table(kind, seed=0):
    return BLATANT[kind](np.random.default_rng(seed))

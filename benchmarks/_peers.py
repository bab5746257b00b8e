"""For each detector, the fastest code of another library that does its job.

Each peer has ``fit``, which also scores the training rows, and ``score_samples``.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import covariance, ensemble, neighbors
from sklearn.base import BaseEstimator, clone
from sklearn.utils import gen_batches


class Search(neighbors.NearestNeighbors):
    """scikit-learn's bare search, which the peers' distance-based detectors run."""

    def fit(self, X, y=None):
        self.distances_ = super().fit(X).kneighbors()[0][:, -1]
        return self

    def score_samples(self, X):
        return -self.kneighbors(X)[0][:, -1]


class Forest(ensemble.IsolationForest):
    def fit(self, X, y=None):
        self.labels_ = super().fit(X).predict(X)
        return self


class Coniferest(BaseEstimator):
    def __init__(self, n_estimators=100):
        self.n_estimators = n_estimators

    def fit(self, X, y=None):
        from coniferest.isoforest import IsolationForest

        X = self._floats(X)
        self.forest_ = IsolationForest(self.n_estimators).fit(X)
        self.scores_ = self.forest_.score_samples(X)
        return self

    def score_samples(self, X):
        return self.forest_.score_samples(self._floats(X))

    def _floats(self, X):
        X = np.asarray(X)
        return X if X.dtype.kind == "f" else X.astype(float)


class PyOD(BaseEstimator):
    def __init__(self, detector, random_state=None):
        self.detector, self.random_state = detector, random_state

    def fit(self, X, y=None):
        self.detector_ = clone(self.detector).fit(np.asarray(X, float))
        return self

    def score_samples(self, X):
        return -self.detector_.decision_function(np.asarray(X, float))


class Engine(PyOD):
    """PyOD's own choice of a detector for a table."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y=None):
        from pyod.utils.ad_engine import ADEngine

        self.detector_ = ADEngine().detect(np.asarray(X, float))["detector"]
        return self


class OutlierTree(BaseEstimator):
    """Conditional outliers, at depth 2. Its fit leaves the rows to be scored apart."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y=None):
        from outliertree import OutlierTree

        self.tree_ = OutlierTree(max_depth=2)
        self.tree_.fit(self._frame(X), outliers_print=None, return_outliers=True)
        return self

    def score_samples(self, X):
        return self.tree_.predict(self._frame(X))["outlier_score"].fillna(1).to_numpy()

    def _frame(self, X):
        return pd.DataFrame(np.asarray(X, float)).add_prefix("c")


class ReviewedLOF(BaseEstimator):
    """No library reviews alarms. This is the least that a user would have to write.

    Its statistic, the mean squared z-score, is less work than FPReducer's.
    """

    def __init__(self, n_neighbors=15):
        self.n_neighbors = n_neighbors

    def fit(self, X, y=None):
        X = X if sparse.issparse(X) else np.asarray(X, float)
        self.lof_ = neighbors.LocalOutlierFactor(novelty=True).fit(X)
        passed = self.lof_.negative_outlier_factor_ >= self.lof_.offset_
        self.normal_ = X[passed]
        self.search_ = neighbors.NearestNeighbors(n_neighbors=self.n_neighbors)
        self.search_.fit(self.normal_)
        self.cut_ = np.quantile(self._statistic(X[:10_000]), 0.9)
        self.kept_ = self._statistic(X[~passed]) > self.cut_
        return self

    def score_samples(self, X):
        X = X if sparse.issparse(X) else np.asarray(X, float)
        scores = self.lof_.score_samples(X)
        alarms = np.flatnonzero(scores < self.lof_.offset_)
        scores[alarms[self._statistic(X[alarms]) <= self.cut_]] = self.lof_.offset_
        return scores

    def _statistic(self, X):
        if X.shape[0] == 0:
            return np.empty(0)
        ids = self.search_.kneighbors(X, return_distance=False)
        parts = []
        for some in gen_batches(
            X.shape[0], 2000 if sparse.issparse(X) else 1 + 20_000 // X.shape[1]
        ):
            near = [self.normal_[column] for column in ids[some].T]
            if sparse.issparse(X):  # Here it leaves the variances out.
                parts.append(
                    np.ravel((X[some] - sum(near) / len(near)).power(2).sum(1))
                )
            else:
                squares = (X[some] - np.mean(near, axis=0)) ** 2
                parts.append((squares / (np.var(near, axis=0) + 0.1)).mean(axis=1))
        return np.concatenate(parts)


def peers(name, X, params):
    """Return the peers of a detector on this table, by name."""
    from pyod.models import abod, ecod, inne, sod

    search = {"n_neighbors": 20, **params}
    k = max(search["n_neighbors"], 3)
    lof = {"scikit-learn LOF": neighbors.LocalOutlierFactor(novelty=True, **search)}
    forests = {"scikit-learn forest": Forest()}
    if not sparse.issparse(X):
        forests["coniferest"] = Coniferest()
    # The only robust covariance takes minutes on wide tables, and the forest is quicker.
    robust = {"scikit-learn forest": Forest()}
    if X.shape[1] <= 50 and X.shape[0] <= 100_000:
        robust = {"scikit-learn EllipticEnvelope": covariance.EllipticEnvelope()}
    # It judges a row by its nearest among a few sampled ones.
    sampled = {"PyOD INNE": PyOD(inne.INNE())}
    # outliertree takes minutes on wide tables.
    conditional = {"outliertree": OutlierTree()} if X.shape[1] <= 30 else sampled
    return {
        "ConditionalDetector": conditional,
        "FeedbackDetector": {"PyOD ADEngine": Engine()},
        "LocalOutlierFactor": lof,
        "PINNLOF": lof,
        "KNNDetector": {"scikit-learn search": Search(**search)},
        "CellDBOutlier": {"scikit-learn search, k = 10": Search(n_neighbors=10)},
        "ABODDetector": {"PyOD ABOD": PyOD(abod.ABOD(n_neighbors=min(k, 20)))},
        "SODDetector": {
            "PyOD SOD": PyOD(sod.SOD(n_neighbors=k, ref_set=min(10, k - 1)))
        },
        "IsolationForest": forests,
        "FPReducer": {"scikit-learn LOF and z-scores": ReviewedLOF()},
        "AutoDetector": {"PyOD ADEngine": Engine()},
        "MahalanobisDetector": robust,
        "ResidualDetector": sampled,
        "SampledKNNDetector": sampled,
        "TailDetector": {"PyOD ECOD": PyOD(ecod.ECOD())},
    }[name]

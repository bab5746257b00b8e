"""The model file: a zip archive of JSON and arrays. :doc:`/saving` gives the format."""

import json
import os
import zipfile
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import skoutlier
from skoutlier._core.files import atomic_path
from skoutlier._findings.inliers import InlierSample
from skoutlier._model_file.plain_values import decode, encode

FORMAT_VERSION = 1
_FORMAT, _MANIFEST = "skoutlier model", "model.json"

#: What all detectors learn: the key in the file, and the attribute.
_COMMON = {
    "n_features": "n_features_in_",
    "feature_names": "feature_names_in_",
    "column_labels": "_column_labels",
    "offset": "offset_",
    "labels": "labels_",
    "outlier_scores": "outlier_scores_",
    "calibration_scores": "_calibration_scores",
}
#: The classes of scikit-learn that parameters and public attributes define in full.
_FOREIGN = {
    kind.__name__: kind
    for kind in (
        FrozenEstimator,
        Pipeline,
        preprocessing.MaxAbsScaler,
        preprocessing.MinMaxScaler,
        preprocessing.RobustScaler,
        preprocessing.StandardScaler,
    )
}


def save(detector: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a file that every later release can load.

    The file appears whole or not at all. It can hold training rows, so it is as private
    as the data: see :doc:`/saving`.

    Parameters
    ----------
    detector : estimator
        Any fitted estimator of skoutlier, alone or in a Pipeline behind scalers.
    path : str or path-like
        The file to write or replace.

    Examples
    --------
    >>> import tempfile
    >>> from skoutlier import KNNDetector, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(KNNDetector(1).fit([[0], [1], [3]]), f"{folder}/model.sko")
    ...     load(f"{folder}/model.sko").score_samples([[10]])
    array([-7.])
    """
    check_is_fitted(detector)
    model, arrays = encode(detector, _describe)
    manifest = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": skoutlier.__version__,
        "model": model,
    }
    with atomic_path(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that :func:`save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    detector : estimator
        Fitted, and giving the same scores as the one that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file, or comes from a newer release.
    """
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            manifest = json.loads(archive.read(_MANIFEST))
            is_newer = manifest["format_version"] > FORMAT_VERSION
            if manifest["format"] != _FORMAT:
                raise ValueError(manifest["format"])
        except Exception as error:
            raise ValueError(
                f"{path} is not a skoutlier model file, or is damaged."
            ) from error
        if is_newer:
            raise ValueError(
                f"{path} has format version {manifest['format_version']}, which is newer "
                f"than this release can read ({FORMAT_VERSION}). Upgrade skoutlier."
            )

        def read_array(number: int) -> Any:
            with archive.open(f"{number}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)

        try:
            return decode(manifest["model"], read_array, _rebuild)
        except Exception as error:  # Whatever a part lacks, the cause is the file.
            raise ValueError(f"The model file {path} is damaged: {error}") from error


def _class_named(name: str) -> Any:
    kind = getattr(skoutlier, name) if name in skoutlier.__all__ else _FOREIGN.get(name)
    return kind if isinstance(kind, type) else None


def _describe(estimator: BaseEstimator) -> dict[str, Any]:
    name, state = type(estimator).__name__, vars(estimator)
    if _class_named(name) is not type(estimator):
        raise TypeError(
            f"{name} cannot be saved: a model file holds skoutlier's estimators, and "
            f"scikit-learn's {', '.join(_FOREIGN)}."
        )
    params = estimator.get_params(deep=False)
    if name in _FOREIGN:
        learnt = {k: v for k, v in state.items() if k[-1] == "_" and k[0] != "_"}
        # What set_output chose decides whether the next step sees column names.
        output = state.get("_sklearn_output_config", {}).get("transform")
        return {"class": name, "params": params, "attributes": learnt, "output": output}
    if "_fitted_params" not in state:
        return {"class": name, "params": params}
    params = {
        key: clone(value) if isinstance(value, BaseEstimator) else value
        for key, value in vars(state["_fitted_params"]).items()
    }
    common = {key: state[name] for key, name in _COMMON.items() if name in state}
    if (inliers := state.get("_inliers")) is not None:
        common["inliers"] = inliers._asdict()
    definition = estimator._definition()
    return {"class": name, "params": params, "common": common, "definition": definition}


def _rebuild(description: dict[str, Any]) -> BaseEstimator:
    if (kind := _class_named(description["class"])) is None:
        raise ValueError(
            f"{description['class']!r} is no estimator that can be loaded."
        )
    estimator = kind(**description["params"])
    vars(estimator).update(description.get("attributes", {}))
    if output := description.get("output"):
        estimator.set_output(transform=output)
    if "definition" in description:
        common = description["common"]
        estimator._fitted_params = SimpleNamespace(**estimator.get_params(deep=False))
        vars(estimator).update({_COMMON[k]: common[k] for k in _COMMON if k in common})
        if "inliers" in common:
            estimator._inliers = InlierSample(**common["inliers"])
        estimator._restore(description["definition"])
    return estimator

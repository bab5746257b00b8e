"""The model file: a zip archive of JSON and arrays. :doc:`/saving` gives the format."""

import json
import os
import warnings
import zipfile
from functools import cache
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import skoutlier
from skoutlier._core.files import atomic_path
from skoutlier._model_file import version_1
from skoutlier._model_file.estimators import Builder, SavedEstimator, describe
from skoutlier._model_file.plain_values import decode, encode

FORMAT_VERSION = 2
_FORMAT, _MANIFEST = "skoutlier model", "model.json"
#: ``save`` compresses nothing. A file that was packed anew may unpack to so many times
#: its size.
_MOST_UNPACKING = 100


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
    model, arrays = encode(detector, describe)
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

    Warns
    -----
    UserWarning
        If this release cannot give the saved scores. The model is then learnt again
        from the rows in the file, and so is its threshold.
    """
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            _check_members(archive, os.fstat(file.fileno()).st_size)
            manifest = json.loads(archive.read(_MANIFEST))
            version, release = manifest["format_version"], manifest["written_by"]
            if manifest["format"] != _FORMAT or version < 1:
                raise ValueError(manifest["format"])
        except Exception as error:
            raise ValueError(
                f"{path} is not a skoutlier model file, or is damaged."
            ) from error
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version}, which is newer than this release "
                f"can read ({FORMAT_VERSION}). Upgrade skoutlier."
            )
        builder = Builder()
        try:
            # What a fit warns of was said when the model was first fitted.
            with warnings.catch_warnings(action="ignore"):
                model = builder.build(_read_model(archive, manifest["model"], version))
        except Exception as error:
            raise ValueError(
                f"The model file {path} is damaged, or needs a package or a release "
                f"that is not installed: {error}"
            ) from error
    if builder.learnt_again:
        warnings.warn(
            f"This installation cannot give the scores that skoutlier {release} saved in "
            f"{path}, so its {builder.learnt_again[-1]} was learnt again from the stored "
            "rows, threshold included. Its alarms may differ. Save it again, or fit it "
            "to your full table.",
            stacklevel=2,
        )
    return model


def _check_members(archive: zipfile.ZipFile, file_size: int) -> None:
    size = sum(member.file_size for member in archive.infolist())
    if size > _MOST_UNPACKING * file_size:
        raise ValueError(f"It would unpack to {size:,} bytes.")
    # A checksum is compared only at a member's end, which a damaged array never reaches.
    if name := archive.testzip():
        raise ValueError(f"{name} has the wrong checksum.")


def _read_model(archive: zipfile.ZipFile, model: Any, version: int) -> SavedEstimator:
    @cache
    def read_array(number: int) -> Any:
        with archive.open(f"{number}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def read_estimator(description: dict[str, Any]) -> SavedEstimator:
        saved = SavedEstimator(description.pop("class"), **description)
        return version_1.migrated(saved) if version == 1 else saved

    if not isinstance(
        saved := decode(model, read_array, read_estimator), SavedEstimator
    ):
        raise ValueError("It holds no estimator.")
    return saved

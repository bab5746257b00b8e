"""Gene expression data sets: few rows, and thousands of columns."""

from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from skoutlier._core.types import Array
from skoutlier._core.validation import check_choice
from skoutlier.datasets._download import cached_file

_URL = (
    "https://raw.githubusercontent.com/ramhiser/datamicroarray/"
    "a95f6f68ed3debf48ee54f198435fa12aa655b16/data"
)
_DIGESTS = {
    "chowdary": "2613b06506074469d1aec9e8fbe313fa65aa75ba6720ad925c5edbc2f690d983",
    "gordon": "09173f9c7b7d30bbbeca08b945755a03ad7601f4560bb185d47e3e441fc096f3",
    "gravier": "6e84756200a8cc3032d18c7d60a60cf79b4236d5e19ac51413d15faf434d68ee",
}

#: The names that :func:`fetch_microarray` takes.
MICROARRAYS = tuple(_DIGESTS)


def fetch_microarray(
    name: str,
    *,
    data_home: str | Path | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
) -> Bunch | tuple[Array, Array]:
    """Load a cancer study's microarrays, which are downloaded on first use.

    The files come from the R package datamicroarray (MIT licence), and reading them
    needs the ``microarray`` extra. The smaller class counts as the outliers.

    ==============  ====  =======  ====================  =================
    name            rows  columns  normal                outliers
    ==============  ====  =======  ====================  =================
    ``"chowdary"``  104   22,283   breast (62)           colon (42)
    ``"gordon"``    181   12,533   adenocarcinoma (150)  mesothelioma (31)
    ``"gravier"``   168   2,905    good prognosis (111)  poor (57)
    ==============  ====  =======  ====================  =================

    Parameters
    ----------
    name : {"chowdary", "gordon", "gravier"}
        The study, by its first author.
    data_home : str or path-like, default=None
        The cache is ``skoutlier/microarray`` in this folder, which by default is
        :func:`sklearn.datasets.get_data_home`.
    download_if_missing : bool, default=True
        If False, a file that is not in the cache raises ``FileNotFoundError``.
    return_X_y : bool, default=False
        Return ``(data, target)`` in place of a Bunch.

    Returns
    -------
    dataset : Bunch or tuple
        ``data`` holds the unscaled rows, and ``feature_names`` the probes' names.
        ``target`` is 1 for an outlier and 0 for a normal row; ``target_names`` holds
        the names of classes 0 and 1.

    Raises
    ------
    ConnectionError
        If the file is not in the cache and cannot be downloaded.

    Examples
    --------
    >>> from skoutlier.datasets import MICROARRAYS, fetch_microarray
    >>> MICROARRAYS
    ('chowdary', 'gordon', 'gravier')
    >>> X, y = fetch_microarray("gordon", return_X_y=True)  # doctest: +SKIP
    """
    import pandas as pd

    check_choice(name, "name", _DIGESTS)
    try:
        import rdata
    except ImportError as error:
        raise ImportError(
            "fetch_microarray needs rdata, which comes with the extra "
            "'skoutlier[microarray]'. Run: pip install rdata"
        ) from error

    url = f"{_URL}/{name}.RData"
    path = cached_file(
        url, _DIGESTS[name], "microarray", data_home, download_if_missing
    )
    study = rdata.read_rda(path)[name]
    # R's data frames are read as pandas', and its matrices as xarray's.
    table = study["x"]
    if not isinstance(table, pd.DataFrame):
        table = table.to_pandas()
    classes = pd.Series(study["y"])
    normal, outlier = classes.value_counts().index

    X = np.array(table, dtype=float, order="C")
    y = np.array(classes == outlier, dtype=int)
    if return_X_y:
        return X, y
    return Bunch(
        data=X,
        target=y,
        feature_names=table.columns.tolist(),
        target_names=[str(normal), str(outlier)],
    )

"""The labelled tables of the ADBench benchmark."""

from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from skoutlier._core.types import Array
from skoutlier._core.validation import check_choice
from skoutlier.datasets._download import cached_file

_URL = (
    "https://raw.githubusercontent.com/Minqi824/ADBench/"
    "3dac8221081e190f157d78e93bfa8867f90d0965/adbench/datasets"
)
# Each source file, with its SHA-256 digest.
_DIGESTS = {
    "Classical/1_ALOI.npz": (
        "792d0b5bd1147bfc9574a1974f157b39fbd4cbed8ecd04cf983fd554498ed477"
    ),
    "Classical/4_breastw.npz": (
        "4f37ce07dbc25ddad8178fdc6d664ab46d2d0000ee28c2787c3c7ff3c03ef9f6"
    ),
    "Classical/5_campaign.npz": (
        "74dd4d0072d6c6f1aabab63bc102f9633454f32bb936fa9bcfbd38f9f2386bcd"
    ),
    "Classical/6_cardio.npz": (
        "bc5009bde6930b4d298b594f31b34485a9a17210cff0e8fb00a8c3068b885a2d"
    ),
    "Classical/10_cover.npz": (
        "945a097c3542ae81a551bf1c06dcad78a755d94f84fcaf1d60687e42d1a656df"
    ),
    "Classical/14_glass.npz": (
        "aa7a8db1d475ba01a10488af454bc15220a3d5951b010b03b7020567d8152cdc"
    ),
    "Classical/17_InternetAds.npz": (
        "bdd8ad5cf5bf2cb96cba53dde30d522d0f6a279083a8e2bc7efbac5981b04385"
    ),
    "Classical/20_letter.npz": (
        "f986d3da80cf1fa2aea83a5ebe73b7d4800e0d4c01fdd1ae074b58d20f10d039"
    ),
    "Classical/23_mammography.npz": (
        "a0308ac9712d78321073b1c2dc98dc37665c0f35c1cc33019416fe8f8d7de7ea"
    ),
    "Classical/24_mnist.npz": (
        "be7706272325fdd3592c1be555ae1a82f916a2f8545f4f8cbaa548ab102cc44c"
    ),
    "Classical/25_musk.npz": (
        "2ed3f4392197b76a1e59116ff880c7720a4b026cf4842073a53b56fdea265017"
    ),
    "Classical/29_Pima.npz": (
        "215454bb263a2f040945c9ea7bd7f06f1e89a61a3143bdb6f196e3887e801a7d"
    ),
    "Classical/30_satellite.npz": (
        "1f048f5686f1b8c16a227fdfa3c81a62cd9a92715714a6b24c69b1c5ad96b46e"
    ),
    "Classical/32_shuttle.npz": (
        "26900b0f6be45d9ddb7a402c9b2f956ceda42d23a8ca4cf4406b8bc1352823d1"
    ),
    "Classical/35_SpamBase.npz": (
        "d0c46c7928e43f6496bcd06e09de0b70f6bc8143792dfa0a43f450263d254e9b"
    ),
    "Classical/37_Stamps.npz": (
        "99fe739447284f613fa54bf2dccdb51c5120175ce6260adec6dad77576c42509"
    ),
    "Classical/38_thyroid.npz": (
        "8de161b3f235b7647bb0b39a836d983ff61d67bf234edac461da2d71e889cb87"
    ),
    "Classical/40_vowels.npz": (
        "4bfc4244d1c882773bbbc50d4a5db5e52276e53506e46b2d45e02d074cfcb1b6"
    ),
    "Classical/44_Wilt.npz": (
        "c70b72aa611ec87b20efb400943ef3ce4f8bf7aa58fcef825fbd28cc5cee3cc9"
    ),
    "Classical/45_wine.npz": (
        "d5ad8965d92cc57122fe1e6572bb301adbaf795b3e166d187ae00a704d8f6e20"
    ),
    "Classical/47_yeast.npz": (
        "bbb15c873d78a4f6a589f46d0f75814595e2282d2ae7ce7779c750f276c3770d"
    ),
    "CV_by_ResNet18/CIFAR10_0.npz": (
        "f0e89be5576c37e5c2f7393f7a478d8ec0cc348559fc177c273ff076ef10db00"
    ),
}
_FILES = {Path(file).stem.lstrip("0123456789_"): file for file in _DIGESTS}

#: The names of the 21 tables: all that :func:`fetch_adbench` has but the embeddings.
ADBENCH_TABLES = tuple(name for name in _FILES if name != "CIFAR10_0")


def fetch_adbench(
    name: str,
    *,
    data_home: str | Path | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
) -> Bunch | tuple[Array, Array]:
    """Load a labelled data set of ADBench, which is downloaded on first use.

    ADBench (Han et al., NeurIPS 2022) is under the BSD 2-Clause licence, and the
    labels are those of each set's authors. No file is over 5 MB.

    Parameters
    ----------
    name : str
        One of ``ADBENCH_TABLES``, such as ``"cover"`` or ``"ALOI"``, or
        ``"CIFAR10_0"`` for 512-column image embeddings.
    data_home : str or path-like, default=None
        The cache is ``skoutlier/adbench`` in this folder, which by default is
        :func:`sklearn.datasets.get_data_home`.
    download_if_missing : bool, default=True
        If False, a file that is not in the cache raises ``FileNotFoundError``.
    return_X_y : bool, default=False
        Return ``(data, target)`` in place of a Bunch.

    Returns
    -------
    dataset : Bunch or tuple
        ``data`` holds the rows, as float64 for the tables and float32 for the
        embeddings. ``target`` is 1 for an outlier and 0 for a normal row.

    Raises
    ------
    ConnectionError
        If the file is not in the cache and cannot be downloaded.

    Examples
    --------
    >>> from skoutlier.datasets import ADBENCH_TABLES, fetch_adbench
    >>> ADBENCH_TABLES[:3]
    ('ALOI', 'breastw', 'campaign')
    >>> X, y = fetch_adbench("breastw", return_X_y=True)  # doctest: +SKIP
    """
    check_choice(name, "name", _FILES)
    file = _FILES[name]
    path = cached_file(
        f"{_URL}/{file}", _DIGESTS[file], "adbench", data_home, download_if_missing
    )
    with np.load(path) as arrays:
        X, y = arrays["X"], arrays["y"].astype(int)
    if X.dtype.kind != "f":  # Differences of 8-bit integers would wrap around.
        X = X.astype(float)
    return (X, y) if return_X_y else Bunch(data=X, target=y)

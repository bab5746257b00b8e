"""Getting a file into the cache."""

import hashlib
from pathlib import Path
from urllib.error import HTTPError, URLError

from sklearn.datasets import fetch_file, get_data_home


def cached_file(
    url: str,
    sha256: str,
    collection: str,
    data_home: str | Path | None,
    download_if_missing: bool,
) -> Path:
    """Return the path of the file at ``url``, once its digest is checked."""
    folder = Path(get_data_home(data_home), "skoutlier", collection)
    path = folder / url.rpartition("/")[2]
    if not download_if_missing:
        if not path.exists():
            raise FileNotFoundError(
                f"{path} is missing, and download_if_missing is False."
            )
        if hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
            raise OSError(
                f"{path} is damaged: its digest is wrong. Delete it, or set "
                "download_if_missing to True."
            )
        return path
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return fetch_file(url, folder, path.name, sha256, n_retries=0)
    except HTTPError as error:
        raise OSError(
            f"The server answered {url} with HTTP {error.code} ({error.reason}). If you "
            f"have the file, save it as {path}."
        ) from error
    except (URLError, TimeoutError, ConnectionError) as error:
        raise ConnectionError(
            f"Cannot download {url} ({error}). Try again with a network connection, or "
            f"get the file another way and save it as {path}."
        ) from error

"""Getting a file into the cache."""

from pathlib import Path
from urllib.error import URLError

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
    if not download_if_missing and not path.exists():
        raise FileNotFoundError(f"{path} is missing, and download_if_missing is False.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return fetch_file(url, folder, path.name, sha256, n_retries=0)
    except (URLError, TimeoutError, ConnectionError) as error:
        raise ConnectionError(
            f"Cannot download {url} ({error}). Try again with a network connection, or "
            f"get the file another way and save it as {path}."
        ) from error

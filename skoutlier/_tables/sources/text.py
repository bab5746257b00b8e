"""A text file, whatever its compression and encoding, as blocks of lines in UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pyarrow as pa

from skoutlier._core.files import atomic_path

#: A file is read this many bytes at a time.
BLOCK_BYTES = 2**23
#: The bytes from which the dialect is told.
HEAD_BYTES = 2**21
#: The bytes from which the encoding is told.
_ENCODING_BYTES = 2**24
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

#: Takes a line and the lines after it, and gives what to write for those that it used.
Edit = Callable[[str, Iterator[str]], str]


class TextFile:
    """A file in Unicode, or else in ``encoding``, which is Windows-1252 by default."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.notes: list[str] = []
        with _open(path, "r") as file:
            head = file.read(_ENCODING_BYTES)
        # A few accents among digits are too little to tell other code pages apart.
        found = chardet.detect(
            head,
            max_bytes=_ENCODING_BYTES,
            include_encodings=[*_UNICODE, "ascii", "cp1252"],
            no_match_encoding="cp1252",
        )["encoding"]
        found = found and codecs.lookup(found).name
        if encoding and found not in _UNICODE:
            found = codecs.lookup(encoding).name
        elif found is None:
            raise ValueError(
                "It is not text. Workbooks and compressed files are known by their "
                "endings, such as .xlsx and .gz."
            )
        elif found == "cp1252":
            self.notes.append(
                "Read the text as Windows-1252. If letters look wrong, use encoding=."
            )
        self.encoding = "utf-8" if found == "ascii" else found

    def blocks(self, size: int | None = None) -> Generator[bytes, None, None]:
        """Yield whole lines, about ``size`` bytes at a time. UTF-8 is not checked."""
        with _open(self.path, "r") as file:
            is_utf8, mark = self.encoding.startswith("utf-8"), codecs.BOM_UTF8
            if not is_utf8:
                file = io.TextIOWrapper(file, self.encoding, "replace", newline="")
            while block := file.read(size or BLOCK_BYTES) + file.readline():
                yield (block if is_utf8 else block.encode()).removeprefix(mark)
                mark = b""

    def write_copy(self, target: str | Path, edits: Mapping[int, Edit]) -> None:
        """Write the same bytes, except at the lines with these numbers."""
        if Path(target).exists() and Path(target).samefile(self.path):
            raise ValueError(f"The copy would overwrite its source, {target}.")
        with (
            atomic_path(target) as draft,
            _open(self.path, "r") as old_bytes,
            _open(draft, "w", Path(target).stem) as new_bytes,
            self._as_text(old_bytes) as old,
            self._as_text(new_bytes) as new,
        ):
            numbered = enumerate(old, 1)
            for number, line in numbered:
                if number in edits:
                    line = edits[number](line, (later for _, later in numbered))
                new.write(line)

    def _as_text(self, file: Any) -> io.TextIOWrapper:
        return io.TextIOWrapper(file, self.encoding, "surrogateescape", newline="")


@contextmanager
def _open(path: Path, mode: Any, new_member: str = "") -> Iterator[Any]:
    """Open a file's bytes, to read ("r") or to write ("w"), compressed as its name says."""
    if path.suffix.lower() != ".zip":
        with _OPENERS.get(path.suffix.lower(), open)(path, mode + "b") as file:
            yield file
        return
    with zipfile.ZipFile(path, mode, zipfile.ZIP_DEFLATED) as archive:
        names = [
            name
            for name in archive.namelist() or [new_member]
            if not name.endswith(("/", ".DS_Store")) and not name.startswith("__MACOSX")
        ]
        if len(names) != 1:
            raise ValueError(
                f"It holds {len(names)} files, {names[:20]}. Unpack it, and name one."
            )
        with archive.open(names[0], mode, force_zip64=mode == "w") as file:
            yield file


def count_lines(block: bytes) -> int:
    """Return ``len(block.splitlines())``, without making the lines."""
    codes = np.frombuffer(block, np.uint8)
    is_end = codes == ord("\n")
    if b"\r" in block:
        is_end[:-1] |= (codes[:-1] == ord("\r")) & ~is_end[1:]
    return int(np.count_nonzero(is_end[:-1])) + bool(block)


def last_line(block: bytes) -> str:
    """Return the last line of some UTF-8, without making the others."""
    start = max(block.rfind(end, 0, -2) for end in (b"\n", b"\r")) + 1
    return block[start:].splitlines(keepends=True)[-1].decode()


def is_utf8(block: bytes) -> bool:
    """Whether bytes are UTF-8. Arrow tells several times as fast as decoding does."""
    try:
        return block.isascii() or pa.scalar(block).cast(pa.string()).is_valid
    except pa.ArrowInvalid:
        return False


def decode_lines(block: bytes) -> tuple[list[str], list[int]]:
    """Return the lines with their ends, and the positions of those that are not UTF-8."""
    text = block.decode(errors="replace")
    lines = io.StringIO(text, newline="").readlines()
    if "\ufffd" not in text:
        return lines, []
    pairs = enumerate(zip(lines, block.splitlines(keepends=True), strict=True))
    return lines, [i for i, (line, raw) in pairs if line.encode() != raw]

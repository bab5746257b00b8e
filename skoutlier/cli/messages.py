"""What the command says besides its result: progress, notes and errors."""

import re
import sys
from urllib.parse import unquote

from skoutlier._audit.printing import printable

#: A message of the library names a keyword as "key=", which is the flag --key.
_KEYWORD = re.compile(
    r"(?<![\w'\"&?;=-])(by|column_kinds|encoding|fdr|ignore|key|labels|max_findings|model"
    r"|novelty|reference|separator|sheet|table|time|top)=(?=[\s.,:;)]|$)(?: \(--\w+\))?"
)
_SECRET_OPTION = re.compile(r"(?:pass\w*|pwd|secret|token)(?:=|%3D)([^&;]+)", re.I)
_EXTRAS = {"sqlalchemy": "sql"}


class Notes:
    """Writes to standard error, and keeps each note for the report."""

    def __init__(self, argv: list[str]) -> None:
        self._argv = argv
        self.texts: list[str] = []

    def add(self, text: str) -> None:
        """Tell the user something once."""
        text = with_flags(without_passwords(text, self._argv))
        if text not in self.texts:
            self.texts.append(text)
            self.say(f"note: {text}")

    def with_all(self, texts: list[str]) -> list[str]:
        """Tell the user each of some notes, and return all that were told."""
        for text in texts:
            self.add(text)
        return self.texts

    def say(self, line: str) -> None:
        """Write one line in place of the progress."""
        self.progress("")
        print(printable(line), file=sys.stderr)

    def progress(self, step: str) -> None:
        """Show the current step, on a terminal only."""
        if sys.stderr.isatty():
            print(
                f"\r{step + '...' * bool(step):72}\r",
                end="",
                file=sys.stderr,
                flush=True,
            )


def with_flags(text: str) -> str:
    """Name keywords by their flags."""

    def flag(match: re.Match[str]) -> str:
        return "--" + match[1].replace("column_kinds", "kind").replace("_", "-")

    return _KEYWORD.sub(flag, text)


def describe(error: BaseException) -> str:
    """Return an error as one line."""
    # SQLAlchemy wraps its drivers' errors.
    error = getattr(error, "orig", None) or error
    if isinstance(error, ImportError):
        for name, extra in _EXTRAS.items():
            if name in str(error):
                return f"This needs {name}: pip install 'skoutlier[{extra}]'"
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    text = " ".join(str(error).split())
    is_ours = isinstance(error, ValueError) and text
    return with_flags(text) if is_ours else f"{type(error).__name__}: {text}"


def without_passwords(text: str, argv: list[str]) -> str:
    """Hide whatever the URLs among the arguments give as a password."""
    secrets = set()
    for url in (argument for argument in argv if ":/" in argument):
        secrets.update(re.findall(r":/+[^:/]*:(.+)@", url, re.S))
        for spelling in url, unquote(url):
            secrets.update(_SECRET_OPTION.findall(spelling))
    for secret in sorted(secrets | set(map(unquote, secrets)), key=len, reverse=True):
        # A short one, such as "sa", also lies inside ordinary words.
        edge = r"\b" * (len(secret) < 5 and secret.isalnum())
        text = re.sub(edge + re.escape(secret) + edge, "***", text)
    return text

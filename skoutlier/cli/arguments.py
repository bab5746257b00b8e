"""The command's flags."""

import argparse
from typing import NoReturn

from skoutlier import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. See '{self.prog} --help'.")


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of ``skoutlier find`` and ``skoutlier fit``."""
    parser = _Parser(
        prog="skoutlier", description="Find what is wrong in a table, and say why."
    )
    parser.add_argument(
        "--version", action="version", version=f"skoutlier {__version__}"
    )
    commands = parser.add_subparsers(dest="command", required=True)

    about = "list what is wrong or unusual in a table, by cause"
    find = commands.add_parser("find", help=about, description=about)
    add = find.add_argument_group("results").add_argument
    add("--output", metavar="FILE", help="write each row to .csv, .parquet or .jsonl")
    add("--findings", metavar="FILE", help="write each suspect value, in those formats")
    add("--repair", metavar="FILE", help="write a copy with the sure repairs")
    add("--json", metavar="FILE", help="write the counts and the causes, for a program")
    add("--report", metavar="FILE.html", help="write a page to hand to a colleague")
    add("--top", metavar="N", type=_count, help="list the N worst rows, flagged or not")
    add("--max-findings", metavar="N", type=_count, help="keep more or fewer findings")
    add("--accept", metavar="FILE", help="pass over the causes it names, one on a line")
    add(
        "--fail-on",
        choices=["batch", "wrong", "any"],
        help="exit with 1 for a wrong batch, for anything wrong, or for any cause",
    )
    add(
        "--fdr",
        metavar="Q",
        type=_rate,
        help="flag by this false discovery rate, against a clean --reference or --model",
    )
    add = find.add_mutually_exclusive_group().add_argument
    add(
        "--reference",
        metavar="SOURCE",
        help="learn from these rows, and check SOURCE against them",
    )
    add("--model", metavar="FILE", help="judge by a model from 'skoutlier fit'")
    _add_shared(find)

    about = "learn from a table, and keep the model for 'skoutlier find --model'"
    fit = commands.add_parser("fit", help=about, description=about)
    fit.add_argument("--model", metavar="FILE", required=True, help="the file to write")
    _add_shared(fit)
    return parser


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a CSV, TSV, Excel, Parquet or JSON Lines file, a database URL, or - for "
        "standard input",
    )
    add = parser.add_argument_group("reading").add_argument
    add("--table", metavar="NAME", help="the table of a database")
    add(
        "--sheet", metavar="NAME", help="the sheet of a workbook (default: the largest)"
    )
    add(
        "--encoding", metavar="NAME", help="such as cp1251 (default: Unicode or cp1252)"
    )
    add("--separator", metavar="CHAR", help="what separates the cells of a text file")
    add("--key", metavar="COLUMN", help="the column that names a row")
    add(
        "--ignore",
        metavar="COLUMN",
        action="append",
        default=[],
        help="leave this column out; may be repeated",
    )
    add(
        "--kind",
        metavar="COLUMN=KIND",
        type=_kind,
        action="append",
        default=[],
        help="read this column as number, counter, date, category or id; may be repeated",
    )
    add = parser.add_argument_group("learning").add_argument
    add(
        "--labels",
        metavar="FILE",
        help="verdicts: an --output with a column 'label' added",
    )
    add(
        "--novelty", action="store_true", help="trust the rows learnt from to be normal"
    )
    add("--time", metavar="COLUMN", help="judge each row by the rows before it in time")
    add(
        "--by", metavar="COLUMN", help="with --time, the column that tells series apart"
    )


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a count, such as 20")
    return int(text)


def _rate(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not between 0 and 1, such as 0.1")


def _kind(text: str) -> tuple[str, str]:
    column, _, kind = text.rpartition("=")
    if not column:
        raise argparse.ArgumentTypeError(f"{text!r} is not like zip=category")
    return column, kind

"""What the command refuses before it does any work."""

import os
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from skoutlier.cli.output import FORMATS


def check_flags(args: Namespace) -> None:
    """Refuse flags that would have no effect."""
    given = {name for name, value in vars(args).items() if value}
    clashes = {"time": ["labels", "novelty", "kind"]}
    if args.command == "find":
        clashes["model"] = ["labels", "novelty", "kind", "time", "by"]
        if args.output and Path(args.output).suffix.lower() not in FORMATS:
            raise ValueError("--output must end in .csv, .tsv, .parquet or .jsonl.")
    for flag in given & clashes.keys():
        for other in given.intersection(clashes[flag]):
            raise ValueError(f"--{other} cannot be combined with --{flag}.")
    if args.by and not args.time:
        raise ValueError("--by needs --time, the column that orders each series.")
    if args.table and "://" not in f"{args.source} {args.reference}":
        raise ValueError("--table is for a database URL, such as sqlite:///shop.db.")
    if [args.source, args.reference, args.labels].count("-") > 1:
        raise ValueError("Standard input can be read only once.")


def check_targets(targets: list[str | None], inputs: list[str | None]) -> None:
    """Refuse, before any work, to write over an input or where no file can be."""
    paths = [Path(target).resolve() for target in targets if target]
    if len(set(paths)) < len(paths):
        raise ValueError("--output and --report name the same file.")
    for path in paths:
        if not path.parent.is_dir():
            raise ValueError(
                f"Cannot write {path.name}: there is no folder {path.parent}."
            )
        if path.exists() and not path.is_file():
            raise ValueError(f"Cannot write {path}: it is not a regular file.")
        for location in filter(None, inputs):
            if _is_part_of(path, location):
                raise ValueError(f"Will not write {path}: it is part of the input.")


def _is_part_of(path: Path, location: str) -> bool:
    """Whether a path is an input file under any name, or a table in an input folder."""
    with suppress(OSError, ValueError):  # What does not exist cannot be overwritten.
        if location == "-":
            return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
        # A database in a file is named like sqlite:///shop.db?mode=ro.
        name = location.split(":///", 1)[-1].removeprefix("file:")
        name = name.partition("?")[0] if "://" in location else name
        source = Path(name).expanduser()
        if source.is_dir():
            return path.suffix == ".parquet" and path.is_relative_to(source.resolve())
        return path.samefile(source)
    return False

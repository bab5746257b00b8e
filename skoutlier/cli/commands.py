"""``skoutlier find`` and ``skoutlier fit``: flags in, files and text out."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import skoutlier
from skoutlier._audit import api, outputs
from skoutlier._audit.files import FORMATS, check_targets
from skoutlier._audit.learning import Learning, column_kinds
from skoutlier._audit.reading import Reading
from skoutlier._audit.result import Audit
from skoutlier._audit.text import BLANK, describe, describe_kinds
from skoutlier._audit.verdicts import added_lines
from skoutlier._core.files import atomic_path
from skoutlier._findings.causes import BATCH
from skoutlier._findings.finding import WRONG
from skoutlier._findings.sentences.causes import counted
from skoutlier.cli.messages import Notes
from skoutlier.cli.terminal import show

_READING = ("table", "sheet", "encoding", "separator", "key", "ignore")
_JUDGING = ("reference", "model", "fdr", "top", "max_findings")
_RESULTS = ("output", "findings", "repair", "json", "report")


def find(args: Namespace, notes: Notes) -> int:
    """Audit a source, and return the exit status."""
    inputs = [args.source, args.reference, args.model, args.labels, args.accept]
    targets = {name: Path(path) for name, path in _pick(args, _RESULTS).items() if path}
    check_targets(targets.values(), inputs)
    _check_formats(targets, args)
    notes.progress("Auditing")
    audit = skoutlier.audit(
        args.source,
        accept=_read_names(args.accept) if args.accept else (),
        **_pick(args, _READING + _JUDGING),
        **_learning(args)._asdict(),
    )
    if args.output and args.top is None and audit.n_suspect > outputs.MOST_ROWS:
        audit.notes.append(
            f"--output has only the worst {outputs.MOST_ROWS:,} rows; --top lists more."
        )
    audit.notes = notes.with_all(audit.notes)
    notes.progress("Writing")
    _write(audit, targets)
    lines = describe(audit)
    if args.repair:
        count = counted(len(audit._repairs.lines), "value")
        among = " of the kept findings" * bool(audit._cut_note)
        lines += [BLANK, ("", f"Wrote {args.repair}, with {count}{among} repaired.")]
    notes.progress("")
    show(lines)
    return int(_fails(audit.causes, args.fail_on))


def fit(args: Namespace, notes: Notes) -> int:
    """Learn from a table, and write the model."""
    check_targets([args.model], [args.source, args.labels])
    _check_formats({"model": Path(args.model)}, args)
    notes.progress("Learning")
    said: list[str] = []
    reading = Reading(**_pick(args, _READING))
    detector, rows = api.fit(args.source, reading, _learning(args), said)
    notes.with_all(said)
    skoutlier.save(detector, args.model)
    notes.progress("")
    counts = f"{len(rows.sample):,} of {rows.source.n_rows:,} rows"
    done = ("", f"Learnt from {counts}, and wrote {args.model}.")
    show([done, BLANK, *describe_kinds(column_kinds(detector))])
    return 0


def _write(audit: Audit, targets: dict[str, Path]) -> None:
    """Write the files that are asked for. None appears unless all are whole."""
    with ExitStack() as stack:
        drafts = {
            name: stack.enter_context(atomic_path(targets[name]))
            for name in targets
            if name != "repair"
        }
        if "output" in drafts:
            outputs.write_rows(audit, drafts["output"], targets["output"])
        if "findings" in drafts:
            outputs.write_findings(
                audit, drafts["findings"], targets["findings"], "repair" in targets
            )
        if "json" in drafts:
            outputs.write_json(audit, drafts["json"])
        if "report" in drafts:
            audit.to_html(drafts["report"])
        if "repair" in targets:  # Last, as it appears by itself.
            audit._repairs.write(targets["repair"])


def _pick(args: Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}


def _learning(args: Namespace) -> Learning:
    kinds = dict(args.kind) or None
    return Learning(kinds, args.novelty, args.labels, args.time, args.by)


def _read_names(path: str) -> list[str]:
    """Read causes, one on a line. A line that starts with # is a comment."""
    lines = map(str.strip, Path(path).read_text("utf-8-sig").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def _check_formats(targets: dict[str, Path], args: Namespace) -> None:
    """Refuse an unknown format, and to replace verdicts by a file that cannot keep them."""
    for name, path in targets.items():
        keeps_verdicts = name in ("output", "findings")
        if keeps_verdicts and path.suffix.lower() not in FORMATS:
            raise ValueError(f"--{name} must end in .csv, .tsv, .parquet or .jsonl.")
        if len(added_lines(path, args.key, args.encoding)) and not keeps_verdicts:
            raise ValueError(f"Will not write {path}: it holds verdicts or remarks.")


def _fails(causes: Any, fail_on: str | None) -> bool:
    is_wrong = causes["level"] == WRONG
    failures = {"batch": is_wrong & (causes["scope"] == BATCH), "wrong": is_wrong}
    return fail_on is not None and bool(len(causes[failures.get(fail_on, slice(None))]))

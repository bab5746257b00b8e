"""``skoutlier find`` and ``skoutlier fit``."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

import skoutlier
from skoutlier._core.files import atomic_path
from skoutlier._core.frames import name_columns
from skoutlier._tables.sources import Source, open_source, sample_rows
from skoutlier.cli import output
from skoutlier.cli.checks import check_flags, check_targets
from skoutlier.cli.messages import Notes
from skoutlier.cli.verdicts import labelled_rows
from skoutlier.external._any import Judged, judge

#: A detector learns from a sample of at most this many rows, and this many cells.
_SAMPLE_ROWS, _SAMPLE_CELLS = 200_000, 20_000_000
#: Without --top, this many rows are printed, grouped in the report, and written.
_SHOWN, _REPORTED, _WRITTEN = 20, 5000, 100_000


def find(args: Namespace, notes: Notes) -> None:
    """List the suspect rows."""
    check_flags(args)
    check_targets(
        [args.output, args.report],
        [args.source, args.reference, args.model, args.labels],
    )
    result = _find(args, notes)
    with ExitStack() as stack:  # Neither file appears unless both are whole.
        if args.output:
            output.write_output(result, stack.enter_context(atomic_path(args.output)))
        if args.report:
            from skoutlier.cli.report import render

            notes.progress("Writing the report")
            page = render(result, notes.texts)
            stack.enter_context(atomic_path(args.report)).write_text(page, "utf-8")
    notes.progress("")
    output.show(result, _SHOWN if args.top is None else args.top)


def fit(args: Namespace, notes: Notes) -> None:
    """Learn from a table, and write the model."""
    check_flags(args)
    check_targets([args.model], [args.source, args.labels])
    with open_rows(args.source, args) as rows:
        training = _sample(rows, is_series=bool(args.time))[rows.layout.columns]
        detector = _learn(training, rows, args, notes)
    skoutlier.save(detector, args.model)
    notes.progress("")
    done = f"Learnt from {len(training):,} of {rows.n_rows:,} rows, and wrote {args.model}."
    output.write_lines([done, "", *output.describe_kinds(_kinds(detector, training))])


def _find(args: Namespace, notes: Notes) -> output.Result:
    detector = skoutlier.load(args.model) if args.model else None
    is_series = bool(args.time) or _is_series(detector)
    if is_series and args.fdr:
        raise ValueError("--fdr cannot be combined with a time series.")
    with ExitStack() as stack:
        rows = stack.enter_context(open_rows(args.source, args))
        if unknown := set(args.ignore) - set(rows.layout.ignored):
            raise ValueError(
                f"--ignore names {name_columns(sorted(unknown))}, but the table has "
                f"{name_columns(rows.layout.columns)}."
            )
        sample, columns, training = _sample(rows, is_series), rows.layout.columns, None
        if len(sample) == rows.n_rows:  # A small file is parsed only once.
            rows = stack.enter_context(
                open_source(sample, columns=columns, key=args.key)
            )
        if args.reference:
            with open_rows(args.reference, args) as old:
                training = _sample(old, is_series)[old.layout.columns]
            columns = _known_columns(list(training), columns, "reference", notes)
        elif detector is None:
            training = sample[columns]
        else:
            known = getattr(detector, "feature_names_in_", columns)
            columns = columns + [name for name in known if name == args.key]
            columns = _known_columns(list(known), columns, "model", notes)
        rows.layout = rows.layout._replace(columns=columns)
        if detector is None:
            detector = _learn(training, rows, args, notes)

        notes.progress("Scoring the rows")
        wanted = _WRITTEN if args.output else _REPORTED if args.report else _SHOWN
        limit = wanted if args.top is None else args.top
        if is_series:
            found = _judge_series(sample, columns, detector, limit, args.top)
        else:
            found = judge(rows, detector, limit, args.top is None, args.fdr)
    if args.output and args.top is None and found.n_flagged > limit:
        notes.add(f"Only the worst {limit:,} rows are listed. --top lists more.")
    if args.fdr and not (args.reference or args.model):
        notes.add(
            "--fdr needs clean rows to compare with, from --reference or --model. "
            "Compared with themselves, hardly any rows are flagged."
        )
    elif args.fdr and not found.n_flagged:
        notes.add(
            "--fdr passes a few wrong rows among many, unless the clean rows are many "
            "more. Without it, each row is judged alone."
        )
    name = args.table if "://" in args.source else Path(args.source).name
    return output.Result(
        name="standard input" if args.source == "-" else name,
        key=args.key,
        detector=detector,
        is_series=is_series,
        kinds=_kinds(detector, sample[columns]),
        sample=sample[columns],
        reference=training if args.reference else None,
        **found._asdict(),
    )


def open_rows(location: str, args: Namespace) -> Any:
    """Open a source as the flags say."""
    is_database = args.table and "://" in location
    schema, _, table = args.table.rpartition(".") if is_database else ("", "", "")
    return open_source(
        location,
        table=table or None,
        schema=schema or None,
        sheet=args.sheet,
        encoding=args.encoding,
        ignore=args.ignore,
        key=args.key,
        keep=[name for name in (args.time, args.by) if name],
    )


def _is_series(detector: Any) -> bool:
    return hasattr(detector, "expected")


def _sample(rows: Source, is_series: bool) -> pd.DataFrame:
    """Return the rows to learn from: all of a small table, and all of a time series."""
    size = min(_SAMPLE_ROWS, max(5000, _SAMPLE_CELLS // len(rows.layout.columns)))
    return sample_rows(rows, 10**12 if is_series else size)


def _learn(training: pd.DataFrame, rows: Source, args: Namespace, notes: Notes) -> Any:
    """Fit the detector that the flags ask for. Labels are of the source's ``rows``."""
    notes.progress("Learning (the first run after an install also compiles)")
    named = [args.time, args.by, *dict(args.kind)]
    if unknown := [name for name in named if name and name not in training]:
        raise ValueError(
            f"The table has no {name_columns(unknown)} to judge. It has "
            f"{name_columns(training.columns)}."
        )
    if args.time:
        return skoutlier.TimeSeriesDetector(time=args.time, by=args.by).fit(training)
    kinds = dict(args.kind)
    if serial := [
        name
        for name in training
        if name not in kinds and _has_serial_dates(training[name])
    ]:
        kinds |= dict.fromkeys(serial, "date")
        notes.add(
            f"Read {name_columns(serial)} as a spreadsheet's dates (45292 is 2024-01-01). "
            f"If that is wrong, add --kind {serial[0]}=number."
        )
    detector = skoutlier.AutoDetector(
        novelty=args.novelty, column_kinds=kinds or None, random_state=0
    )
    if not args.labels:
        return detector.fit(training)
    labelled, is_outlier = labelled_rows(rows, args)
    if not args.reference:  # A labelled row of the sample counts once.
        training = training.drop(labelled.index, errors="ignore")
    y = pd.Series([None] * len(training) + is_outlier, dtype=object)
    training = pd.concat([training, labelled[training.columns]])
    order = training.index.argsort(kind="stable")  # A counter shows in the rows' order.
    feedback = skoutlier.FeedbackDetector(detector, random_state=0)
    return feedback.fit(training.iloc[order], y.iloc[order].to_numpy())


def _has_serial_dates(cells: pd.Series) -> bool:
    """Whether numbers evenly fill a period of a spreadsheet's days from 2009 to 2034."""
    some = pd.to_numeric(
        cells.iloc[:: 1 + len(cells) // 200].dropna().astype(str), errors="coerce"
    )
    if not some.between(40_000, 49_000).mean() > 0.95 or some.nunique() < 20:
        return False
    low, q1, q3, high = some.quantile([0.03, 0.25, 0.75, 0.97])
    return bool(high - low < 2.5 * (q3 - q1))


def _judge_series(
    table: pd.DataFrame, columns: list[Any], detector: Any, limit: int, top: int | None
) -> Judged:
    """Judge a time series whole, since a row's score depends on the rows before it."""
    n_flagged = int((detector.predict(table[columns]) == -1).sum())
    reasons = detector.reasons(
        table[columns], min(limit, n_flagged) if top is None else top
    )
    return Judged(reasons, table.loc[reasons.index], len(table), n_flagged)


def _known_columns(
    known: list[Any], given: list[Any], owner: str, notes: Notes
) -> list[Any]:
    """Require the columns that were learnt from, in any order."""
    if missing := [name for name in known if name not in given]:
        raise ValueError(f"The table lacks the {owner}'s {name_columns(missing)}.")
    if extra := [name for name in given if name not in known]:
        notes.add(f"Not judged, as the {owner} lacks it: {name_columns(extra)}.")
    return known


def _kinds(detector: Any, table: pd.DataFrame) -> dict[str, str]:
    """Return each column's kind, from the detector or from the one that it wraps."""
    if _is_series(detector):
        by = detector.by if isinstance(detector.by, list) else [detector.by]
        roles = dict.fromkeys(detector.periods_.columns, "number")
        roles |= dict.fromkeys(by, "series") | {detector.time: "time"}
        return {name: roles.get(name, "id") for name in table.columns}
    while not hasattr(detector, "column_kinds_") and hasattr(detector, "estimator_"):
        detector = detector.estimator_
    kinds = getattr(detector, "column_kinds_", ["number"] * table.shape[1])
    return dict(zip(table.columns, kinds, strict=True))

"""Fuzz the parsers: ``python -m tests.tables.fuzz_parsers numbers -max_total_time=90``.

It needs atheris. The parts are numbers, durations, dates and learning. Add each input
that it finds to ``test_parsers.py``.
"""

import sys
import warnings

import atheris

with atheris.instrument_imports(include=["skoutlier", "dateutil", "_strptime"]):
    from tests.tables import test_parsers


def main():
    part = sys.argv.pop(1)
    warnings.simplefilter("error")

    seen = []

    def run(data):
        text = data.decode(errors="replace")
        if part == "learning":
            return test_parsers.assert_learnt(text.split("\n"))
        for column in test_parsers.COLUMNS[part]:
            column.decode(column.read(text))
        seen.append(text)
        if len(seen) == 200:  # Arrow takes as long over one text as over these.
            test_parsers.assert_read_alike(test_parsers.COLUMNS[part], seen)
            test_parsers.assert_read_alike(test_parsers.COLUMNS[part], [text])
            seen.clear()

    atheris.Setup([*sys.argv, "-timeout=5", "-rss_limit_mb=1500"], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()

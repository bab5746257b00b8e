"""The ``skoutlier`` command. See :doc:`/command`."""

import os
import sys
import warnings
from collections.abc import Sequence

from skoutlier.cli.arguments import make_parser
from skoutlier.cli.messages import Notes, describe, without_passwords

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    notes, status = Notes(argv), 0
    try:
        args = make_parser().parse_args(argv)
        notes.progress("Starting")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("ignore", DeprecationWarning)  # Some are both.
            warnings.showwarning = lambda message, *_, **__: notes.add(str(message))
            # scikit-learn takes a second to load, which --help should not wait for.
            from skoutlier.cli import commands

            status = getattr(commands, args.command)(args, notes)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        notes.say(f"skoutlier: error: {without_passwords(describe(error), argv)}")
        return 2
    return status

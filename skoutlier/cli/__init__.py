"""The ``skoutlier`` command. See :doc:`/command`."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

from skoutlier.cli.arguments import make_parser
from skoutlier.cli.messages import Notes, describe, without_passwords

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    is_process = argv is None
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
            status = getattr(_commands(is_process), args.command)(args, notes)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        notes.say(f"skoutlier: error: {without_passwords(describe(error), argv)}")
        return 2
    return status


def _commands(is_process: bool) -> ModuleType:
    """Load the libraries, which take a second that --help should not wait for.

    They stay until the process ends, so the garbage collector need never look at them.
    """
    if is_process:
        gc.disable()
    from skoutlier.cli import commands

    if is_process:
        gc.freeze()
        gc.enable()
    return commands

"""How long Ctrl-C would have to wait."""

import signal
import time

import numpy as np

_BEAT = 0.02


class _Stopped(KeyboardInterrupt):
    """Tells our own interruption from a real one."""


def longest_wait(call, stop_after=np.inf):
    """Run a call, and return the longest gap between runs of a signal handler.

    After ``stop_after`` seconds it is interrupted, and its time to stop counts too.
    """
    beats = [time.perf_counter()]

    def beat(*_):
        beats.append(time.perf_counter())
        if beats[-1] - beats[0] > stop_after:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise _Stopped

    signal.signal(signal.SIGALRM, beat)
    signal.setitimer(signal.ITIMER_REAL, _BEAT, _BEAT)
    try:
        call()
    except _Stopped:
        pass
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return np.diff([*beats, time.perf_counter()]).max()

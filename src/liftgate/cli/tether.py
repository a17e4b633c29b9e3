"""`python -m liftgate.cli.tether MODULE ARGS...` runs a module for as long as its standard input stays open.

The system closes that pipe however the parent ends, SIGKILL included, so the module and its children never
outlive the command that started them.
"""

import os
import runpy
import signal
import sys
import threading

from liftgate.cli.garbage import collect_rarely


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, args=(os.dup(0),), daemon=True).start()
    collect_rarely()
    sys.argv = sys.argv[1:]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)

"""What a command says while it works. It goes to standard error, so results can be piped."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def timed(name: str) -> Iterator[None]:
    """Name a step while it works, on a terminal, and give its time when it ends."""
    started, line = time.perf_counter(), f"  {name:<12}"
    if sys.stderr.isatty():
        print(f"{line}   ...", end="\r", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        say(f"{line}{time.perf_counter() - started:6.1f} s")

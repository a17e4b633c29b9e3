"""The collector's settings, for processes that spend much of their life importing."""

import atexit
import gc


def collect_rarely() -> None:
    """Imports make millions of lasting objects, and searching them again and again takes seconds."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

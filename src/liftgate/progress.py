"""What a command says while it works. It goes to standard error, so results can be piped."""

import sys


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)

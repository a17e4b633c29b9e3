"""Seeds that depend on the step, never on what ran before it."""

import hashlib


def derive_seed(seed: int, *step: object) -> int:
    """A 31-bit seed for one step, such as `derive_seed(seed, "outcomes", fold)`."""
    digest = hashlib.sha256("/".join(map(str, (seed, *step))).encode()).digest()
    return int.from_bytes(digest[:4], "big") >> 1

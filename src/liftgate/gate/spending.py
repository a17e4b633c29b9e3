"""Alpha spending: counts the tries until a promotion, so that neither retries nor time wear the gate down."""

import hashlib

import numpy as np

from liftgate.evaluation.intervals import Result
from liftgate.experiment.identity import Hashes
from liftgate.params.project import Params

NEW_SHARE = 0.2  # of rows, for another try: any fewer could hardly change the answer
SAMPLE_SIZE = 256  # hashes, which tell that share to within about 2.5 points
REMEMBERED = 32  # challengers; an older one counts as a new try, which errs on the safe side
_SHORT = np.uint64(24)  # dropping these bits leaves 40: small in JSON, exact in any reader, and no row's name


class AlphaSpending(Result):
    attempt: int  # this challenger's k
    spent: int  # the highest k since the last promotion
    tried: dict[str, int]  # the latest challengers' k, so that judging one again costs nothing
    sample: tuple[int, ...]  # the lowest row hashes of the last try's table, cut short
    settings: str = ""  # a digest of the last try's params and code
    changed_share: float | None = None  # of the rows, where that is too little for a try and none is made

    def level(self, alpha: float) -> float:
        """These add up to `alpha` over any number of tries."""
        return alpha / (self.attempt * (self.attempt + 1))

    def next_level(self, alpha: float) -> float:
        return self.model_copy(update={"attempt": self.spent + 1}).level(alpha)


def settings_under_test(params: Params) -> str:
    """All but how a decision is reported or approved, and the answers to the checks' questions."""
    answers = {"data": {"before_treatment"}, "checks": {"waive"}, "gate": {"approval"}}
    return params.model_dump_json(exclude={"report": True, "notify": True, "dask": True, **answers})


def next_attempt(spending: AlphaSpending | None, settings: str, row_hashes: Hashes) -> AlphaSpending:
    """The count with this run in it. `settings` covers all but the rows that a test's result depends on."""
    hashes = np.sort(row_hashes)
    short, settings = hashes >> _SHORT, _digest(settings.encode())
    name = _digest(settings.encode() + hashes.tobytes())
    earlier = spending or AlphaSpending(attempt=0, spent=0, tried={}, sample=())
    same_settings = name not in earlier.tried and settings == earlier.settings
    if same_settings and (changed := _changed_share(earlier, short)) < NEW_SHARE:
        return earlier.model_copy(update={"attempt": earlier.spent + 1, "changed_share": changed})
    attempt = earlier.tried.get(name, earlier.spent + 1)
    return AlphaSpending(
        attempt=attempt,
        spent=max(attempt, earlier.spent),
        tried=dict(sorted({**earlier.tried, name: attempt}.items(), key=lambda item: item[1])[-REMEMBERED:]),
        sample=tuple(short[:SAMPLE_SIZE].tolist()),
        settings=settings,
    )


def _changed_share(spending: AlphaSpending, short: Hashes) -> float:
    """The larger of the shares that are new and that are gone, among hashes as low as the sample's."""
    if len(spending.sample) == SAMPLE_SIZE:
        short = short[short <= spending.sample[-1]]
    kept = np.isin(short, np.array(spending.sample, np.uint64)).sum()
    return float(1 - kept / max(len(short), len(spending.sample)))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]

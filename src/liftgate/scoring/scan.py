"""One pass over a file, keeping only what ranking and the warnings need."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from liftgate.causal.model import UpliftModel
from liftgate.errors import InputError
from liftgate.experiment.identity import mix
from liftgate.io.read import open_table, read_batches
from liftgate.io.sources import parquet_parts
from liftgate.io.tables import require_size
from liftgate.params.data import Reading
from liftgate.policy.policy import Policy
from liftgate.policy.units import Units

_BATCH_CELLS = 4_000_000
_SAMPLE_CELLS = 2_000_000
_SAMPLE_ROWS = 20_000  # enough to see any drift that matters

MapParts = Callable[[Callable[[Path], Any], list[Path]], Iterable[Any]]


@dataclass(frozen=True)
class ScannedFile:
    units: Units
    sample: pd.DataFrame  # rows drawn evenly from the whole file, indexed by random draws
    unseen: Counter[str]  # by feature, the rows whose category the model did not learn

    @classmethod
    def of(cls, policy: Policy, frame: pd.DataFrame) -> "ScannedFile":
        unseen = Counter(policy.model.unseen(frame) if isinstance(policy.model, UpliftModel) else {})
        units = policy.units(frame)
        draws = mix(mix(frame.index.to_numpy(np.uint64)) ^ units.hashes)
        return cls(units, _thinned(frame.set_axis(draws)), unseen)

    @classmethod
    def joined(cls, parts: Iterable["ScannedFile | None"]) -> "ScannedFile | None":
        sample, unseen = pd.DataFrame(), Counter[str]()

        def each_units() -> Iterator[Units]:
            nonlocal sample
            for scanned in filter(None, parts):
                sample = _thinned(pd.concat([sample, scanned.sample])) if len(sample) else scanned.sample
                unseen.update(scanned.unseen)
                yield scanned.units

        units = Units.joined(each_units())
        return None if units is None else cls(units, sample, unseen)


def scan_file(policy: Policy, source: Path, reading: Reading, map_parts: MapParts | None) -> ScannedFile:
    """`map_parts` may scan the files of a Parquet folder elsewhere, as long as it keeps their order."""
    one = partial(_scan_part, policy, source.absolute(), reading)
    if map_parts and (parts := parquet_parts(source.absolute())):
        require_size([open_table(source, reading)])
        scanned = ScannedFile.joined(map(_raise_refusal, map_parts(partial(_keep_refusal, one), parts)))
    else:
        scanned = one(None)
    if scanned is None:
        raise InputError(f"{source} has no rows to score. Export it again.")
    pa.default_memory_pool().release_unused()  # ranking needs the room, and NumPy cannot draw on this pool
    return scanned


def _scan_part(policy: Policy, source: Path, reading: Reading, part: Path | None) -> ScannedFile | None:
    """One file of a Parquet folder, or with no `part` the whole source. None if it has no rows."""
    types, optional = policy.columns
    rows = _BATCH_CELLS // max(len(types), 16)
    batches = read_batches(source, types, reading, rows, optional, part=part)
    return ScannedFile.joined(ScannedFile.of(policy, frame) for frame in batches)


def _keep_refusal(scan_part: Callable[[Path], ScannedFile | None], part: Path) -> ScannedFile | str | None:
    """A refusal may quote a cell, so it travels as a result: a task's errors are kept on a server."""
    try:
        return scan_part(part)
    except InputError as error:
        return str(error)


def _raise_refusal(result: ScannedFile | str | None) -> ScannedFile | None:
    if isinstance(result, str):
        raise InputError(result)
    return result


def _thinned(frame: pd.DataFrame) -> pd.DataFrame:
    most = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(frame.shape[1], 1))
    return frame if len(frame) <= most else frame.iloc[np.argpartition(frame.index.to_numpy(), most)[:most]]

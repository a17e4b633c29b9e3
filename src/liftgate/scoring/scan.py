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
from liftgate.params.targeting import TargetingParams
from liftgate.policy.units import Estimator, Units, columns_read

_BATCH_CELLS = 4_000_000
_SAMPLE_CELLS = 2_000_000
_SAMPLE_ROWS = 20_000  # enough to see any drift that matters

MapParts = Callable[[Callable[[Path], Any], list[Path]], Iterable[Any]]


@dataclass(frozen=True)
class ScannedFile:
    units: Units
    sample: pd.DataFrame  # rows drawn evenly from the whole file, indexed by their lots
    unseen: Counter[str]  # by feature, the rows whose category the model did not learn

    @classmethod
    def of(cls, model: Estimator, frame: pd.DataFrame, params: TargetingParams) -> "ScannedFile":
        unseen = Counter(model.unseen(frame) if isinstance(model, UpliftModel) else {})
        units = Units.of(model, frame, params)
        lots = mix(mix(frame.index.to_numpy(np.uint64)) ^ units.hashes)
        return cls(units, _thinned(frame.set_axis(lots)), unseen)

    @classmethod
    def joined(cls, surveys: Iterable["ScannedFile | None"]) -> "ScannedFile | None":
        sample, unseen = pd.DataFrame(), Counter[str]()

        def each_units() -> Iterator[Units]:
            nonlocal sample
            for survey in filter(None, surveys):
                sample = _thinned(pd.concat([sample, survey.sample])) if len(sample) else survey.sample
                unseen.update(survey.unseen)
                yield survey.units

        units = Units.joined(each_units())
        return None if units is None else cls(units, sample, unseen)


def scan_file(
    model: Estimator, source: Path, reading: Reading, params: TargetingParams, map_parts: MapParts | None
) -> ScannedFile:
    """`map_parts` may survey the files of a Parquet folder elsewhere, as long as it keeps their order."""
    one = partial(_survey_part, model, source.absolute(), reading, params)
    if map_parts and (parts := parquet_parts(source.absolute())):
        require_size([open_table(source, reading)])
        survey = ScannedFile.joined(map(_raise_refusal, map_parts(partial(_keep_refusal, one), parts)))
    else:
        survey = one(None)
    if survey is None:
        raise InputError(f"{source} has no rows to score. Export it again.")
    pa.default_memory_pool().release_unused()  # ranking needs the room, and NumPy cannot draw on this pool
    return survey


def _survey_part(
    model: Estimator, source: Path, reading: Reading, params: TargetingParams, part: Path | None
) -> ScannedFile | None:
    """One file of a Parquet folder, or with no `part` the whole source. None if it has no rows."""
    types, optional = columns_read(model, params)
    rows = _BATCH_CELLS // max(len(types), 16)
    batches = read_batches(source, types, reading, rows, optional, part=part)
    return ScannedFile.joined(ScannedFile.of(model, frame, params) for frame in batches)


def _keep_refusal(survey_part: Callable[[Path], ScannedFile | None], part: Path) -> ScannedFile | str | None:
    """A refusal may quote a cell, so it travels as a result: a task's errors are kept on a server."""
    try:
        return survey_part(part)
    except InputError as error:
        return str(error)


def _raise_refusal(result: ScannedFile | str | None) -> ScannedFile | None:
    if isinstance(result, str):
        raise InputError(result)
    return result


def _thinned(frame: pd.DataFrame) -> pd.DataFrame:
    most = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(frame.shape[1], 1))
    return frame if len(frame) <= most else frame.iloc[np.argpartition(frame.index.to_numpy(), most)[:most]]

"""A measured campaign as the next file to train on."""

import gzip
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from liftgate.errors import InputError
from liftgate.evaluation.aipw import Floats
from liftgate.experiment.events import as_events
from liftgate.experiment.roles import ASSIGNED, PROPENSITY
from liftgate.io.access import guard
from liftgate.io.files import replacing
from liftgate.io.headers import header_key, select
from liftgate.io.read import read_header
from liftgate.io.sources import is_parquet, parquet_parts
from liftgate.io.writing import write_csv
from liftgate.measuring.files import ListFile, Measured, has_column
from liftgate.measuring.sent import probability_columns
from liftgate.params.data import ColumnType, DataParams, Reading
from liftgate.scoring.manifest import digest


def save_training_file(listed: ListFile, measured: Measured, export: Path, target: Path) -> int:
    """Write it, and return its rows. It never replaces other content, which may be an earlier campaign."""
    frame = _training_frame(listed, measured)
    reading = listed.roles if isinstance(listed.roles, Reading) else Reading()
    sources = [listed.source()[0], export]
    with replacing(target) as partial:
        partial.touch()
        guard(partial, [part for one in sources for part in (parquet_parts(one) if one.is_dir() else [one])])
        if is_parquet(target):
            pq.write_table(pa.Table.from_pandas(frame, preserve_index=False), partial)
        else:
            _write_text(frame, partial, reading)
        if target.exists() and digest(target) != digest(partial):
            raise InputError(f"{target} exists, and holds something else. Remove it, or give another name.")
    return len(frame)


def _training_frame(listed: ListFile, measured: Measured) -> pd.DataFrame:
    """The input's columns as they were scored, and the campaign's own under the names that params give."""
    roles, scores, sent = measured.sent.roles, measured.scores, measured.sent
    prefix = roles.propensity or PROPENSITY
    added: dict[str, object] = {roles.treatment: scores[ASSIGNED]}
    added |= {prefix + name[len(PROPENSITY) :]: scores[name] for name in probability_columns(scores.columns)}
    added |= sent.outcomes
    if roles.event is not None:
        added[roles.outcome] = _as_words(sent.outcomes[roles.outcome], measured)
    if roles.dose and roles.dose not in added:
        last = np.full(len(sent.join.counts) + 1, -1)
        last[sent.join.listed] = np.arange(len(measured.outcomes))
        added[roles.dose] = measured.outcomes[roles.dose].array.take(last[sent.join.units], allow_fill=True)
    header = read_header(*listed.source(), [str(roles.id)])
    added |= _labels_lacking(listed, header)
    stale = {*map(header_key, (*added, *probability_columns(header), ASSIGNED, str(roles.id)))}
    # Numbers and dates are parsed now, since the input may have been written unlike the training data.
    typed: dict[str, ColumnType] = dict.fromkeys(listed.money.money_columns, "number")
    if isinstance(roles, DataParams):
        typed |= {item.name: item.type for item in roles.features if item.type != "category"}
    if roles.date:
        typed[roles.date] = "date"
    kinds = {header_key(name): kind for name, kind in typed.items()}
    types = {name: kinds.get(header_key(name)) for name in header if header_key(name) not in stale}
    frame = listed.input_columns({str(roles.id): "text", **types}, scores[str(roles.id)])
    for name, values in added.items():
        frame[name] = values
    if isinstance(roles, DataParams):
        features = [item.name for item in roles.features if item.name not in roles.exclude]
        select(frame, [*features, *roles.strata, *filter(None, [listed.roles.cluster])])
    return frame if sent.known.all() else frame[sent.known]


def _labels_lacking(listed: ListFile, header: Sequence[str]) -> dict[str, object]:
    """The date and the campaign, where a run needs them. A name that `score` was given always counts."""
    roles, labels = listed.roles, dict[str, object]()
    name = (listed.manifest and listed.manifest.options.campaign) or str(listed.day)
    if roles.campaign and (name != str(listed.day) or not has_column(header, roles.campaign)):
        labels[roles.campaign] = name
    if roles.date:  # which may be the campaign's column too
        labels.pop(roles.date, None)
        if not has_column(header, roles.date):
            labels[roles.date] = pd.Timestamp(listed.day)
    return labels


def _as_words(y: Floats, measured: Measured) -> pd.Categorical:
    roles = measured.sent.roles
    spellings = measured.outcomes[roles.outcome].dropna().drop_duplicates()
    words = dict(zip(as_events(spellings, str(roles.event)).tolist(), spellings, strict=True))
    if 0 not in words:
        raise InputError(
            f"Training needs the word for a {roles.outcome!r} that is not {roles.event!r}, and the outcomes "
            "never use it. Export everyone's outcome."
        )
    return pd.Categorical.from_codes(np.nan_to_num(y, nan=-1).astype(np.int8), [words[0], words[1]])


def _write_text(frame: pd.DataFrame, target: Path, reading: Reading) -> None:
    """With the dates and the encoding that the project reads."""
    dates = {
        name: frame[name].dt.strftime(reading.date_format or "%Y-%m-%d")
        for name in frame.columns
        if frame[name].dtype.kind == "M"
    }
    table = pa.Table.from_pandas(frame.assign(**dates), preserve_index=False)
    write_csv([table], target)
    if reading.encoding != "utf-8":
        opened = gzip.open if target.suffix.lower() == ".gz" else open
        with replacing(target) as partial, opened(target, "rt", encoding="utf-8", newline="") as source:
            shutil.copy(target, partial)  # for its permissions
            with opened(partial, "wt", encoding=reading.encoding, newline="") as recoded:
                shutil.copyfileobj(source, recoded)

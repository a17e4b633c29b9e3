"""The bodies of MLflow's scoring protocol."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_core import from_json, to_json

from liftgate.errors import InputError, listing
from liftgate.io.read import read_batches
from liftgate.policy.requests import Responder

JSON, CSV = "application/json", "text/csv"
MAX_BYTES = 32 * 2**20
MAX_ROWS = 100_000
_FORMATS = ("dataframe_split", "dataframe_records", "instances", "inputs")


class TooLargeError(InputError):
    def __init__(self) -> None:
        super().__init__(
            f"A request holds at most {MAX_ROWS:,} rows and {MAX_BYTES >> 20} MiB. "
            "Split it, or use `liftgate score`."
        )


def respond(responder: Responder, body: bytes, media_type: str) -> bytes:
    request = _from_csv(responder, body) if media_type == CSV else _from_json(body)
    columns = {name: values.tolist() for name, values in responder.scores(request).columns().items()}
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return to_json({"predictions": records}, inf_nan_mode="null", fallback=_as_json)


def _as_json(value: object) -> str | None:
    return None if value is pd.NA else str(value)


def _from_json(body: bytes) -> object:
    try:
        message = from_json(body)
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None
    given = [name for name in _FORMATS if name in message] if isinstance(message, dict) else []
    if len(given) != 1:
        has = f" It has {listing(message)}." if isinstance(message, dict) and message else ""
        raise InputError(f"The body must be an object with exactly one of {listing(_FORMATS)}.{has}")
    if message.get("params"):
        raise InputError("'params' is not used: money and limits come from params.yaml. Remove it.")
    request = _from_split(message[given[0]]) if given == ["dataframe_split"] else message[given[0]]
    if not request or not isinstance(request, list | dict):
        raise InputError(f"{given[0]!r} holds no rows. Give a list of records, or an object of columns.")
    for values in request.values() if isinstance(request, dict) else [request]:
        if isinstance(values, list) and len(values) > MAX_ROWS:
            raise TooLargeError
    return request


def _from_split(split: Any) -> dict[str, tuple[Any, ...]]:
    columns, rows = (split.get("columns"), split.get("data")) if isinstance(split, dict) else (None, None)
    if not isinstance(columns, list) or not isinstance(rows, list):
        raise InputError("'dataframe_split' needs a list of names in 'columns' and a list of rows in 'data'.")
    if len(rows) > MAX_ROWS:
        raise TooLargeError
    names = pd.Index([str(name) for name in columns], dtype=object)
    if names.has_duplicates:
        raise InputError(f"'columns' repeats {listing(names[names.duplicated()])}. Name each column once.")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise InputError(
                f"Row {number} of 'data' is not a list of {len(names)} values, as 'columns' has."
            )
    return dict(zip(names, zip(*rows, strict=True), strict=False))


def _from_csv(responder: Responder, body: bytes) -> pd.DataFrame:
    """Through the reader of files, so that text means here what it means to `liftgate score`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "request.csv")
        path.write_bytes(body)
        utf8 = responder.reading.model_copy(update={"encoding": "utf-8"})
        frame = next(read_batches(path, responder.types, utf8, MAX_ROWS + 1, responder.optional), None)
    if frame is None:
        raise InputError("The CSV body has a header and no rows. Add some.")
    if len(frame) > MAX_ROWS:
        raise TooLargeError
    return frame

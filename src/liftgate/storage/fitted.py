"""Fitted things on disk: JSON for their structure, .npz for their arrays, skops for users' estimators.

Nothing is pickled, and a file never chooses the class that it is loaded into: the caller's type and the
annotations of its fields do.
"""

import dataclasses
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import BaseModel

from liftgate.errors import InputError, LiftgateError
from liftgate.io.files import read_json, replacing, write_json
from liftgate.migrations import current_format, migrate
from liftgate.storage.estimators import load_estimators, save_estimators
from liftgate.storage.names import stored_names

STRUCTURE, ARRAYS, ESTIMATORS = "model.json", "arrays.npz", "estimators.skops"

Thing = TypeVar("Thing")


def save(thing: object, folder: Path) -> None:
    """Write a fitted dataclass as `folder`, whole or not at all."""
    with replacing(folder) as partial:
        write(thing, partial)


def write(thing: object, folder: Path) -> None:
    """Write into a new folder."""
    files = _Writer()
    content = files.encode(thing, type(thing))
    write_json(folder / STRUCTURE, {"format": current_format("model"), "content": content})
    # One long array for each type: a model has thousands of small ones.
    joined: dict[str, Any] = {name: np.concatenate(parts) for name, parts in sorted(files.arrays.items())}
    np.savez(folder / ARRAYS, **joined)
    if files.estimators:
        save_estimators(files.estimators, folder / ESTIMATORS)


def load(kind: type[Thing], folder: Path, trusted: Sequence[str] = ()) -> Thing:
    """`trusted` names further types that skops may build for users' estimators."""
    if not (folder / STRUCTURE).is_file():
        raise InputError(f"There is no saved model in {folder}. Name the folder that holds {STRUCTURE}.")
    with reading(folder):
        stored = migrate("model", read_json(folder / STRUCTURE), f"The model in {folder}")
        with np.load(folder / ARRAYS, allow_pickle=False) as archive:
            arrays = dict(archive)
        estimators = load_estimators(folder / ESTIMATORS, trusted) if (folder / ESTIMATORS).exists() else []
        thing: Thing = _Reader(arrays, estimators).decode(stored["content"], kind)
    return thing


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turn what a damaged file raises into a message."""
    try:
        yield
    except LiftgateError:
        raise
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(
            f"The model in {folder} is damaged ({type(error).__name__}). Restore it, or fit it again."
        ) from error


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, list[np.ndarray[Any, Any]]] = {}
        self.estimators: list[Any] = []
        self._sizes: dict[str, int] = {}

    def encode(self, value: Any, annotation: Any) -> Any:
        if annotation is Any:
            self.estimators.append(value)
            return len(self.estimators) - 1
        if isinstance(value, np.ndarray):
            name, start = value.dtype.name, self._sizes.get(value.dtype.name, 0)
            self.arrays.setdefault(name, []).append(value.ravel())
            self._sizes[name] = start + value.size
            return f"{name} {start} {'x'.join(map(str, value.shape))}"
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json", context={"estimators": self.estimators})
        if hasattr(value, "to_dict"):
            return value.to_dict()
        if dataclasses.is_dataclass(value):
            kind: type = type(value)
            return {
                key: self.encode(getattr(value, field.name), field.hint)
                for key, field in _fields(kind).items()
            }
        if isinstance(value, dict):
            return {key: self.encode(item, None) for key, item in value.items()}
        if isinstance(value, tuple):
            return [self.encode(item, None) for item in value]
        return value.item() if isinstance(value, np.generic) else value


@dataclasses.dataclass(frozen=True)
class _Reader:
    arrays: dict[str, np.ndarray[Any, Any]]
    estimators: list[Any]

    def decode(self, value: Any, annotation: Any) -> Any:
        origin, parts = get_origin(annotation), get_args(annotation)
        if annotation is Any:
            return self.estimators[value]
        if origin in (Union, UnionType):
            return None if value is None else self.decode(value, next(p for p in parts if p is not NoneType))
        if origin is tuple:
            kinds = [parts[0]] * len(value) if parts[-1] is ... else parts
            return tuple(self.decode(item, kind) for item, kind in zip(value, kinds, strict=True))
        if origin is dict:
            return {key: self.decode(item, parts[1]) for key, item in value.items()}
        if origin is Literal or annotation in (bool, int, float, str):
            return value
        if origin is not None:
            name, start, sizes = value.split()
            shape = [int(size) for size in sizes.split("x")]
            return self.arrays[name][int(start) :][: int(np.prod(shape))].reshape(shape)
        if issubclass(annotation, BaseModel):
            return annotation.model_validate(value, context={"estimators": self.estimators})
        if hasattr(annotation, "from_dict"):
            return annotation.from_dict(value)
        fields = _fields(annotation)
        return annotation(
            **{fields[key].name: self.decode(item, fields[key].hint) for key, item in value.items()}
        )


class _Field(NamedTuple):
    name: str
    hint: Any


@cache
def _fields(kind: type) -> dict[str, _Field]:
    """By stored name. What one stage saves for the next lasts no longer than the code, so is not listed."""
    hints, keys = get_type_hints(kind), stored_names(kind.__name__)
    names = [field.name for field in dataclasses.fields(kind)]
    return {keys.get(name, name): _Field(name, hints[name]) for name in names}

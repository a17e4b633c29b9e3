"""The record that is written beside each file of scores."""

import hashlib
from datetime import UTC, date, datetime
from importlib.metadata import version as installed_version
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from liftgate.io.sources import parquet_parts
from liftgate.params.data import Reading
from liftgate.params.targeting import TargetingParams
from liftgate.scoring.summary import Totals

MANIFEST_FORMAT = 1


class FileRecord(BaseModel):
    path: str
    sha256: str


class Options(TargetingParams):
    explore: float | None
    holdback: float | None = None
    campaign: str | None


class Manifest(BaseModel):
    """How a file of scores was made, in enough detail to make it again. It holds no id and no row."""

    model_config = ConfigDict(frozen=True)

    format: int = MANIFEST_FORMAT
    time: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    liftgate: str = Field(default_factory=lambda: installed_version("liftgate"))
    today: date  # the day of scoring, from which date features count back
    name: str
    version: int | None  # of the model; None for the untargeted policy
    binary: bool | None = None  # whether the model's outcome is yes or no
    input: FileRecord
    output: FileRecord
    options: Options
    reading: Reading
    segment_thresholds: dict[str, float]
    totals: Totals
    notices: list[str]


def manifest_path(target: Path) -> Path:
    return target.with_name(f"{target.name}.manifest.json")


def digest(path: Path) -> str:
    """A file's SHA-256. A folder's covers its files and their paths, which may hold columns."""
    if path.is_dir():
        lines = (f"{digest(part)}  {part.relative_to(path).as_posix()}\n" for part in parquet_parts(path))
        return hashlib.sha256("".join(lines).encode()).hexdigest()
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()

"""From a file of units to a file of scores."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from liftgate.data.sources import find_files, parquet_parts
from liftgate.errors import InputError, OutageError
from liftgate.files import replacing, write_json
from liftgate.params.data import Reading
from liftgate.project import Project
from liftgate.registry.champion import load_scorer
from liftgate.scoring.summary import Totals, notices
from liftgate.scoring.survey import MapParts, survey_file
from liftgate.scoring.write import require_writable, write_scores
from liftgate.targeting.table import decide, require_sound, with_options
from liftgate.targeting.untargeted import as_estimator

MANIFEST_FORMAT = 1


class FileRecord(BaseModel):
    path: str
    sha256: str  # of a folder: of its files' digests, in order


class Manifest(BaseModel):
    """How a file of scores was made. It holds no id and no row."""

    model_config = ConfigDict(frozen=True)

    format: int = MANIFEST_FORMAT
    time: datetime
    liftgate: str
    name: str
    version: int | None  # of the model; None for the untargeted policy
    input: FileRecord
    output: FileRecord
    options: dict[str, Any]
    segment_thresholds: dict[str, float]
    totals: Totals
    notices: list[str]


def manifest_path(target: Path) -> Path:
    return target.with_name(f"{target.name}.manifest.json")


def score_file(
    project: Project,
    source: Path,
    target: Path,
    *,
    reading: Reading | None = None,
    version: int | None = None,
    explore: float | None = None,
    campaign: str | None = None,
    map_parts: MapParts = map,
    **options: Any,
) -> Manifest:
    """Score with the champion's estimates and today's params. `options` override those under `targeting`."""
    require_writable(target)
    _spare_the_data(project, source, target)
    params = with_options(project.params.targeting, options)
    scorer = load_scorer(project, version)
    model = as_estimator(scorer.model, project.params)
    require_sound(model, params, explore)
    campaign = None if explore is None else campaign or str(date.today())
    survey = survey_file(model, source, reading or project.params.data, params, map_parts)
    with ThreadPoolExecutor(1) as pool:
        source_digest = pool.submit(_digest, source)
        scores = decide(model, survey.units, params, explore=explore, campaign=campaign)
        totals = Totals.of(scores)
        said = [*filter(None, [scorer.notice]), *notices(scores, survey, totals, explore)]
        try:
            with replacing(target) as partial:
                write_scores(scores, partial)
                manifest = Manifest(
                    time=datetime.now(UTC).replace(microsecond=0),
                    liftgate=installed_version("liftgate"),
                    name=project.params.name,
                    version=scorer.version,
                    input=FileRecord(path=str(source), sha256=source_digest.result()),
                    output=FileRecord(path=str(target), sha256=_digest(partial)),
                    options={**params.model_dump(), "explore": explore, "campaign": campaign},
                    segment_thresholds=dict(
                        zip(("uplift", "baseline"), model.calibration.thresholds(params), strict=True)
                    ),
                    totals=totals,
                    notices=said,
                )
            write_json(manifest_path(target), manifest.model_dump(mode="json"))
        except OSError as error:
            raise OutageError(f"{target} cannot be written: {error.strerror or error}.") from error
    return manifest


def _spare_the_data(project: Project, source: Path, target: Path) -> None:
    try:
        training = find_files(project.params.data.path, project.root)
    except InputError:
        training = []  # scoring does without it
    for table in (source, *training):
        same = table.exists() and target.exists() and table.samefile(target)
        if same or target.resolve().is_relative_to(table.resolve()):
            what = "input" if table is source else "training data"
            raise InputError(f"Writing {target} would overwrite the {what}. Give --out another name.")


def _digest(path: Path) -> str:
    if path.is_dir():
        return hashlib.sha256("".join(map(_digest, parquet_parts(path))).encode()).hexdigest()
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()

"""From a file of units to a file of scores."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import Any

from liftgate.errors import InputError, OutageError
from liftgate.experiment.clock import machine_day
from liftgate.io.access import guard
from liftgate.io.files import replacing, write_json
from liftgate.io.sources import find_files, parquet_parts
from liftgate.params.data import Reading
from liftgate.params.load import parse
from liftgate.params.targeting import TargetingParams
from liftgate.policy.policy import Policy
from liftgate.project import Project
from liftgate.registry.champion import load_scorer
from liftgate.scoring.feed import refuse_broken_feed
from liftgate.scoring.manifest import FileRecord, Manifest, Options, digest, manifest_path
from liftgate.scoring.scan import MapParts, scan_file
from liftgate.scoring.summary import Totals, notices
from liftgate.scoring.write import require_writable, write_scores


def score_file(
    project: Project,
    source: Path,
    target: Path,
    *,
    reading: Reading | None = None,
    version: int | None = None,
    explore: float | None = None,
    holdback: float | None = None,
    campaign: str | None = None,
    today: date | None = None,
    force: bool = False,
    map_parts: MapParts | None = None,
    **options: Any,
) -> Manifest:
    """Score with the champion's estimates and today's params. `options` override those under `targeting`."""
    require_writable(target)
    _spare_the_data(project, source, target)
    params = parse(TargetingParams, project.params.targeting.model_dump() | options, "targeting")
    reading, scorer = reading or project.params.data, load_scorer(project, version)
    today = today or machine_day()  # once, so that scoring across midnight has one day
    campaign = campaign if explore is None and holdback is None else campaign or str(today)
    policy = Policy(
        scorer.model,
        params,
        running=scorer.running,
        guardrails=project.params.data.guardrails,
        average_rises=scorer.average_rises,
        explore=explore,
        holdback=holdback,
        campaign=campaign,
        today=today,
        version=scorer.version,
    )
    scanned = scan_file(policy, source, reading, map_parts)
    if not force:
        refuse_broken_feed(policy, scanned)
    with ThreadPoolExecutor(1) as pool:
        source_digest = pool.submit(digest, source)
        scores = policy.decide(scanned.units)
        totals = Totals.of(scores)
        try:
            with replacing(target) as partial:
                partial.touch()
                guard(partial, parquet_parts(source) if source.is_dir() else [source])
                write_scores(scores, partial)
                manifest = Manifest(
                    today=today,
                    name=project.params.name,
                    version=scorer.version,
                    binary=None if scorer.version is None else scorer.model.calibration.binary,
                    input=FileRecord(path=str(source), sha256=source_digest.result()),
                    output=FileRecord(path=str(target), sha256=digest(partial)),
                    options=Options(
                        **params.model_dump(), explore=explore, holdback=holdback, campaign=campaign
                    ),
                    reading=reading,
                    segment_thresholds=scorer.model.calibration.thresholds(params)._asdict(),
                    totals=totals,
                    notices=[*filter(None, [scorer.notice]), *notices(scores, scanned, totals, explore)],
                )
                manifest_path(target).unlink(missing_ok=True)  # so that none ever describes other scores
            write_json(manifest_path(target), manifest.model_dump(mode="json"))
        except OSError as error:
            raise OutageError(f"{target} cannot be written: {error.strerror or error}.") from error
    return manifest


def is_trained_on(project: Project, file: Path) -> bool:
    """Whether `data.path` matches the file, which need not exist yet."""
    return file.resolve().match(os.path.normpath(project.root / Path(project.params.data.path).expanduser()))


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
    if is_trained_on(project, target):
        raise InputError(
            f"{target} matches data.path, so the next run would train on it. Give --out another name."
        )

"""The true profit of following `liftgate score` after `init` and `run`, beside a LightGBM script's.

Each result is appended to a file, so a run can be resumed, or split between processes by worlds or draws.
The docs are written once the file holds every draw of every world for the present source.
"""

import argparse
import hashlib
import inspect
import io
import json
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from benchmarks.publish import (
    ROOT,
    Headline,
    markdown_table,
    publish,
    publish_headlines,
    published,
    published_table,
)
from benchmarks.retail_worlds import (
    AUDIENCE,
    CAMPAIGN,
    CONTROL,
    ID,
    NO_EFFECT,
    SET_ASIDE,
    TREATMENT,
    WORLDS,
    Draw,
)
from liftgate.cli.main import execute
from liftgate.cli.prefect_server import prefect_server
from liftgate.pipeline.stamp import Stamp
from liftgate.project import Project

PAGE, DRAWS, RESULTS = "benchmarks.md", range(10), ROOT / "build" / "profit.jsonl"
OPEN = [name for name in WORLDS if name not in SET_ASIDE]
ALL, UNMEASURED = "all", "Not yet measured."
BLOCKED = 3  # the exit status of a run that a check stopped


def command(*arguments: object, allow: Collection[int] = ()) -> None:
    """A command in this process, which saves its imports."""
    said = io.StringIO()
    try:
        with redirect_stdout(said), redirect_stderr(said):
            execute([str(argument) for argument in arguments])
    except SystemExit as ended:
        if ended.code and ended.code not in allow:
            raise RuntimeError(f"liftgate {arguments[0]} failed:\n{said.getvalue()}") from ended


def scored_list(*options: object) -> np.ndarray:
    command("score", "customers.parquet", "--out", "scores.parquet", *options)
    scores = pd.read_parquet("scores.parquet")
    return np.where(scores["treat"], scores["arm"], CONTROL)


def follow_liftgate(draw: Draw) -> dict[str, object]:
    """A new project on default settings. `model` is what its version earns, whether promoted or not."""
    world, started = draw.world, time.process_time()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        draw.campaign.to_csv("campaign.csv", index=False)
        draw.customers.to_parquet("customers.parquet")
        roles = ["--treatment", TREATMENT, "--outcome", world.outcome, "--id", ID]
        roles += ["--lower-is-better"] * world.lower_is_better
        roles += ["--campaign", CAMPAIGN] * (CAMPAIGN in draw.campaign)
        command("init", ".", "--data", "campaign.csv", *roles)
        params = YAML().load(Path("params.yaml"))
        params["targeting"].update(world.targeting)
        YAML().dump(params, Path("params.yaml"))
        command("run", allow=[BLOCKED])
        summary = json.loads(Path("reports/summary.json").read_bytes())
        version, promoted = summary["version"], summary["champion"] is not None
        profit = draw.profit(scored_list()) if version else 0.0  # a blocked first run leaves no list
        model = draw.profit(scored_list("--version", version)) if version and not promoted else profit
    return {
        "liftgate": profit,
        "model": model,
        "promoted": promoted,
        "reasons": summary["reasons"],
        "seconds": round(time.process_time() - started, 1),
    }


def follow_script(draw: Draw) -> float:
    from benchmarks.lightgbm_script import expected_outcomes  # LightGBM is not needed to read the headlines

    return draw.profit(draw.best_list(expected_outcomes(draw)))


def source_stamp() -> str:
    """Changes with liftgate's source, its libraries, or the way in which this file calls it."""
    calls = "".join(map(inspect.getsource, (command, scored_list, follow_liftgate)))
    return hashlib.sha256((Stamp.current().model_dump_json() + calls).encode()).hexdigest()[:16]


def stored(path: Path, stamp: str) -> dict[str, dict[str, object]]:
    """The results of this source, by their draw's fingerprint."""
    records = map(json.loads, path.read_text("utf-8").splitlines()) if path.exists() else []
    return {record["fingerprint"]: record for record in records if record["stamp"] == stamp}


def each_draw(worlds: Sequence[str], draws: Sequence[int]) -> Iterator[tuple[int, Draw]]:
    return ((number, WORLDS[name].draw(number)) for number in draws for name in worlds)


def measure(worlds: Sequence[str], draws: Sequence[int], path: Path) -> None:
    """Run liftgate on those draws that the file lacks."""
    stamp = source_stamp()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, prefect_server(Project(Path(folder))) as server:
        for number, draw in each_draw(worlds, draws):
            if draw.fingerprint in stored(path, stamp):
                continue
            server.wait()
            record = {
                "world": draw.world.name,
                "draw": number,
                "oracle": draw.oracle,
                **follow_liftgate(draw),
            }
            if source_stamp() != stamp:
                raise SystemExit("The source changed during the run. Start it again.")
            with path.open("a", encoding="utf-8") as file:
                file.write(json.dumps({**record, "fingerprint": draw.fingerprint, "stamp": stamp}) + "\n")
            print(f"{draw.world.name} {number}: {record['liftgate']:,.0f} of {draw.oracle:,.0f}", flush=True)


def gather(worlds: Sequence[str], draws: Sequence[int], path: Path) -> pd.DataFrame:
    """liftgate's stored results, each with the script's profit on the same draw."""
    records = stored(path, source_stamp())
    return pd.DataFrame(
        records[draw.fingerprint] | {"script": follow_script(draw)}
        for _, draw in each_draw(worlds, draws)
        if draw.fingerprint in records
    )


def shares(results: pd.DataFrame) -> pd.DataFrame:
    """Profits as percentages of the oracle's, in the worlds where there is any to be had."""
    results = results[results["world"] != NO_EFFECT.name]
    return results.assign(
        **{who: 100 * results[who] / results["oracle"] for who in ("liftgate", "model", "script")}
    )


def mean_and_error(results: pd.DataFrame, column: str, unit: str = "%") -> str:
    """The mean over worlds. The worlds are fixed, so the error comes from their draws alone."""
    by_world = results.groupby("world")[column]
    error = np.sqrt((by_world.sem() ** 2).sum(skipna=False)) / by_world.ngroups
    return f"{by_world.mean().mean():.0f}{unit}" + (f" ± {error:.1f}" if np.isfinite(error) else "")


def promotions(results: pd.DataFrame) -> str:
    return f"{results['promoted'].sum()} of {len(results)}"


def summary_table(results: pd.DataFrame) -> str:
    aside, rows = results["world"].isin(SET_ASIDE), []
    for name, group in {ALL: results, "open": results[~aside], "set aside": results[aside]}.items():
        if len(group):
            means = group.groupby("world")[["liftgate", "script"]].mean()
            lost, lead = 100 - means.mean(), means["liftgate"] - means["script"]
            rows.append(
                [
                    name,
                    *(mean_and_error(group, who) for who in ("liftgate", "script")),
                    f"{lost['script'] / lost['liftgate']:.2f}×",
                    f"{lead.min():+.0f} points ({lead.idxmin()})",
                    promotions(group),
                ]
            )
    header = ["worlds", "liftgate", "the script", "its lost profit ÷ ours", "our worst gap", "promoted"]
    return markdown_table(header, rows)


def worlds_table(results: pd.DataFrame) -> str:
    rows = [
        [
            f"`{name}`: {WORLDS[name].description}{' (set aside)' * (name in SET_ASIDE)}",
            f"{WORLDS[name].rows:,}",
            *(mean_and_error(group, who) for who in ("liftgate", "script")),
            promotions(group),
            mean_and_error(group, "model"),
        ]
        for name in sorted(WORLDS, key=SET_ASIDE.__contains__)
        if len(group := results[results["world"] == name])
    ]
    return markdown_table(["world", "rows", "liftgate", "the script", "promoted", "with no gate"], rows)


def no_effect_table(results: pd.DataFrame) -> str:
    results = results[results["world"] == NO_EFFECT.name]
    lost = results.assign(**{who: results[who].abs() * 1000 / AUDIENCE for who in ("liftgate", "script")})
    row = [
        NO_EFFECT.description,
        *(mean_and_error(lost, who, unit="") for who in ("liftgate", "script")),
        f"{1000 * NO_EFFECT.targeting['cost']:.0f}",
        promotions(results),
    ]
    return markdown_table(
        ["money lost per 1,000 customers", "liftgate", "the script", "mailing all", "promoted"], [row]
    )


def headlines() -> list[Headline]:
    result, against = "not yet measured", "a LightGBM script that always ships"
    if published(PAGE, "profit") != UNMEASURED:
        means = published_table(PAGE, "profit")[ALL]
        ours, theirs = (means[who].split(" ±")[0] for who in ("liftgate", "the script"))
        result, against = f"{ours} of an oracle's", f"{theirs} for {against}"
    subject = f"profit of following the list, in {len(WORLDS) - 1} simulated retail worlds"
    return [Headline(subject, result, against, "[Benchmarks](docs/benchmarks.md#profit)")]


def report(results: pd.DataFrame, *, quick: bool) -> None:
    """Anything short of the whole is only printed."""
    quick = quick or set(zip(results["world"], results["draw"], strict=True)) != set(product(WORLDS, DRAWS))
    if len(paying := shares(results)):
        publish(PAGE, "profit", summary_table(paying), quick=quick)
        publish(PAGE, "profit-worlds", worlds_table(paying), quick=quick)
    if len(paying) < len(results):
        publish(PAGE, "profit-no-effect", no_effect_table(results), quick=quick)
    if not quick:
        publish_headlines(headlines())


def main(
    quick: bool = False,
    worlds: Sequence[str] = (),
    draws: Sequence[int] = DRAWS,
    results: Path = RESULTS,
    script_only: bool = False,
) -> None:
    if quick:
        worlds, draws = worlds or [OPEN[0]], draws[:1]
    worlds, results = worlds or list(WORLDS), results.resolve()
    if script_only:
        for number, draw in each_draw(worlds, draws):
            follow_script(draw)
            print(draw.world.name, number, flush=True)
        return
    measure(worlds, draws, results)
    report(gather(worlds, draws, results), quick=quick)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "worlds",
        nargs="*",
        metavar="WORLD",
        help=f"all of {', '.join(WORLDS)}, unless given; `open` is those not set aside",
    )
    parser.add_argument(
        "--draws", nargs="+", type=int, default=DRAWS, metavar="N", help="0 to 9, unless given"
    )
    parser.add_argument(
        "--results", type=Path, default=RESULTS, metavar="FILE", help="where results are kept"
    )
    parser.add_argument("--script-only", action="store_true", help="only fill LIFTGATE_PEER_CACHE")
    parser.add_argument("--quick", action="store_true", help="one draw, and leaves the docs alone")
    options = parser.parse_args()
    options.worlds = [name for word in options.worlds for name in (OPEN if word == "open" else [word])]
    if unknown := set(options.worlds) - set(WORLDS):
        parser.error(f"there is no world {', '.join(sorted(unknown))}; choose from {', '.join(WORLDS)}")
    main(**vars(options))

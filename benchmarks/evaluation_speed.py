"""The time to judge a million scores, beside causalml's Qini score with its bootstrap interval."""

import argparse
import time

import numpy as np
import pandas as pd

from benchmarks.publish import markdown_table, publish
from liftgate import Experiment, UpliftModel, evaluate
from liftgate.evaluation.ranking import Targeting
from liftgate.evaluation.run import evaluate_run
from liftgate.evaluation.sample import cross_fit_sample
from liftgate.experiment.identity import in_holdout
from liftgate.params.project import Params

ROLES = {"treatment": "w", "outcome": "y"}
PARAMS = Params(name="speed", data={"path": "", "features": [], **ROLES})


def scored_trial(rows):
    random = np.random.default_rng(0)
    x, w = random.normal(size=(20, rows)), random.integers(0, 2, rows)
    effect = 0.03 + 0.03 * x[1]
    y = 1 * (random.random(rows) < 0.2 + 0.05 * np.tanh(x[0]) + w * effect)
    frame = pd.DataFrame({f"x{place}": values for place, values in enumerate(x)} | {"w": w, "y": y})
    return frame, effect + 0.02 * random.normal(size=rows)


def seconds(job, repeats=3):
    """The median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def our_jobs(frame, score):
    data = Experiment(frame, **ROLES)
    robust = cross_fit_sample(data, PARAMS.targeting, 0).robust
    held_out = in_holdout(data.unit_hashes, PARAMS.holdout.share)
    model = UpliftModel().fit(data.take(~held_out))

    def judge(table):
        return evaluate(Experiment(table, **ROLES), {"score": score})

    return {
        "AUUC with its interval, given Γ": lambda: robust.measure(Targeting(robust, 1, score).auuc),
        "`evaluate`, every figure, on the same three columns": lambda: judge(frame[["w", "y"]]),
        "`evaluate`, adjusting for 20 features": lambda: judge(frame),
        "a run's evaluate stage: scoring and judging six models": lambda: evaluate_run(
            data, held_out, model, PARAMS
        ),
    }


def main(quick: bool = False):
    from causalml.metrics import qini_score

    frame, score = scored_trial(10_000 if quick else 1_000_000)
    theirs = seconds(lambda: qini_score(frame[["w", "y"]].assign(score=score), return_ci=True), repeats=1)
    table = [["causalml's `qini_score(return_ci=True)`", f"{theirs:.2f}", ""]]
    for name, job in our_jobs(frame, score).items():
        ours = seconds(job)
        table.append([name, f"{ours:.3f}", f"{theirs / ours:.1f}"])
    header = [f"{len(frame):,} rows", "seconds", "times faster"]
    publish("evaluation.md", "evaluation-speed", markdown_table(header, table), quick=quick)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    main(**vars(parser.parse_args()))

"""Writes a new format's files, once: `cd tests; python -m released.make`. Never rewrite a released one."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import projects

from liftgate import Experiment, UpliftModel
from liftgate.migrations import current_format


def table(rows, random):
    frame = pd.DataFrame(random.normal(size=(rows, 2)).round(2), columns=["a", "b"])
    frame["shop"] = [f"shop {number}" for number in random.integers(0, 30, rows)]
    frame["joined"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(0, 300, rows), "D")
    return frame.assign(id=np.arange(rows), a=frame.a.mask(random.random(rows) < 0.1))


def trial(frame, random):
    """Yes or no, with units that could not be treated and a range that was not."""
    chance = np.where(frame.a > 1.3, 0, 0.5)
    w = (random.random(len(frame)) < chance) & (frame.b > -1.4)
    y = random.logistic(size=len(frame)) < w * frame.b
    data = Experiment(
        frame.assign(w=w * 1, y=y * 1, p=chance), treatment="w", outcome="y", id="id", propensity="p"
    )
    model = UpliftModel(outcomes="logistic", learners={"s": "auto", "r": "sklearn.linear_model.Ridge"})
    return model.fit(data, waive={"assignment.balance": "planted"})


def observational(frame, random):
    a, shop = frame.a.fillna(0), pd.factorize(frame.shop)[0]
    w = random.logistic(size=len(frame)) < frame.b / 2
    y = 2 * np.sin(shop) + w * (2 * a * frame.b + a**2) + random.normal(size=len(frame))
    roles = {"treatment": "w", "outcome": "y", "id": "id", "design": "observational", "lower_is_better": True}
    trees = {"family": "xgboost", "rounds": 4}
    learners = {"s": "auto", "t": "auto", "x": "linear", "r": "kernel", "dr": trees}
    model = UpliftModel(propensity="logistic", outcomes="splines", learners=learners)
    return model.fit(Experiment(frame.assign(w=w * 1, y=y), **roles))


def project(target):
    """A ledger with a promotion, a rejection, an override, a rollback and a block."""
    with tempfile.TemporaryDirectory() as folder, projects.shared_prefect(Path(folder)):
        root = projects.new_project(Path(folder) / "coupons", targeting={"value": 30, "cost": 2})
        first = projects.run(root)["run_id"]
        projects.edit_params(root, seed=1)
        projects.run(root)
        projects.liftgate(root, "promote", 2, "--reason", "A trial.")
        projects.liftgate(root, "rollback")
        projects.edit_params(root, seed=2)
        projects.run(root)
        projects.add_month(root, 2, pd.concat([projects.month(2)] * 2))
        projects.run(root, status=3)
        pd.read_csv(root / "customers.csv").head(40).to_csv(root / "customers.csv", index=False)
        projects.scores(root)
        shutil.rmtree(root / ".liftgate/registry/models/2")
        shutil.copytree(root / ".liftgate/registry", target / "registry")
        (target / "history.json").write_text(projects.liftgate(root, "history", "--json").out, "utf-8")
        for name in ("params.yaml", "customers.csv", "scores.csv", f"mlruns/{first}/artifacts/receipt.json"):
            shutil.copy(root / name, target)


if __name__ == "__main__":
    folder, random = Path(__file__).parent / f"format{current_format('model')}", np.random.default_rng(0)
    folder.mkdir()
    project(folder / "project")
    frame = table(1200, random)
    new = table(60, random).assign(id=np.arange(1170, 1230))
    new.loc[0, "shop"] = "unseen"
    new.to_csv(folder / "units.csv", index=False)
    for name, fit in (("model", observational), ("trial", trial)):
        model = fit(frame, random)
        model.save(folder / name)
        each = {learner: found.uplift[:, 0] for learner, found in model.estimate_each(new).items()}
        model.predict(new).assign(**each).to_csv(folder / f"{name}.csv", index=False, float_format="%.9g")

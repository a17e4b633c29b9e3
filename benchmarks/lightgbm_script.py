"""What a careful team writes in place of liftgate: the mean of S, T, X and DR learners on LightGBM.

It trains on every row and has no gate. Its settings were fixed before it was run on any world.
"""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.peers import CACHE
from benchmarks.retail_worlds import CONTROL, TREATMENT, Draw

FOLDS, MOST_ROUNDS, PATIENCE = 3, 1000, 30
TREES = {  # small and well regularised, since effects are faint beside the noise
    "learning_rate": 0.05,
    "num_leaves": 8,
    "min_data_in_leaf": 50,
    "lambda_l2": 10,
    "feature_fraction": 0.8,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "cat_smooth": 50,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
WINSORISED = 0.001  # the share of amounts clipped at each end, so that one huge order does not decide
VERSION = hashlib.sha256(Path(__file__).read_bytes() + lightgbm.__version__.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class FoldModels:
    """One model for each fold, stopped early on the fold that it leaves out."""

    models: list[lightgbm.Booster]
    out_of_fold: np.ndarray

    @classmethod
    def fit(cls, x: pd.DataFrame, y: np.ndarray, objective: str = "regression") -> "FoldModels":
        fold = np.random.default_rng(0).permutation(len(y)) % FOLDS
        models, out_of_fold = [], np.empty(len(y))
        for left_out in (fold == number for number in range(FOLDS)):
            train = lightgbm.Dataset(x[~left_out], y[~left_out])
            model = lightgbm.train(
                TREES | {"objective": objective},
                train,
                MOST_ROUNDS,
                valid_sets=[train.create_valid(x[left_out], y[left_out])],
                callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
            )
            out_of_fold[left_out] = model.predict(x[left_out], num_threads=1)
            models.append(model)
        return cls(models, out_of_fold)

    def predict(self, x: pd.DataFrame) -> np.ndarray:
        return np.mean([model.predict(x, num_threads=1) for model in self.models], axis=0)


def expected_outcomes(draw: Draw) -> pd.DataFrame:
    """Its estimate for each fresh customer, under the control and each arm on offer."""
    kept = Path(CACHE) / f"script-{VERSION}-{draw.fingerprint}.parquet" if CACHE else None
    if kept and kept.exists():
        return pd.read_parquet(kept)
    outcomes = _estimate(draw)
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        partial = kept.with_suffix(f".{os.getpid()}")  # another process may be reading
        outcomes.to_parquet(partial)
        partial.replace(kept)
    return outcomes


def _estimate(draw: Draw) -> pd.DataFrame:
    both = pd.concat([draw.campaign[draw.features], draw.customers[draw.features]], ignore_index=True)
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    x, new = both[: len(draw.campaign)], both[len(draw.campaign) :]
    w, y = draw.campaign[TREATMENT].to_numpy(), draw.campaign[draw.world.outcome].to_numpy(float)
    objective = "binary" if np.isin(y, (0, 1)).all() else "regression"
    if objective == "regression":
        y = y.clip(*np.quantile(y, [WINSORISED, 1 - WINSORISED]))

    def with_arm(rows: pd.DataFrame, arm: np.ndarray | str) -> pd.DataFrame:
        return rows.assign(**{f"sent_{n}": arm == name for n, name in enumerate(np.unique(w))})

    arms = [CONTROL, *draw.offered]
    pooled = FoldModels.fit(with_arm(x, w), y, objective)
    by_arm = {arm: FoldModels.fit(x[w == arm], y[w == arm], objective) for arm in arms}
    s, t, fitted = {}, {}, {}
    for arm, model in by_arm.items():
        s[arm], t[arm], fitted[arm] = pooled.predict(with_arm(new, arm)), model.predict(new), model.predict(x)
        fitted[arm][w == arm] = model.out_of_fold

    outcomes, control = {CONTROL: (s[CONTROL] + t[CONTROL]) / 2}, w == CONTROL
    for arm in draw.offered:
        treated, mu0, mu1 = w == arm, fitted[CONTROL], fitted[arm]
        pair = treated | control
        e = treated.sum() / pair.sum()
        on_treated = FoldModels.fit(x[treated], (y - mu0)[treated]).predict(new)
        on_control = FoldModels.fit(x[control], (mu1 - y)[control]).predict(new)
        pseudo_outcome = mu1 - mu0 + treated * (y - mu1) / e - control * (y - mu0) / (1 - e)
        effects = [
            s[arm] - s[CONTROL],
            t[arm] - t[CONTROL],
            (1 - e) * on_treated + e * on_control,
            FoldModels.fit(x[pair], pseudo_outcome[pair]).predict(new),
        ]
        outcomes[arm] = outcomes[CONTROL] + np.mean(effects, axis=0)
    return pd.DataFrame(outcomes)

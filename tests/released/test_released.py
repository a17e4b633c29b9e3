"""What every released format stored still opens, and predicts what it did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from projects import history, scores

from liftgate import Experiment, UpliftModel
from liftgate.params.load import load_params
from liftgate.pipeline.candidate import Receipt
from liftgate.registry.ledger import Ledger

HERE = Path(__file__).parent
FOLDERS = [HERE / "format1" / name for name in ("model", "trial")]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_it_predicts_the_same_and_knows_its_units(folder):
    model, units = UpliftModel.load(folder), pd.read_csv(folder.parent / "units.csv")
    each = {name: found.uplift[:, 0] for name, found in model.estimate_each(units).items()}
    found, expected = model.predict(units).assign(**each), pd.read_csv(folder.with_suffix(".csv"))
    for name, column in expected.items():
        if column.dtype.kind == "f":
            np.testing.assert_allclose(found[name].astype(float), column, atol=1e-5, err_msg=name)
        else:
            assert found[name].astype(str).tolist() == column.astype(str).tolist(), name
    data = Experiment(units.assign(w=units.id % 2, y=0), treatment="w", outcome="y", id="id")
    np.testing.assert_array_equal(model.seen(data), units.id < 1200)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_model_that_recorded_no_params_claims_none_even_when_saved_again(folder, tmp_path):
    UpliftModel.load(folder).save(tmp_path / "again")
    for model in map(UpliftModel.load, (folder, tmp_path / "again")):
        assert (model.params, model.seed) == (None, 0)


def test_a_projects_params_ledger_and_champion_open_and_score_the_same(tmp_path):
    stored = HERE / "format1/project"
    root = shutil.copytree(stored, tmp_path / "project")
    shutil.copytree(stored / "registry", root / ".liftgate/registry")
    assert history(root) == json.loads((stored / "history.json").read_bytes())
    as_then = scores(root).drop(columns=["assigned_arm", "net_value", "version"])
    pd.testing.assert_frame_equal(as_then, pd.read_csv(stored / "scores.csv"), atol=1e-5)
    ledger = Ledger.read((stored / "registry/ledger.json").read_bytes(), "The ledger")
    champions, fallback = [entry.champion for entry in ledger.succession], ledger.fallback_entry.fallback
    assert (champions, ledger.spending["attempt"], len(fallback.uplift)) == ([1], 1, 1)
    receipt = Receipt.read((stored / "receipt.json").read_bytes(), "The receipt")
    assert load_params(receipt.params.encode()).data.outcome == "purchased"


def filled_fields(stored):
    items = (
        stored.items() if isinstance(stored, dict) else enumerate(stored) if isinstance(stored, list) else ()
    )
    return {name for key, item in items if item for name in (key, *filled_fields(item))}


def test_together_they_hold_every_kind_of_part():
    filled = filled_fields([json.loads((folder / "model.json").read_text("utf-8")) for folder in FOLDERS])
    parts = {"additives", "products", "effects", "radials", "forests", "estimators"}
    assert filled >= {*parts, "levels", "tilt", "contrasts", "segments", "eligible"}

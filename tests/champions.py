"""A project with a given champion, made without the minutes of a whole run."""

from functools import cache

from ruamel.yaml import YAML

from liftgate import UpliftModel, simulate
from liftgate.io.files import write_text
from liftgate.policy.untargeted import AverageEffects
from liftgate.project import Project
from liftgate.registry.ledger import Entry, Ledger
from liftgate.registry.record import Record

ARMS = {"control": 0.4, "coupon": 0.3, "-10% off": 0.3}
MONEY = {"value": 30, "cost": {"coupon": 1, "-10% off": 0.25}}
FALLBACK = AverageEffects(uplift={"coupon": 0.1, "-10% off": 0.02}, baseline=0.2)


@cache
def trained(seed=0):
    return UpliftModel(seed=seed, learners=["t"], outcomes="additive").fit(
        simulate(3000, seed=seed, arms=ARMS).experiment()
    )


def customers(rows=2000, seed=7):
    return simulate(rows, seed=seed).frame.drop(columns=["arm", "purchased"])


def set_params(root, **targeting):
    features = [feature.model_dump() for feature in trained().inputs]
    data = {"path": "campaign.csv", **simulate(10).roles, "features": features}
    with (root / "params.yaml").open("w") as file:
        YAML().dump({"name": "coupons", "data": data, "targeting": targeting}, file)
    return Project.at(root)


def set_champion(project, champion):
    """Register versions 1 and 2, and put one of them, or None, in use."""
    record = Record(project)
    for version in (1, 2):
        if not record.model_folder(version).exists():
            trained(version - 1).save(record.model_folder(version))
    entries = [
        Entry(action="rejected", version=version, champion=champion, reasons=(), fallback=FALLBACK)
        for version in (1, 2)
    ]
    write_text(record.folder / "ledger.json", Ledger(name="coupons", entries=entries).model_dump_json())


def make_project(root, champion=1, **targeting):
    project = set_params(root, **(targeting or MONEY))
    set_champion(project, champion)
    return project


def assert_same_scores(found, expected):
    assert list(found) == list(expected)
    for name in expected.columns.drop("version"):  # which `predict` leaves empty
        if expected[name].dtype.kind == "f":
            assert abs(found[name].to_numpy() - expected[name].to_numpy()).max() < 1e-6, name
        else:
            assert found[name].tolist() == expected[name].tolist(), name

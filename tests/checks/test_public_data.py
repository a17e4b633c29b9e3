import numpy as np
import pandas as pd
import pytest
from checked import alarms

from liftgate import Experiment, check

HILLSTROM = {"treatment": "segment", "control": "No E-Mail", "outcome": "visit"}
SOUND = {
    "hillstrom.csv": HILLSTROM | {"exclude": ["conversion", "spend"]},
    "starbucks.csv.gz": {"treatment": "Promotion", "outcome": "purchase", "id": "ID"},
    "social_pressure.csv.gz": {"treatment": "messages", "control": "Control", "outcome": "primary2006"},
    "brazil_schools.csv.gz": {"treatment": "treatment", "outcome": "outcome.test.score", "cluster": "school"},
    "india_insurance.csv.gz": dict(treatment="Z", outcome="Y", id="X", cluster="id", strata="A", exclude="D"),  # noqa: C408
    "pension_401k.csv.gz": {
        "treatment": "e401",
        "outcome": "net_tfa",
        "design": "observational",
        "exclude": ["p401", "nifa", "tw"],
    },
}
HEAVY_TAILED = ("india_insurance.csv.gz", "pension_401k.csv.gz")  # hospital bills and financial assets


@pytest.mark.parametrize("file", SOUND)
def test_sound_studies_raise_no_alarm(public_data, file):
    found = alarms(check(Experiment(pd.read_csv(public_data / file), **SOUND[file])))
    assert found == ({"data.tails": "warn"} if file in HEAVY_TAILED else {})


@pytest.mark.parametrize("without", ["", "Mens E-Mail", "Womens E-Mail"])
def test_hillstroms_later_outcomes_are_named(public_data, without):
    frame = pd.read_csv(public_data / "hillstrom.csv")
    leakage = check(Experiment(frame[frame["segment"] != without], **HILLSTROM))["data.leakage"]
    assert leakage.status == "fail"
    assert "given away by 'conversion', 'spend'." in leakage.message
    assert "where 'conversion' is 1 have" in leakage.message


def test_the_landing_page_is_blocked_with_its_counts_and_can_be_quarantined(public_data):
    frame = pd.read_csv(public_data / "landing_page.csv.gz")
    data = Experiment(frame, treatment="group", outcome="converted", id="user_id", dose="landing_page")
    found = check(data)
    assert alarms(found) == {"sutva.units": "fail", "sutva.versions": "fail"}
    assert "1,895 of 290,584 values of user_id appear in both arms" in found["sutva.units"].message
    assert "3,894 are repeated" in found["sutva.units"].message
    assert found["sutva.versions"].message.startswith("3,893 rows")
    cleaned = check(data, quarantine=True)
    assert alarms(cleaned) == {"sutva.units": "warn"}
    assert (cleaned.quarantined == frame.duplicated("user_id", keep=False)).all()


def test_lalonde_lacks_overlap(public_data):
    frame = pd.read_csv(public_data / "lalonde_cps.csv.gz")
    found = check(Experiment(frame, treatment="treat", outcome="re78", design="observational"))
    assert found["positivity.overlap"].status == "fail"
    assert "almost no chance of arm '1'" in found["positivity.overlap"].message


def test_ihdp_passes(public_data):
    frame = pd.read_csv(public_data / "ihdp" / "1.csv.gz", header=None).drop(columns=[2, 3, 4])
    assert not check(Experiment(frame, treatment="0", outcome="1", design="observational")).blocked


@pytest.mark.parametrize("number", range(1, 6))
def test_only_the_first_acic_set_is_blocked(public_data, number):
    features, table = (pd.read_csv(public_data / "acic2016" / f"{name}.csv.gz") for name in ("x", number))
    frame = features.assign(z=table["z"], y=np.where(table["z"], table["y1"], table["y0"]))
    found = check(Experiment(frame, treatment="z", outcome="y", design="observational"))
    assert found.blocked == (found["positivity.overlap"].status == "fail") == (number == 1)

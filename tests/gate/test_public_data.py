"""Effects and decisions on real experiments, with the default model."""

import pandas as pd
import pytest
from gated import failed, gate

from liftgate import Experiment, UpliftModel, evaluate


def hillstrom(folder, outcome="visit", without=None):
    frame = pd.read_csv(folder / "hillstrom.csv")
    later = [name for name in ("visit", "conversion", "spend") if name != outcome]
    roles = {"treatment": "segment", "control": "No E-Mail", "outcome": outcome, "exclude": later}
    return Experiment(frame[frame["segment"] != without], **roles)


def first_decision(data):
    return gate(data, fit=lambda rows: UpliftModel().fit(rows))[1]


@pytest.mark.parametrize(
    ("outcome", "expected", "within"), [("visit", [0.0766, 0.0452], 0.004), ("spend", [0.770, 0.424], 0.03)]
)
def test_hillstroms_effects(public_data, outcome, expected, within):
    effects = evaluate(hillstrom(public_data, outcome)).effects
    assert [effect.ate for effect in effects.values()] == pytest.approx(expected, abs=within)


def test_the_womens_mail_is_worth_targeting(public_data):
    assert first_decision(hillstrom(public_data, without="Mens E-Mail")).promote


def test_the_mens_mail_should_go_to_everyone(public_data):
    decision = first_decision(hillstrom(public_data, without="Womens E-Mail"))
    assert "gain" in failed(decision)
    assert "giving 'Mens E-Mail' to everyone" in decision.reasons[-1]


def test_starbucks_is_worth_targeting(public_data):
    frame = pd.read_csv(public_data / "starbucks.csv.gz")
    assert first_decision(Experiment(frame, treatment="Promotion", outcome="purchase", id="ID")).promote


def test_brazils_error_follows_its_schools(public_data):
    frame, roles = pd.read_csv(public_data / "brazil_schools.csv.gz"), {"outcome": "outcome.test.score"}
    effect = evaluate(Experiment(frame, treatment="treatment", cluster="school", **roles)).effects["1"]
    assert abs(effect.ate - 4.33) < 2 * effect.ate_se
    assert 0.3 < effect.ate_se < 0.8  # as independent pupils it would be about 0.2


def test_adjusting_for_income_halves_the_401k_difference(public_data):
    frame, roles = pd.read_csv(public_data / "pension_401k.csv.gz"), {"exclude": ["p401", "nifa", "tw"]}
    data = Experiment(frame, treatment="e401", outcome="net_tfa", design="observational", **roles)
    effect = evaluate(data).effects["1"]
    assert 6_000 < effect.ate < effect.att < 13_000  # the plain difference is 19,559
    assert effect.ate_interval.low > 0

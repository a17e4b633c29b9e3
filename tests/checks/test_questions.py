"""What only a person can know waits for an answer, and honest experiments are not turned away."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from checked import alarms, assumptions, experiment, findings, trial

from liftgate import UpliftModel, check, evaluate
from liftgate.checks.carryover import check_carryover
from liftgate.checks.gaps import harmless_gaps
from liftgate.checks.ratio import check_ratio
from liftgate.checks.suite import check_assumptions
from liftgate.errors import InputError
from liftgate.params.checks import ChecksParams

FRAME = trial(8_000)
Y, W, ROWS = FRAME["y"], FRAME["w"], len(FRAME)
RANDOM = np.random.default_rng(1)
NOISE, MORE_NOISE = RANDOM.normal(size=(2, ROWS))
NOTICE = FRAME.assign(asked=(NOISE > 1.9) * 1, y=Y | (NOISE > 1.9))
DOUBTFUL = {
    "gave notice": NOTICE,
    "counter": FRAME.assign(asked=RANDOM.negative_binomial(1, 0.3, ROWS) + Y),
    "counter of regulars": FRAME.assign(asked=RANDOM.poisson(3, ROWS) + Y),
    "last bill": FRAME.assign(asked=np.exp(NOISE), y=np.exp(NOISE + 0.1 * MORE_NOISE)),
}


def pasted(finding, key):
    """The remedy's line for `key`, read as params are."""
    return yaml.safe_load(re.search(rf"^  {key}: .*", finding.remedy, re.MULTILINE)[0])


@pytest.mark.parametrize("frame", DOUBTFUL.values(), ids=DOUBTFUL)
def test_a_near_certain_feature_waits_until_either_line_is_pasted(frame):
    found = assumptions(frame)["data.leakage"]
    assert (found.status, found.waits) == ("warn", True)
    for key in ("before_treatment", "exclude"):
        assert assumptions(frame, **pasted(found, key))["data.leakage"].status == "pass"


def test_an_answer_covers_its_feature_alone_and_later_lines_keep_it():
    found = assumptions(NOTICE.assign(late=NOTICE["y"]), before_treatment="Asked")["data.leakage"]
    assert (found.status, [row["feature"] for row in found.table]) == ("fail", ["late"])
    assert pasted(found, "before_treatment") == {"before_treatment": ["asked", "late"]}


def test_a_certainty_that_the_treatment_moved_is_a_plain_leak():
    found = assumptions(FRAME.assign(late=Y * (NOISE + 0.6 * W > 1)))["data.leakage"]
    assert found.status == "fail"
    assert "The treatment changes how many" in found.message


def test_fit_warns_of_a_question_and_check_shows_it_unless_waived():
    data = experiment(NOTICE[:3_000])
    with pytest.warns(UserWarning, match="data.leakage needs your answer"):
        UpliftModel(learners=["t"], outcomes="linear").fit(data)
    found = check(data)
    assert not found.blocked
    assert [finding.name for finding in found.questions] == ["data.leakage"]
    assert repr(found).splitlines()[0].endswith("data.leakage (waits for your answer)")
    assert not any(f.waits for f in check_assumptions(data, ChecksParams(waive={"data.leakage": "known"})))


def mediated(z, slope, rows=2_000):
    """The arm moves `early` by exactly `z` standard errors. Its whole effect is 0.3 + slope × that."""
    w, early = np.arange(rows) % 2, np.repeat(NOISE[: rows // 2], 2)
    early = early + w * (shift := z * 2 / np.sqrt(rows))
    y = 0.3 * w + slope * early + 0.5 * MORE_NOISE[:rows]
    return pd.DataFrame({"w": w, "early": early, "y": y}), 0.3 + slope * shift


@pytest.mark.parametrize("slope", [0.8, -0.6])
def test_a_doubtful_feature_is_named_and_not_adjusted_for(slope):
    frame, truth = mediated(3.1, slope)
    assert assumptions(frame)["assignment.balance"].waits
    result = evaluate(experiment(frame))
    effect, means = result.effects["1"], frame.groupby("w")["y"]
    assert effect.ate == pytest.approx(truth, abs=effect.ate_se)
    assert "Not adjusted for 'early'" in result.notices[0]
    assert effect.difference.estimate == pytest.approx(means.mean().diff()[1])
    assert effect.difference.se == pytest.approx(np.sqrt(means.sem().pow(2).sum()), rel=0.01)
    assert "plain difference" in str(result)
    confirmed = evaluate(experiment(frame, before_treatment="early")).effects["1"]
    assert confirmed.ate == pytest.approx(0.3, abs=2 * confirmed.ate_se)
    assert not assumptions(frame, before_treatment="early")["assignment.balance"].waits


def test_a_doubtful_feature_that_moves_nothing_asks_nothing():
    assert assumptions(mediated(3.1, 0)[0])["assignment.balance"].status == "pass"


@pytest.mark.parametrize(("slope", "waits"), [(0, False), (0.8, True)])
def test_a_slight_imbalance_in_a_large_trial_never_blocks(slope, waits):
    random, w = np.random.default_rng(2), np.arange(200_000) % 2
    x = random.normal(size=len(w)) + 0.03 * w
    frame = pd.DataFrame({"w": w, "x": x, "y": slope * x + random.normal(size=len(w))})
    found = assumptions(frame)["assignment.balance"]
    assert (found.status, found.waits) == ("warn", waits)


def test_many_unbalanced_features_are_traced_to_their_source():
    legacy = np.arange(ROWS) % 5 == 0
    traits = {f"x{n}": RANDOM.normal(size=ROWS) + 1.5 * legacy for n in range(4)}
    frame = FRAME.assign(w=W * ~legacy, source=np.where(legacy, "legacy", "web"), **traits)
    found = assumptions(frame)["assignment.balance"]
    assert found.message.startswith("The arms differ because of 'source': arm '1' has 0% of the 1,600 rows")
    assert assumptions(frame, **pasted(found, "strata"))["assignment.balance"].status == "pass"
    appended = frame.sort_values("source", kind="stable").drop(columns="source")
    assert "because of the order of the rows" in assumptions(appended)["assignment.balance"].message
    unrelated = FRAME.assign(**{name: RANDOM.normal(size=ROWS) + 0.3 * W for name in traits})
    assert "because of" not in assumptions(unrelated)["assignment.balance"].message


def split(*sizes, **roles):
    return check_ratio(experiment(pd.DataFrame({"w": np.repeat(range(len(sizes)), sizes), "y": 0}), **roles))


@pytest.mark.parametrize("sizes", [(25_013, 23_007), (4_511, 45_003), (10_007, 10_051, 9_013)])
def test_a_split_just_off_a_usual_one_waits_until_it_is_declared(sizes):
    found = split(*sizes)
    assert found.waits
    assert split(*sizes, **pasted(found, "allocation")).status == "pass"


@pytest.mark.parametrize(
    "sizes",
    [(25_013, 24_801), (22_501, 27_499), (18_503, 31_497), (5_000, 104_321), (34_001, 33_011, 32_988)],
    ids=["chance", "45/55", "near nothing", "fixed holdout", "34/33/33"],
)
def test_other_splits_ask_nothing(sizes):
    assert split(*sizes).status == "not_testable"


def test_an_undeclared_split_is_judged_by_campaign_and_by_cluster():
    frame = pd.DataFrame({"w": np.repeat([0, 1, 0, 1], [1_003, 9_011, 5_021, 4_407]), "y": 0})
    frame["month"] = np.repeat(["may", "june"], [10_014, 9_428])
    assert "in campaign 'june'" in check_ratio(experiment(frame, campaign="month")).message
    schools = pd.DataFrame({"school": np.arange(20_200) // 101, "y": 0})
    schools["w"] = (schools["school"] < 95) * 1
    assert check_ratio(experiment(schools, cluster="school")).status == "not_testable"


def waves(later, seed=0, people=3_000, sticky=0.0, sign=1):
    random, last, frames = np.random.default_rng(seed), np.zeros(people), []
    keen = random.uniform(0.1, 0.5, people)
    for wave in range(4):
        w = np.where(random.random(people) < sticky * (wave > 0), last, random.integers(0, 2, people))
        y = random.random(people) < keen + sign * (0.08 * w + later * last)
        frames.append(pd.DataFrame({"id": np.arange(people), "wave": wave, "w": (last := w), "y": y * 1}))
    frame = pd.concat(frames).sample(frac=1, random_state=0).astype(int)
    return check_carryover(experiment(frame, id="id", campaign="wave", lower_is_better=sign < 0))


@pytest.mark.parametrize(("later", "sign", "waits"), [(-0.08, 1, True), (-0.05, -1, True), (0.06, 1, False)])
def test_carry_over_is_measured_and_waits_if_it_undoes_the_effect(later, sign, waits):
    found = waves(later, sign=sign)
    assert (found.status, found.waits) == ("warn", waits)
    assert found.table[0]["later"] == pytest.approx(sign * later, abs=3 * found.table[0]["se"])
    assert found.table[0]["effect"] == pytest.approx(sign * 0.08, abs=3 * found.table[0]["se"])


@pytest.mark.parametrize("sticky", [0, 0.6])
def test_without_carry_over_its_z_score_is_standard_normal(sticky):
    z = [(row := waves(0, seed, 400, sticky).table[0])["later"] / row["se"] for seed in range(40)]
    assert abs(np.mean(z)) < 3 / np.sqrt(40)
    assert np.std(z) == pytest.approx(1, abs=3 / np.sqrt(80))


def test_an_arm_that_is_never_redrawn_shows_no_carry_over():
    assert waves(0, sticky=1).status == "not_testable"


def test_a_few_missing_outcomes_are_left_out_and_counted():
    frame = FRAME[:3_000].assign(y=Y.mask(Y.index < 3))
    found = check(data := experiment(frame))
    assert alarms(found) == {"data.outcome": "warn"}
    assert np.flatnonzero(found.quarantined).tolist() == [0, 1, 2]
    result, clean = (evaluate(each, {"s": "score"}) for each in (data, experiment(frame[3:])))
    assert result.notices == ("3 of 3,000 rows have no 'y', and are left out.",)
    assert result.models["s"].auuc == pytest.approx(clean.models["s"].auuc, rel=0.001)
    with pytest.warns(UserWarning, match="3 of 3,000 rows"):
        UpliftModel(learners=["t"], outcomes="linear").fit(data)


@pytest.mark.parametrize(
    ("gaps", "harmless"),
    [(NOISE > 2.4, True), ((NOISE > 2.1) & (W == 1), False), (NOISE > 1.6, False), (Y == 0, False)],
    ids=["even", "one arm", "many", "blank for no"],
)
def test_gaps_that_could_bias_an_effect_are_refused(gaps, harmless):
    data = experiment(FRAME.assign(y=Y.mask(gaps)))
    assert harmless_gaps(data).sum() == gaps.sum() * harmless
    if not harmless:
        with pytest.raises(InputError, match="missing or infinite"):
            evaluate(data)


def test_declared_opt_outs_are_counted_but_a_rule_with_no_chance_fails():
    p = np.where(NOISE > 0.3, 0, 0.5)
    frame = FRAME.assign(p=p, w=W * (p > 0))
    found = findings(frame, propensity="p")
    assert alarms(found) == {"positivity.overlap": "warn"}
    assert f"not counting the {(p == 0).sum():,}" in found["positivity.overlap"].message
    assert evaluate(experiment(frame, propensity="p")).rows == (p > 0).sum()
    rule = frame.assign(p=2 * p, w=(p > 0) * 1)
    assert findings(rule, propensity="p")["positivity.overlap"].status == "fail"


@pytest.mark.parametrize("design", ["observational", "randomized"])
def test_a_counter_that_decided_the_arms_is_named_and_adjusted_for(design):
    place = RANDOM.permutation(ROWS) / ROWS
    w, y = (RANDOM.random(ROWS) < chance for chance in (0.2 + 0.6 * place, 0.1 + 0.3 * place))
    frame = FRAME.assign(queue=(place * ROWS).round(), w=w * 1, y=y * 1)
    result = evaluate(experiment(frame, design=design))
    assert "'queue'" in result.notices[0]
    assert (
        abs(result.effects["1"].ate)
        < 3 * result.effects["1"].ate_se
        < result.effects["1"].difference.estimate
    )
    assert check_ratio(experiment(frame, design=design)).waits
    assert not check_ratio(experiment(frame, design=design, before_treatment="queue")).waits


def test_a_cluster_that_dwarfs_the_rest_is_named():
    home = np.arange(ROWS) // 4 + 1
    found = assumptions(FRAME.assign(home=home * (NOISE < 0.5)), cluster="home")["sutva.units"]
    assert f"has {(NOISE >= 0.5).sum():,} rows" in found.message
    assert assumptions(FRAME.assign(home=home), cluster="home")["sutva.units"].status != "warn"


@pytest.mark.parametrize(("lost", "waits"), [(0, False), (0.25, True)])
def test_rows_lost_within_whole_clusters_are_asked_about(lost, waits):
    random = np.random.default_rng(3)
    school = np.repeat(np.arange(200), random.integers(15, 30, 200))
    frame = pd.DataFrame({"school": school, "w": random.integers(0, 2, 200)[school], "y": 0})
    kept = frame[random.random(len(frame)) >= lost * frame["w"]]
    assert check_ratio(experiment(kept, cluster="school", allocation={"0": 1, "1": 1})).waits == waits

import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reported_runs import AWKWARD

from liftgate import evaluate, simulate
from liftgate.errors import InputError
from liftgate.report import charts
from liftgate.report.formats import Format, share, shortened, tick, width_of


def lines(figure):
    """The lines in the legend's order, without those that only mark zero."""
    drawn = [line for line in figure.axes[0].lines if line.get_transform() is figure.axes[0].transData]
    return [line.get_xydata() for line in drawn]


@pytest.fixture(scope="module")
def judged():
    simulation = simulate(3000)
    truth = simulation.effects["coupon"]
    return evaluate(simulation.experiment(), {"_truth": truth, "backwards": -truth})


def test_uplift_curves_draw_every_model_from_nobody_to_everyone(judged):
    figure = charts.uplift_curves(judged)
    truth, backwards, random = lines(figure)
    assert [text.get_text() for text in figure.legends[0].texts] == ["_truth", "backwards", "Random order"]
    points = [(point.depth, 100 * point.uplift.estimate) for point in judged.models["_truth"].curve]
    np.testing.assert_allclose(truth, [(0, 0), *points])
    np.testing.assert_allclose(random, truth[[0, -1]])
    assert truth[10, 1] > random[1, 1] / 2 > backwards[10, 1]
    band = figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(
        100 * max(point.uplift.high for point in judged.models["_truth"].curve)
    )


def test_buckets_and_calibration_draw_the_named_model(judged):
    slices = judged.models["_truth"].buckets
    measured = [100 * bucket.uplift.estimate for bucket in slices]
    bars = charts.buckets(judged, "_truth").axes[0].patches
    assert [bar.get_height() for bar in bars] == pytest.approx(measured)
    assert all(b.depth - 0.1 < bar.get_center()[0] < b.depth for b, bar in zip(slices, bars, strict=True))
    dots, _ = lines(charts.calibration(judged, "_truth"))
    np.testing.assert_allclose(dots.T, [[100 * bucket.score for bucket in slices], measured])


def test_the_profit_curve_marks_where_the_policy_stops(runs):
    evaluation = runs("promoted").summary.evaluation
    curve, random, stop = lines(charts.profit_curve(evaluation))
    assert all([p.depth, p.profit.estimate] in curve.tolist() for p in evaluation.profit.points)
    assert random[1, 1] == evaluation.profit.everyone.estimate
    assert stop.tolist() == [[evaluation.profit.chosen.depth, evaluation.profit.chosen.profit.estimate]]


def test_confounding_shows_in_overlap_and_weighting_mends_the_balance(runs):
    findings = runs("observational").summary.checks
    treated, controls = (patch.get_data() for patch in charts.overlap(findings).axes[0].patches)
    chance = [np.average(side.edges[1:], weights=abs(side.values)) for side in (treated, controls)]
    assert chance[0] > chance[1] + 0.05
    before, after = lines(charts.balance(findings))
    assert abs(before[:, 0]).max() > 3 * abs(after[:, 0]).max()


@pytest.mark.filterwarnings("ignore:Glyph")  # where no Chinese font is installed
def test_awkward_labels_stay_inside_a_saved_figure(runs):
    summary = runs("awkward").summary
    of_evaluation = (charts.profit_curve, charts.uplift_curves, charts.buckets, charts.calibration)
    figures = [draw(summary.evaluation) for draw in of_evaluation]
    figures += [charts.overlap(summary.checks), charts.balance(summary.checks)]
    for figure in figures:
        figure.savefig(io.BytesIO(), format="png")
        used, whole = figure.get_tightbbox(), figure.bbox_inches
        assert (used.min >= whole.min - 0.01).all()
        assert (used.max <= whole.max + 0.01).all()
    assert AWKWARD["arm"] in figures[4].axes[0].get_yticklabels()[0].get_text()


def test_what_cannot_be_drawn_says_why(judged):
    with pytest.raises(InputError, match="'_truth', 'backwards'"):
        charts.buckets(judged, "ours")
    with pytest.raises(InputError, match=r"summary\.json"):
        charts.profit_curve(judged)
    with pytest.raises(InputError, match="judged no model"):
        charts.uplift_curves(judged.model_copy(update={"models": {}}))
    with pytest.raises(InputError, match=r"positivity\.overlap"):
        charts.overlap([])


def test_charts_need_neither_pyplot_nor_the_pipeline():
    heavy = "{'matplotlib.pyplot', 'prefect', 'mlflow', 'dvc', 'great_expectations'}"
    code = f"import sys, liftgate.report.charts; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("largest", "value", "printed"),
    [
        (44_944.2, -1234.5678, "−1,235"),
        (12.9, 0.04, "0.0"),
        (12.9, -0.04, "0.0"),
        (0.00123, 0.0005, "+0.00050"),
        (0, 0, "0"),
        (37_311_931, 6_012_886, "+6.01M"),
        (2.5e9, -4e8, "−0.400B"),
    ],
)
def test_numbers_take_the_precision_of_the_largest(largest, value, printed):
    assert Format.fitting(largest).signed(value) == printed


def test_ticks_are_short():
    assert [tick(value) for value in (-1e-17, 0.1 + 0.2, 999, -2500, 4e9)] == [
        "0",
        "0.3",
        "999",
        "−2.5k",
        "4B",
    ]


def test_a_share_is_never_rounded_to_none_or_all():
    assert [share(value) for value in (0, 0.001, 0.005, 0.5, 0.999, 1)] == [
        "0%",
        "<1%",
        "<1%",
        "50%",
        ">99%",
        "100%",
    ]


@given(st.text("ab 汉\n", max_size=60), st.integers(1, 30))
def test_a_label_is_cut_only_if_it_does_not_fit(label, width):
    line = " ".join(label.split())
    assert width_of(shortened(label, width)) <= width
    assert (shortened(label, width) == line) == (width_of(line) <= width)

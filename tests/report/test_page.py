import json
import re
import warnings
from html.parser import HTMLParser

import matplotlib
import pytest
from reported_runs import AWKWARD

from liftgate.evaluation.intervals import Interval
from liftgate.findings import Finding
from liftgate.registry.ledger import Entry
from liftgate.report.layout import title
from liftgate.report.summary import Summary
from liftgate.report.write import write_reports


class Page(HTMLParser):
    """The tags of a page, and the text of its header and of each section."""

    def __init__(self, html):
        super().__init__()
        self.tags, self._pieces, self._part = [], {}, "head"
        self.feed(html)
        self.parts = {name: " ".join(" ".join(pieces).split()) for name, pieces in self._pieces.items()}
        self.text = " ".join(self.parts.values())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag in ("header", "nav", "section", "footer"):
            self._part = dict(attributes).get("id", tag)

    def handle_data(self, data):
        if self.lasttag != "style":
            self._pieces.setdefault(self._part, []).append(data)

    def sections(self):
        return [attributes["id"] for tag, attributes in self.tags if tag == "section"]


def words(text):
    return "".join(text.replace("`", "").split())


def with_interval(value, decimals=0, factor=1):
    figures = (f"{end * factor:+,.{decimals}f}" for end in (value.estimate, value.low, value.high))
    return "{} {} to {}".format(*figures).replace("-", "−")


def test_it_opens_with_the_decision_why_and_what_to_do_next(runs, pages, case):
    summary, header = runs(case).summary, words(Page(pages(case)).parts["header"])
    places = [
        header.index(words(text))
        for text in (summary.decision.capitalize(), summary.reasons[0], summary.next_step)
    ]
    assert places == sorted(places)
    assert all(words(reason) in header for reason in summary.reasons)


def test_it_fetches_nothing_and_its_links_lead_somewhere(pages, case):
    html = pages(case)
    tags = Page(html).tags
    assert not {tag for tag, _ in tags} & {"script", "link", "img", "image", "iframe", "object", "embed"}
    ids = [attributes["id"] for _, attributes in tags if "id" in attributes]
    targets = [value for _, found in tags for name, value in found.items() if name.endswith(("href", "src"))]
    assert len(ids) == len(set(ids))
    assert {*targets, *re.findall(r"url\((.*?)\)", html)} <= {f"#{name}" for name in ids}
    assert "://" not in html


def test_no_value_is_printed_raw(pages, case):
    assert not re.findall(
        r"\b(?:nan|inf|None(?! of| stands|:)|\d+e[-+]\d+|\d\.\d{9,})\b", Page(pages(case)).text
    )


def test_it_holds_no_ids(pages):
    assert not re.findall(r"7,?70\d,?\d{3}", Page(pages("promoted")).text + Page(pages("blocked")).text)


def test_a_promoted_run_has_every_part_in_order(pages):
    page = Page(pages("promoted"))
    assert " ".join(page.sections()) == "money effects ranking learners customers arms checks history"
    assert sum(tag == "svg" for tag, _ in page.tags) == 6


def test_the_earnings_are_the_evaluations_with_the_money_behind_them(runs, pages):
    profit, text = runs("promoted").summary.evaluation.profit, Page(pages("promoted")).parts["money"]
    assert f"Customers to treat {profit.chosen.customers:,}" in text
    assert f"Net profit {with_interval(profit.chosen.profit)}" in text
    assert f"for all {with_interval(profit.chosen.over_everyone)}" in text
    assert f"by chance {with_interval(profit.chosen.over_random)}" in text
    assert with_interval(profit.points[5].extra_outcomes) in text
    assert "is worth 30. A send costs 0.5. A redemption costs 5." in text


def test_effects_on_a_yes_or_no_outcome_are_in_points(runs, pages):
    evaluation, text = runs("promoted").summary.evaluation, Page(pages("promoted")).parts["effects"]
    assert "percentage points" in text
    assert with_interval(evaluation.effects["coupon"].ate_interval, 1, 100) in text
    for group in evaluation.groups["region"]:
        assert f"{group.label} {group.rows:,} {with_interval(group.effects['coupon'], 1, 100)}" in text


def test_each_learner_stands_beside_its_weight(runs, pages):
    run, text = runs("promoted"), Page(pages("promoted")).parts["learners"]
    gain = with_interval(run.summary.evaluation.models["t"].gain_interval, 4)
    assert f"T-learner {gain} {run.model.weights['coupon']['t']:.0%}" in text


def test_a_model_that_does_not_target_keeps_its_figures(runs, pages):
    parts = Page(pages("no_features")).parts
    assert f"{runs('no_features').summary.evaluation.models['stack'].auuc:.3g}" in parts["learners"]
    assert "gives everyone the same effect" in parts["customers"]
    assert "Customers to treat 0 " in parts["money"]


def test_with_several_arms_it_says_who_gets_which(runs, pages):
    by_arm, text = runs("many_arms").summary.evaluation.profit.by_arm, Page(pages("many_arms")).parts["money"]
    given = [f"{customers:,} get “{arm}”" for arm, customers in by_arm.items() if customers]
    assert len(given) > 1
    assert all(
        part in text for part in (*given, "the column “basket”", "0.25 for “offer 1”", "At most 500 is spent")
    )


def test_planted_movers_of_the_effect_are_told_from_those_of_the_outcome(pages):
    effect, _, outcome = Page(pages("observational")).parts["customers"].partition("only the outcome")
    assert all(name in effect for name in ("discount_share", "emails", "days_since_order"))
    assert "orders" in outcome
    assert "orders" not in effect


def test_a_rejected_model_is_not_passed_off_as_in_use(pages):
    parts = Page(pages("rejected")).parts
    assert "is not proven to beat a campaign without targeting No model is in use." in parts["header"]
    assert "Version 1 is not in use" in parts["money"]
    assert "may be noise" in parts["customers"]


def test_without_money_nothing_is_called_profit(pages):
    text = Page(pages("rejected")).parts["money"]
    assert "Net profit" not in text
    assert "targeting.value" in text


def test_the_champion_is_drawn_only_if_it_was_compared(pages):
    assert "Champion" in Page(pages("challenged")).parts["ranking"]
    assert "Champion" not in Page(pages("promoted")).parts["ranking"]


def test_retirement_approval_and_rollback_say_which_model_is_in_use(runs):
    run = runs("challenged").changed(decision="rejected", champion=1)
    waiting = run.changed(gate=run.summary.gate.model_copy(update={"awaiting_approval": True}))
    assert "Version 1 was retired" in Page(run.changed(champion=None).page()).parts["header"]
    assert "waits for approval Version 1 is the champion" in Page(waiting.page()).parts["header"]
    rolled_back = Page(run.changed(decision="unchanged", gate=None, evidence=None).page()).parts
    assert "Version 1 is the champion" in rolled_back["header"]
    assert "Version 2 is not in use" in rolled_back["money"]


def test_the_headline_tells_doubt_a_held_campaign_and_no_try_from_a_rejection(runs):
    run = runs("rejected")
    held = Finding(name="data.campaigns", status="warn", message="Campaign 3 is odd.")
    cases = {
        "data is in doubt": {"gate": run.summary.gate.model_copy(update={"doubted": True})},
        "campaign is held back": {"checks": (held,), "decision": "unchanged"},
        "was not tested": {"tried": False},
    }
    for words, change in cases.items():
        assert words in title(run.changed(**change).summary)
        assert words not in title(run.summary)


def test_without_a_champion_the_first_lines_say_what_is_sent(runs, pages):
    assert (
        runs("rejected").summary.gate.fallback_reason
        in Page(pages("rejected")).parts["header"].split("Why")[0]
    )


def test_where_less_is_better_a_fall_is_the_gain(pages):
    page = Page(pages("observational"))
    assert "not a randomised experiment" in page.parts["header"]
    assert "Fall in “revenue”" in page.parts["money"]
    assert "percentage" not in page.text
    effects = pages("observational").partition('id="effects"')[2].partition("</section>")[0]
    assert "dot good" in effects
    assert "dot bad" not in effects


def test_past_campaigns_show_what_they_earned(runs, pages):
    deployed, text = runs("explored").summary.evaluation.deployed, Page(pages("explored")).parts["money"]
    assert len(deployed) == 2
    assert all(with_interval(past.profit) in text for past in deployed)
    assert "At most 1,000 customers" in text


@pytest.mark.parametrize(
    ("name", "cause", "sections"),
    [
        ("blocked", "Some customers appear more than once", ["arms", "checks", "history"]),
        ("no_overlap", "The arms overlap too little", ["arms", "checks", "history"]),
    ],
)
def test_a_blocked_run_leads_with_the_cause_and_shows_only_what_it_reached(pages, name, cause, sections):
    page = Page(pages(name))
    assert f"Blocked {cause}" in page.parts["header"]
    assert page.sections() == sections


def test_every_check_is_shown_with_its_remedy(runs, pages, case):
    text = words(Page(pages(case)).parts["checks"])
    for check in runs(case).summary.checks:
        assert all(words(part) in text for part in (check.name, check.message, check.remedy))


def test_a_waiver_is_on_the_first_screen_and_gives_its_reason(runs):
    waived = Finding(name="data.leakage", status="warn", message="It leaks.", waived="Known <b>before</b>")
    parts = Page(runs("promoted").changed(checks=(waived,)).page()).parts
    assert "data.leakage (failed, but waived)" in parts["header"]
    assert "Known <b>before</b>" in parts["checks"]


def test_labels_show_as_text_in_tables_and_charts(runs, pages):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        html = runs("awkward").page()
    page = Page(html)
    assert all(label in page.parts["effects"] for label in AWKWARD.values())
    assert AWKWARD["outcome"] in page.parts["ranking"]  # which names it only in its charts
    assert AWKWARD["arm"] in page.parts["arms"]
    assert {tag for tag, _ in page.tags} <= {tag for tag, _ in Page(pages("promoted")).tags}


def test_many_features_and_a_long_history_do_not_swell_it(runs, pages):
    earlier = [
        Entry(action="rejected", version=n, champion=None, reasons=("No gain.",)) for n in range(1, 2000)
    ]
    html = runs("wide").page(earlier)
    history = Page(html).parts["history"]
    assert history.index("Version 1999") < history.index("Version 1998")
    assert "the other 1,900" in history
    assert len(html) < 2 * len(pages("promoted"))


def test_matplotlib_settings_neither_change_it_nor_are_changed(runs, pages):
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = dict(matplotlib.rcParams.copy())
        html = runs("promoted").page()
        assert dict(matplotlib.rcParams.copy()) == before
    assert html.partition('id="history"')[0] == pages("promoted").partition('id="history"')[0]


def test_both_files_are_written_and_nothing_else(runs, tmp_path):
    run = runs("awkward")
    files = write_reports(tmp_path / "reports", run.summary, [], run.model)
    assert sorted(files) == sorted((tmp_path / "reports").iterdir())
    assert [file.name for file in files] == ["summary.json", "report.html"]
    assert Summary.model_validate(json.loads(files[0].read_bytes())) == run.summary
    assert AWKWARD["control"] in files[1].read_text(encoding="utf-8")


def test_the_effect_on_those_reached_stands_beside_that_of_assigning(runs):
    run = runs("promoted")
    evaluation = run.summary.evaluation
    effect = evaluation.effects["coupon"]
    reached = {"reach": Interval.of(0.4, 0.01, 99), "cace_interval": Interval.of(0.777, 0.01, 99)}
    partial = evaluation.model_copy(update={"effects": {"coupon": effect.model_copy(update=reached)}})
    text = Page(run.changed(evaluation=partial).page()).text
    for words in ("On those assigned it (ATT)", "On those reached (CACE)", "40.0%", "77.7", "CACE assumes"):
        assert words in text

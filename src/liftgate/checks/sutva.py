"""sutva.units and sutva.versions: each unit got one arm, and each arm is one thing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.gaps import harmless_gaps
from liftgate.checks.randomization import Codes, Floats, cross_count, pairs
from liftgate.checks.results import Row, first_few, passed, untestable
from liftgate.experiment.design import campaigns
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.identity import doubtful_ids, number_ids
from liftgate.findings import Finding, Status
from liftgate.io.numbers import NO, YES
from liftgate.io.values import label_codes
from liftgate.params.checks import ChecksParams


@dataclass(frozen=True)
class Repeats:
    """Each id counts once, however many campaigns it is in."""

    ids: int
    repeated: int
    in_several_arms: int
    rows: NDArray[np.bool_]  # every row of a repeated id, in the campaign that repeats it


def rows_to_quarantine(data: Experiment, params: ChecksParams) -> NDArray[np.bool_]:
    """The rows to set aside: repeated units if params ask for that, and a few with no outcome."""
    return repeats_to_quarantine(data, params) | harmless_gaps(data)


def repeats_to_quarantine(data: Experiment, params: ChecksParams) -> NDArray[np.bool_]:
    """No row at all past the cap, so that sutva.units then sees the whole fault and blocks."""
    if params.quarantine and data.roles.id:
        rows = find_repeats(data).rows
        if rows.mean() <= params.quarantine_cap:
            return rows
    return np.zeros(len(data), dtype=bool)


def find_repeats(data: Experiment) -> Repeats:
    ids = number_ids(data.frame[data.roles.id])
    named = np.flatnonzero(ids >= 0)
    rows = np.zeros(len(data), dtype=bool)
    if len(named) == 0 or np.bincount(ids[named]).max() == 1:
        return Repeats(len(named), 0, 0, rows)
    ids, w = ids[named], data.w[named]
    entries, row_of_entry = pairs(ids, campaigns(data)[0][named])
    rows[named] = np.bincount(entries)[entries] > 1
    conflicts = w != w[row_of_entry][entries]
    return Repeats(_distinct(ids), _distinct(ids[rows[named]]), _distinct(ids[conflicts]), rows)


def _distinct(codes: Codes) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


UNITS, VERSIONS = "sutva.units", "sutva.versions"
_NO_DOSE = {"0", "none", *NO}
_GIANT_SHARE, _GIANT_TIMES = 0.05, 10  # of all rows, and of the next cluster's: real sizes thin out gradually
_COPY_BIAS = 0.1  # of the mean outcome; natural twins that are joined along with the copies move it less
_COPY_BIAS_Z = 4  # standard errors, so that copies made at random block under one table in 10,000


def check_units(data: Experiment, params: ChecksParams, quarantined: int = 0) -> Finding:
    found = _check_repeats(data, params, quarantined)
    return found if found.status == "fail" else _check_placeholder(data) or found


def _check_placeholder(data: Experiment) -> Finding | None:
    """A cluster that dwarfs all others is more likely a code for unknown, such as 0 or −1."""
    if data.roles.cluster is None:
        return None
    sizes = np.sort(np.bincount(data.groups))
    if len(sizes) < 3 or sizes[-1] < max(_GIANT_SHARE * len(data), _GIANT_TIMES * sizes[-2]):
        return None
    first = int((data.groups == np.bincount(data.groups).argmax()).argmax())
    message = (
        f"One value of {data.roles.cluster}, first in row {first + 1:,}, has {sizes[-1]:,} rows "
        f"({sizes[-1] / len(data):.1%}), and the next largest has {sizes[-2]:,}.\n"
        "Those rows count as one unit and share a side of the holdout, which weakens every result."
    )
    remedy = "If that value stands for unknown, leave its cells empty or add it to data.missing."
    return Finding(name=UNITS, status="warn", message=message, remedy=remedy)


def _check_repeats(data: Experiment, params: ChecksParams, quarantined: int) -> Finding:
    column = data.roles.id
    if column is None:
        if data.roles.cluster is None and data.identity.grouped:
            return _check_copies(data)
        return untestable(UNITS, "No id column is named (data.id), and no row is evidently a copy.")
    repeats = find_repeats(data)
    if not repeats.repeated:
        if quarantined:
            return _quarantine_notice(column, quarantined, len(data) + quarantined, params)
        if not repeats.ids:
            return untestable(UNITS, f"Column {column} is empty, so a repeated unit cannot be seen.")
        if data.identity.grouped and (doubtful := doubtful_ids(data.frame[column])):
            return _spelling_notice(column, doubtful)
        return passed(UNITS, f"None of {repeats.ids:,} values of {column} is repeated within a campaign.")
    rows = int(repeats.rows.sum())
    within = " within a campaign" if data.roles.campaign else ""
    extent = f"are repeated{within}, in {rows:,} rows ({rows / len(data):.1%})"
    message = (
        f"{repeats.repeated:,} of {repeats.ids:,} values of {column} {extent}.\n"
        "A unit that is counted twice makes the evidence look stronger than it is (SUTVA)."
    )
    if repeats.in_several_arms:
        arms = "both arms" if len(data.arms) == 2 else "more than one arm"
        message = (
            f"{repeats.in_several_arms:,} of {repeats.ids:,} values of {column} appear in {arms}. "
            f"In all, {repeats.repeated:,} {extent}.\n"
            "A unit that got both treatments cannot tell them apart (SUTVA)."
        )
    way_out = (
        f"They are too many to set aside: checks.quarantine_cap is {params.quarantine_cap:.1%} of rows."
        if rows / len(data) > params.quarantine_cap
        else "To set these units aside instead, set checks.quarantine: true."
    )
    remedy = f"Fix the assignment log, or set data.campaign if these are separate campaigns. {way_out}"
    counts: Row = {
        "ids": repeats.ids,
        "repeated": repeats.repeated,
        "in_several_arms": repeats.in_several_arms,
        "rows": rows,
    }
    return Finding(name=UNITS, status="fail", message=message, remedy=remedy, table=(counts,))


def _check_copies(data: Experiment) -> Finding:
    """Copies share a side and a cluster, which makes them harmless unless the outcome decided who has any."""
    groups = data.identity.groups
    sizes = np.bincount(groups)
    outcomes = np.bincount(groups, data.y) / sizes
    once, copied = outcomes.mean(), data.y.mean()
    error = np.linalg.norm((sizes / sizes.mean() - 1) * (outcomes - outcomes.mean())) / len(sizes)
    # Where repeats are rare, their own outcomes understate the error.
    error = max(error, outcomes.std() * sizes.std() / sizes.mean() / np.sqrt(len(sizes)))
    copies = len(data) - len(sizes)
    found = f"{copies:,} of {len(data):,} rows ({copies / len(data):.1%}) repeat another row's unit."
    remedy = "Remove the second export, join or upsampling that repeats them, or set data.id or data.cluster."
    table: tuple[Row, ...] = ({"units": len(sizes), "copies": copies},)
    if abs(copied - once) > max(_COPY_BIAS * np.abs(outcomes).mean(), _COPY_BIAS_Z * error):
        message = (
            f"{found}\nThey move the mean of {data.roles.outcome} from {once:.3g} to {copied:.3g}, "
            "so every effect would be misstated."
        )
        return Finding(name=UNITS, status="fail", message=message, remedy=remedy, table=table)
    message = f"{found}\nEach unit stays on one side of the holdout, and counts once in the intervals."
    return Finding(name=UNITS, status="warn", message=message, remedy=remedy, table=table)


def _spelling_notice(column: str, doubtful: int) -> Finding:
    return Finding(
        name=UNITS,
        status="warn",
        message=(
            f"{doubtful:,} values of {column} repeat another but for case or leading zeros.\n"
            "In case they are one customer, they share a side of the holdout and count once in the "
            "intervals. In case they are not, each is scored."
        ),
        remedy="If they are one customer, write each id in one way.",
    )


def _quarantine_notice(column: str, quarantined: int, rows: int, params: ChecksParams) -> Finding:
    return Finding(
        name=UNITS,
        status="warn",
        message=(
            f"{quarantined:,} of {rows:,} rows ({quarantined / rows:.1%}) are quarantined, because their "
            f"{column} is repeated within a campaign; the cap is {params.quarantine_cap:.1%}.\n"
            "If the treatment makes units come back, the rest are no longer a fair sample."
        ),
        remedy="Find out why the assignment log repeats units.",
    )


def check_versions(data: Experiment) -> Finding:
    column = data.roles.dose
    if column is None:
        return untestable(VERSIONS, "No column records what each unit really got (data.dose).")
    _, labels, counts = _doses(data, column)
    if not labels:
        return untestable(VERSIONS, f"Column {column} is empty.")
    table = _deliveries(counts, labels, data.arms)
    faults, gaps = _delivery_faults(table, column), _delivery_gaps(table, column)
    if faults:
        reason = "An arm that stands for several treatments has no single effect (SUTVA)."
        remedy = (
            "Fix the delivery log, or make each dose an arm of its own. To measure the effect of being "
            f"assigned, whatever was delivered, waive {VERSIONS} in checks.waive."
        )
    elif gaps:
        reason = "They are analysed as assigned, so the effects are those of assigning a treatment."
        remedy = "Keep these rows: those who were reached are not a random sample."
    else:
        return passed(VERSIONS, f"Each arm has one value of {column}, and no control was treated.", table)
    message = f"{first_few(faults + gaps)}\n{reason}"
    status: Status = "fail" if faults else "warn"
    return Finding(name=VERSIONS, status=status, message=message, remedy=remedy, table=tuple(table))


def reached_rows(data: Experiment) -> Floats | None:
    """1 for a row that got a treatment, 0 for one that did not, and NaN for a gap in the log of doses."""
    if data.roles.dose is None:
        return None
    codes, labels, counts = _doses(data, data.roles.dose)
    empty, usual = _no_treatment(counts, labels)
    reached = np.where(empty, 0.0, 1.0)
    reached[usual] = 0
    reached[-1] = 0 if empty[usual] else np.nan
    return reached[codes]


def _doses(data: Experiment, column: str) -> tuple[Codes, list[str], Floats]:
    """Each row's dose, the labels, and the counts as doses × arms. Blanks come last."""
    codes, labels = label_codes(data.frame[column])
    codes = np.where(codes < 0, len(labels), codes)
    return codes, labels, cross_count(codes, len(labels) + 1, data.w, len(data.arms))


def _no_treatment(counts: Floats, labels: list[str]) -> tuple[NDArray[np.bool_], int]:
    """Which doses stand for nothing, and the one that most controls got."""
    empty = np.array([*(label.casefold() in _NO_DOSE for label in labels), True])
    affirmative = np.array([*(label.casefold() in ("1", *YES) for label in labels), False])
    # A "yes" is a treatment however many controls got it, where the column is one of yes and no.
    candidates = ~affirmative if (empty | affirmative).all() else np.ones(len(counts), dtype=bool)
    return empty, int(np.where(candidates, counts[:, 0], -1).argmax())


def _deliveries(counts: Floats, labels: list[str], arms: tuple[str, ...]) -> list[Row]:
    """By arm. Untreated means what most controls got."""
    empty, usual = _no_treatment(counts, labels)
    # Where controls get something, such as the old page, a blank is a gap in the log and not a dose.
    untreated = empty | (np.arange(len(counts)) == usual)
    given = counts[~untreated]
    others = given.sum(axis=0) - given.max(axis=0, initial=0)
    others[0] = given[:, 0].sum() + (0 if empty[usual] else counts[:-1][empty[:-1], 0].sum())
    missed = counts[untreated].sum(axis=0)
    missed[0] = 0 if empty[usual] else counts[-1, 0]
    return [
        {
            "arm": arm,
            "rows": int(counts[:, place].sum()),
            "doses": int(np.count_nonzero(given[:, place])),
            "other_dose": int(others[place]),
            "undelivered": int(missed[place]),
        }
        for place, arm in enumerate(arms)
    ]


def _delivery_faults(table: list[Row], column: str) -> list[str]:
    control, *treated = table
    faults = [
        f"Arm {row['arm']!r} has {row['doses']:,} different values of {column}: {row['other_dose']:,} of its "
        f"{row['rows']:,} rows did not get the commonest."
        for row in treated
        if row["other_dose"]
    ]
    faults += [
        f"No row of arm {row['arm']!r} got anything that controls did not, going by {column}."
        for row in treated
        if row["undelivered"] == row["rows"]
    ]
    if control["other_dose"]:
        treated_controls = f"{control['other_dose']:,} of {control['rows']:,} controls were treated"
        faults.insert(0, f"{treated_controls}, going by {column}.")
    if faults and (missed := sum(int(row["undelivered"] or 0) for row in treated)):
        wrong = missed + sum(int(row["other_dose"] or 0) for row in table)
        faults.insert(0, f"{wrong:,} rows did not get their own arm's {column}.")
    return faults


def _delivery_gaps(table: list[Row], column: str) -> list[str]:
    return [
        f"{row['undelivered']:,} of {row['rows']:,} rows of arm {row['arm']!r} "
        + (f"got no treatment, going by {column}." if place else f"have no {column} on record.")
        for place, row in enumerate(table)
        if row["undelivered"]
    ]

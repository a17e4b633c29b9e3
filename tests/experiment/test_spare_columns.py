"""What is found among the columns without a role: the unit's id, and the order of assignment."""

import numpy as np
import pandas as pd
import pytest

from liftgate import Experiment, evaluate

ROWS = np.arange(2000)


def table(**columns):
    random = np.random.default_rng(0)
    treated = random.random(len(ROWS)) < np.where(ROWS < 1000, 0.1, 0.6)
    frame = pd.DataFrame({"w": treated.astype(int), "y": ROWS % 2, "age": ROWS * 7 % 60, **columns})
    return Experiment(frame, treatment="w", outcome="y")


@pytest.mark.parametrize(
    "name",
    [
        *("Kundennummer", "KUNDEN_NR", "klantnummer", "id_cliente", "numéro client", "Contact ID (18)"),
        *("hashed_email", "email_sha256", "EMAIL_MD5", "msisdn", "Phone Number"),
    ],
)
def test_ids_are_known_in_other_languages_hashed_or_as_telephone_numbers(name):
    assert table(**{name: 4915100000000 + ROWS * 7919 % 1500 * 131}).roles.id == name


@pytest.mark.parametrize("name", ["Kundenwert", "Kundengruppe", "email_opens", "phone_minutes"])
def test_a_measure_of_the_customer_is_no_id(name):
    assert table(**{name: ROWS * 7919 % 1500 * 131}).roles.id is None


@pytest.mark.parametrize(
    "order", [(np.datetime64("2026-01-01") + ROWS // 100).astype(str), (ROWS + 5000).astype(str)]
)
def test_one_unreadable_cell_does_not_hide_a_ramp_up(order):
    data = table(sent=np.where(ROWS == 700, "tbc", order))
    assert data.design.cut_by == ("sent",)
    assert data.design.propensity[1500, 1] - data.design.propensity[500, 1] > 0.4


def test_a_spelling_that_occurs_once_joins_its_group():
    region = np.where(ROWS == 0, "north\0 ", np.resize(["North", "South"], len(ROWS)))
    groups = evaluate(table(region=region), {"age": "age"}, by=["region"]).groups["region"]
    assert [(group.label, group.rows) for group in groups] == [("North", 1000), ("South", 1000)]

"""A record gets the same score among others as it gets alone."""

import pandas as pd
import pytest
from champions import customers, trained

from liftgate.params.targeting import TargetingParams
from liftgate.policy.policy import Policy
from liftgate.policy.requests import Responder


@pytest.mark.parametrize("given", [list, pd.DataFrame])
def test_records_may_spell_their_keys_differently(given):
    responder, records = Responder(Policy(trained(), TargetingParams())), customers(3).to_dict("records")
    mixed = [
        {spell(key): value for key, value in record.items()}
        for record, spell in zip(records, (str.upper, " {} ".format, str), strict=True)
    ]
    for count in (2, 3):
        expected = responder.answer(records[:count])["uplift"]
        assert list(responder.answer(given(mixed[:count]))["uplift"]) == list(expected)

"""The tutorial's simulated shop.

`python shop.py customers MONTH` writes customers-MONTH.csv.
`python shop.py outcomes MONTH` sends what sent-MONTH.csv says, and writes outcomes-MONTH.csv.
"""

import argparse

import numpy as np
import pandas as pd

from liftgate import simulate

CUSTOMERS = 6000
UNSUBSCRIBING, MORE_IF_SENT = 0.02, 0.02

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", choices=["customers", "outcomes"])
parser.add_argument("month", type=int)
table, month = vars(parser.parse_args()).values()

world = simulate(CUSTOMERS, seed=month, first_id=month * 100_000)
customers = world.frame.drop(columns=["arm", "purchased"])
if table == "customers":
    customers.to_csv(f"customers-{month}.csv", index=False)
else:
    arms = pd.read_csv(f"sent-{month}.csv", index_col="customer_id")["assigned_arm"]
    sent = (arms.reindex(customers["customer_id"]) == "coupon").to_numpy()
    uplift, luck = world.effects["coupon"] * sent, np.random.default_rng([month, 1]).random((2, CUSTOMERS))
    outcomes = customers[["customer_id"]].assign(
        purchased=1 * (luck[0] < world.baseline + uplift),
        unsubscribed=1 * (luck[1] < UNSUBSCRIBING + MORE_IF_SENT * sent),
    )
    outcomes.query("purchased == 1 or unsubscribed == 1").to_csv(f"outcomes-{month}.csv", index=False)
    bought, left = uplift.sum(), MORE_IF_SENT * sent.sum()
    print(f"In truth, the coupons add {bought:,.0f} purchases and {left:,.0f} unsubscribes.")

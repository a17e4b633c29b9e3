import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from manual import ROOT, assert_shows, session
from projects import liftgate, shell

pytestmark = pytest.mark.servers


def like_hillstrom(rows=12_000):
    """Simulated, in the columns of a file that the project may not redistribute."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "recency": random.integers(1, 13, rows),
            "history_segment": random.choice(["1) $0 - $100", "2) $100 - $200"], rows),
            "history": random.gamma(2, 100, rows).round(2),
            **{name: random.integers(0, 2, rows) for name in ("mens", "womens", "newbie")},
            "zip_code": random.choice(["Urban", "Rural"], rows),
            "channel": random.choice(["Web", "Phone"], rows),
            "segment": random.choice(["No E-Mail", "Mens E-Mail", "Womens E-Mail"], rows),
        }
    )
    lift = frame["segment"].map({"No E-Mail": 0, "Mens E-Mail": 0.3, "Womens E-Mail": 0.25})
    lift = lift.where(frame["segment"] != "Womens E-Mail", lift * frame["womens"])
    frame["visit"] = (random.random(rows) < 0.1 + lift).astype(int)
    frame["conversion"] = frame["visit"] * (random.random(rows) < 0.2)
    return frame.assign(spend=frame["conversion"] * random.gamma(2, 50, rows).round(2))


@pytest.fixture
def real_file():
    file = ROOT.parent / "shared/data/hillstrom.csv"
    return file if file.exists() else None


def test_the_tutorial_can_be_followed(tmp_path, real_file):
    """Its commands always run. Their output is compared where the real file is at hand."""
    folder = tmp_path
    if real_file:
        shutil.copy(real_file, folder)
    else:
        like_hillstrom().to_csv(folder / "hillstrom.csv", index=False)
    for command, shown in session(ROOT / "docs/tutorial.md"):
        program, *arguments = shlex.split(command)
        if program == "cd":
            folder = (folder / arguments[0]).resolve()
            continue
        if program == "liftgate" and "|" not in arguments:
            result = liftgate(folder, *arguments, status=3 if "Decision: blocked" in shown else 0)
        else:
            result = shell(folder, "bash", "-c", command)
        if real_file:
            assert_shows(result.err + result.out, shown)

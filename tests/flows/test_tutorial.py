import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from manual import ROOT, assert_figures, assert_shows, session
from projects import history, liftgate, shell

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


def follow(page, folder):
    """Each command's real output, with what the page shows."""
    for command, shown in session(ROOT / "docs" / page):
        program, *arguments = shlex.split(command)
        if program == "cd":
            folder = (folder / arguments[0]).resolve()
            continue
        if program == "liftgate" and "|" not in arguments:
            result = liftgate(folder, *arguments, status=3 if "Decision: blocked" in shown else 0)
        else:
            result = shell(folder, "bash", "-c", command)
        yield result.err + result.out, shown


def test_the_tutorial_goes_round_the_loop_with_the_figures_that_it_shows(tmp_path):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    for output, shown in follow("tutorial.md", tmp_path):
        assert_shows(output, shown)
        assert_figures(output, shown)
    entries = history(tmp_path / "shop")
    assert [entry["action"] for entry in entries] == ["promoted", "measured", "promoted"]
    assert entries[1]["measurement"]["profit_interval"]["low"] > 0
    assert "withheld, earned" in (tmp_path / "shop/reports/report.html").read_text("utf-8")


def test_the_real_experiment_can_be_followed(tmp_path, real_file):
    """Its commands always run. Their output is compared where the real file is at hand."""
    folder = tmp_path
    if real_file:
        shutil.copy(real_file, folder)
    else:
        like_hillstrom().to_csv(folder / "hillstrom.csv", index=False)
    for output, shown in follow("hillstrom.md", folder):
        if real_file:
            assert_shows(output, shown)

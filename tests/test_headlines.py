"""The README's figures are those that the benchmarks published in the docs."""

import shutil
from importlib import import_module

import pytest
from manual import ROOT

from benchmarks import fit_speed, publish

SOURCES = [path for path in (ROOT / "benchmarks").glob("*.py") if "def headlines(" in path.read_text("utf-8")]
README = publish.README.read_text("utf-8")


@pytest.fixture(scope="module")
def headlines():
    return [one for path in SOURCES for one in import_module(f"benchmarks.{path.stem}").headlines()]


def test_the_readme_agrees_with_the_docs(headlines):
    for headline in headlines:
        assert headline.put_in(README) == README, "run the benchmark again, and edit neither by hand"


def test_every_row_of_the_readme_s_table_has_a_benchmark(headlines):
    section = README.split("## How good it is")[1].split("\n## ")[0]
    methods = [line.split(" | ")[-1].strip("| ") for line in section.splitlines() if line.startswith("|")][2:]
    assert sorted(methods) == sorted(one.method for one in headlines if isinstance(one, publish.Headline))


def test_a_new_figure_changes_its_own_row_and_no_other(tmp_path, monkeypatch):
    shutil.copy(publish.DOCS / "benchmarks.md", tmp_path)
    monkeypatch.setattr(publish, "DOCS", tmp_path)
    monkeypatch.setattr(publish, "README", tmp_path / "README.md")
    publish.README.write_text(README, "utf-8")
    publish.publish(
        "benchmarks.md", "fit-million", publish.markdown_table(["", "faster by"], [["liftgate", "123.4×"]])
    )
    publish.publish_headlines(fit_speed.headlines())
    lines = zip(README.splitlines(), publish.README.read_text("utf-8").splitlines(), strict=True)
    (changed,) = (new for old, new in lines if new != old)
    assert "123.4 times as fast" in changed

"""The manual's examples run, and its links and generated pages are current."""

import re
import runpy
import shutil

import pytest
from dvc.schema import COMPILED_MULTI_STAGE_SCHEMA
from manual import ROOT, blocks
from ruamel.yaml import YAML

from liftgate.experiment.simulate import example_campaign, example_customers
from liftgate.params.load import parse
from liftgate.params.project import Params
from liftgate.params.render import render_params
from liftgate.project import Project

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=[page.name for page in found])


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), names)


@pages_with("yaml")
def test_yaml_examples_are_valid_params(page):
    example = Project(ROOT).params.model_dump(mode="json")
    for text in blocks(page, "yaml"):
        given = YAML(typ="safe").load(text)
        if "stages" in given:
            COMPILED_MULTI_STAGE_SCHEMA(given)
            continue
        parse(Params, {**example, **given, "data": example["data"] | given.get("data", {})}, page.name)


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        prose = re.sub("```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
        for target, anchor in re.findall(r"\]\((?!https?:)([^)# ]*)#?([^) ]*)\)", prose):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall("^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name} links to {target}#{anchor}"


def test_the_reference_is_what_the_code_generates():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run python docs/generate.py"


def test_the_example_is_the_simulators_and_its_params_are_whole():
    import pandas as pd

    campaign, customers = example_campaign().frame, example_customers().frame
    for name, frame in (("campaign", campaign), ("customers", customers.drop(columns=["arm", "purchased"]))):
        pd.testing.assert_frame_equal(pd.read_csv(ROOT / f"data/{name}.csv"), frame, check_dtype=False)
    assert (ROOT / "params.yaml").read_text("utf-8") == render_params(Project(ROOT).params)

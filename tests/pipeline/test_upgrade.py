import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from manual import ROOT
from projects import liftgate

from liftgate import migrations
from liftgate.errors import InputError
from liftgate.pipeline import upgrade as upgrading
from liftgate.pipeline.upgrade import packaged, upgrade
from liftgate.pipeline.yaml_edit import edit_yaml, parse_yaml
from liftgate.project import Project

GRAPH = packaged("dvc.yaml")
PARAMS = """\
# Ask growth before changing the seed.
name: coupons
seed: 3   # lucky
data: {path: "a #1.csv", treatment: arm, outcome: bought, features: [{name: age, type: number}]}
gate:
    alpha: 0.10  # agreed in March

# the end
"""
OLDER = """\
# Our pipeline.
stages:
    inputs:
        cmd: uv run liftgate stage inputs
        deps: [export.csv]  # after the export
        outs:
        - artifacts/inputs/data: {cache: false}

    clean:  # no longer a stage
        cmd: liftgate stage clean
        outs: [artifacts/clean]

    # Finance wants this.
    export:
        cmd: python export.py  # nightly
        outs: [export.csv, artifacts/extra]

    ingest:
        desc: "Table #1"
        cmd: liftgate stage ingest
        deps:
        # the cleaned rows
        - artifacts/clean
        - artifacts/extra/rates.csv
        params: [data, cleaning, gate.alpha]
        outs:
        - artifacts/table: {push: false}
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / "params.yaml").write_text(PARAMS)
    (tmp_path / "dvc.yaml").write_text(OLDER)
    return tmp_path


def contents(root):
    return {file.name: file.read_bytes() for file in root.glob("*.yaml")}


def test_the_repositorys_dvc_yaml_is_the_packaged_one_and_needs_no_upgrade(tmp_path):
    assert (ROOT / "dvc.yaml").read_text("utf-8") == GRAPH
    for name in ("dvc.yaml", "params.yaml"):
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    before = contents(tmp_path)
    upgrade(Project(tmp_path))
    assert contents(tmp_path) == before


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_older_graph_gains_todays_stages_and_keeps_all_that_is_the_users(root, newline):
    (root / "dvc.yaml").write_text(OLDER, newline=newline)
    upgrade(Project(root))
    text = (root / "dvc.yaml").read_bytes().decode()
    assert text.count(newline) == text.count("\n")
    stages, ours = parse_yaml(text)["stages"], parse_yaml(GRAPH)["stages"]
    assert stages.pop("export") == parse_yaml(OLDER)["stages"]["export"]
    inputs, ingest = stages.pop("inputs"), stages.pop("ingest")
    assert stages == {name: stage for name, stage in ours.items() if name not in ("inputs", "ingest")}
    assert (inputs["cmd"], inputs["outs"]) == ("uv run liftgate stage inputs", ours["inputs"]["outs"])
    assert "export.csv" in inputs["deps"]
    assert ingest["deps"] == [*ours["ingest"]["deps"], "artifacts/extra/rates.csv"]
    assert ingest["params"] == [*ours["ingest"]["params"], "gate.alpha"]
    assert (ingest["desc"], ingest["outs"][0]) == ("Table #1", {"artifacts/table": {"push": False}})
    for comment in (
        "Our pipeline",
        "after the export",
        "no longer",
        "Finance",
        "nightly",
        "the cleaned rows",
    ):
        assert text.count(f"# {comment}") == 1


def test_params_keep_their_lines_and_meaning_and_gain_their_format_and_what_dvc_tracks(root):
    (root / "params.yaml").chmod(0o600)
    before = Project(root).params
    assert upgrade(Project(root)).params == before
    text = (root / "params.yaml").read_text()
    assert [line for line in text.splitlines() if line in PARAMS.splitlines() and line] == [
        line for line in PARAMS.splitlines() if line
    ]
    written = parse_yaml(text)
    assert (written["format"], written["learners"]["x"]["model"]) == (
        migrations.current_format("params"),
        "auto",
    )
    assert (root / "params.yaml").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("gate", ["gate:\n    alpha: 0.10", "gate: {alpha: 0.1}"])
def test_a_key_can_mean_one_thing_in_old_projects_and_another_in_new_ones(root, monkeypatch, gate):
    def stay_manual(params):
        params.setdefault("gate", {}).setdefault("approval", "manual")

    monkeypatch.setitem(migrations.STEPS, "params", (stay_manual, *migrations.STEPS["params"][1:]))
    old = PARAMS.replace("gate:\n    alpha: 0.10", gate)
    (root / "params.yaml").write_text(f"{old}format: {migrations.current_format('params')}\n")
    assert upgrade(Project(root)).params.gate.approval == "automatic"
    (root / "params.yaml").write_text(old)
    assert Project(root).params.gate.approval == upgrade(Project(root)).params.gate.approval == "manual"
    assert "# agreed in March" in (root / "params.yaml").read_text()


@pytest.mark.parametrize("dying_at", ["params.yaml", "dvc.yaml"])
def test_an_upgrade_that_is_cut_short_or_repeated_ends_the_same(root, monkeypatch, dying_at):
    before = contents(root)
    upgrade(Project(root))
    after = contents(root)
    for name, content in before.items():
        (root / name).write_bytes(content)

    def replace(source, target, replace=os.replace):
        if str(target).endswith(dying_at):
            raise KeyboardInterrupt
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        with pytest.raises(KeyboardInterrupt):
            upgrade(Project(root))
    assert contents(root)[dying_at] == before[dying_at]
    for _ in range(2):
        upgrade(Project(root))
        assert contents(root) == after


def test_a_stage_that_a_later_release_adds_arrives_in_its_place_with_its_comment(root, monkeypatch):
    later = GRAPH.replace(
        "  evaluate:\n", "  # Rules.\n  rules:\n    cmd: liftgate stage rules\n\n  evaluate:\n"
    )
    (root / "dvc.yaml").write_text(GRAPH)
    monkeypatch.setattr(upgrading, "packaged", lambda _: later)
    upgrade(Project(root))
    assert (root / "dvc.yaml").read_text() == later != GRAPH


def test_a_stage_that_dvc_calls_from_an_old_graph_updates_it_and_does_no_work(root, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(root))
    assert "Run DVC again" in liftgate(root, "stage", "clean", status=2).err
    assert "clean" not in parse_yaml((root / "dvc.yaml").read_text())["stages"]
    assert not (root / "artifacts").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cmd: liftgate stage ingest", "cmd: python mine.py", "'ingest'.*mixes"),
        ("python export.py", "python export.py && liftgate stage stack", "'export'.*mixes"),
        ("stages:", "stages: [", "not a valid"),
        ("stages:", "steps:", "not a valid"),
        ("[artifacts/clean]", "&made [artifacts/clean]\n    mine: {cmd: ls, deps: *made}", "anchors"),
    ],
)
def test_a_graph_that_cannot_be_upgraded_is_named_and_left_alone(root, old, new, message):
    (root / "dvc.yaml").write_text(OLDER.replace(old, new))
    with pytest.raises(InputError, match=message):
        upgrade(Project(root))
    assert (root / "dvc.yaml").read_text() == OLDER.replace(old, new)


KEYS = st.sampled_from(["name", "seed", "data", "gate", "alpha", "path", "no"])
VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(["a #b", "yes", "é: x", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(KEYS, VALUES, min_size=1))
def test_any_edit_gives_the_wanted_content_and_exactly_the_same_comments(wanted):
    edited = edit_yaml(PARAMS, wanted, "{}")
    assert parse_yaml(edited) == wanted
    for comment in ("# Ask growth", "# lucky", "# agreed in March", "# the end"):
        assert edited.count(comment) == 1
    assert "#1.csv" not in edited

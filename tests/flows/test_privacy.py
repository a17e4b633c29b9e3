import os
import stat

import pytest
from projects import liftgate, month

from liftgate.io.access import guard
from liftgate.pipeline.inputs import link_inputs
from liftgate.project import Project


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def is_open(file, root):
    folders = [folder for folder in file.parents if root in folder.parents]
    return file.stat().st_mode & 0o044 and all(folder.stat().st_mode & 0o011 for folder in folders)


@pytest.mark.parametrize(("closed", "mode"), [("data/month-01.csv", 0o600), ("data", 0o700)])
def test_no_copy_of_private_rows_is_open_to_others(project, closed, mode):
    (project / closed).chmod(mode)
    link_inputs(Project.at(project))
    one_id = str(month(1)["customer_id"][17]).encode()
    files = [file for file in project.rglob("*") if file.is_file() and not file.is_symlink()]
    copies = [
        file
        for file in files
        if file.suffix in (".npz", ".npy", ".parquet") or b"\n" + one_id + b"," in file.read_bytes()
    ]
    assert {"artifacts", ".dvc", ".liftgate", "mlruns"} <= {f.relative_to(project).parts[0] for f in copies}
    assert [file for file in copies if is_open(file, project)] == []


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_scores_are_as_private_as_the_file_that_was_scored(project, mode):
    (project / "customers.csv").chmod(mode)
    for name in ("scores.csv", "scores.parquet"):
        liftgate(project, "score", "customers.csv", "--out", name)
        assert stat.S_IMODE((project / name).stat().st_mode) == mode


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")
def test_the_data_s_group_is_not_the_copy_s(tmp_path):
    (tmp_path / "data").touch(0o640)
    os.chown(tmp_path / "data", -1, os.getegid() + 1)
    (tmp_path / "copy").mkdir()
    guard(tmp_path / "copy", [tmp_path / "data"])
    assert stat.S_IMODE((tmp_path / "copy").stat().st_mode) == 0o700

import sys

import pytest
from projects import shell

from liftgate.io.files import replacing, write_text


def fail_while_writing(target):
    with replacing(target) as partial:
        partial.write_text("half")
        raise OSError("full")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(OSError, match="full"):
        fail_while_writing(tmp_path / "a")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_killed_writers_file_is_removed_and_a_living_ones_is_not(tmp_path):
    killed = """import os, pathlib, liftgate.io.files
with liftgate.io.files.replacing(pathlib.Path("a")) as partial:
    partial.write_text("half")
    os._exit(0)"""
    with replacing(tmp_path / "b") as partial:
        partial.write_text("whole")
        shell(tmp_path, sys.executable, "-c", killed)
        assert len(list(tmp_path.iterdir())) == 2
        write_text(tmp_path / "c", "whole")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["b", "c"]

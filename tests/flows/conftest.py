import shutil

import pytest
from projects import copy_project, new_project, run, shared_prefect


@pytest.fixture(scope="package")
def prefect_home(tmp_path_factory):
    return tmp_path_factory.mktemp("prefect")


@pytest.fixture(scope="package", autouse=True)
def prefect_url(prefect_home):
    with shared_prefect(prefect_home) as url:
        yield url


@pytest.fixture(scope="package")
def first_run(tmp_path_factory, prefect_url):
    """A project whose first run promoted version 1. Tests only read it."""
    root = new_project(tmp_path_factory.mktemp("first") / "coupons")
    assert run(root)["decision"] == "promoted"
    return root


@pytest.fixture
def project(first_run, tmp_path):
    """A copy of that project, to change."""
    return copy_project(first_run, tmp_path / "coupons")


@pytest.fixture
def alone(project, prefect_home):
    """The variables under which a command in `project` starts its own Prefect server, already migrated."""
    import sqlite3

    home = project / ".liftgate/prefect"
    home.mkdir()
    sqlite3.connect(prefect_home / ".liftgate/prefect/prefect.db").backup(
        sqlite3.connect(home / "prefect.db")
    )
    shutil.copy(prefect_home / ".liftgate/prefect/migrated", home)
    return {"PREFECT_API_URL": None}

"""The README's commands, run from a built wheel as processes of their own."""

import shutil
import sys
import zipfile

import pytest
from manual import ROOT, assert_shows, session
from projects import processes_in, shell

# Python imports this at the start of every process.
WATCHER = """
import os, sys

def watch(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        host = args[0] if event == "socket.getaddrinfo" else args[1]
        host = host[0] if isinstance(host, tuple) else host
        if host not in ("127.0.0.1", b"127.0.0.1"):
            with open(os.environ["CONTACTS"], "a") as log:
                print(event, host, file=log)
            raise OSError("no network")

sys.addaudithook(watch)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Built as from a download button: unzipping an archive makes each link a small text file."""
    folder = tmp_path_factory.mktemp("wheel")
    source = folder / "source"
    ignore = shutil.ignore_patterns("*.egg-info", "__pycache__")
    shutil.copytree(ROOT / "src", source / "src", symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source, follow_symlinks=False)
    for link in [path for path in source.rglob("*") if path.is_symlink()]:
        target = str(link.readlink())
        link.unlink()
        link.write_text(target)
    shell(source, sys.executable, "-c", "from setuptools.build_meta import build_wheel; build_wheel('dist')")
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def package_files(folder):
    found = (path for path in (folder / "liftgate").rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder): path.read_bytes() for path in found}


def test_a_wheel_built_from_a_zip_holds_the_whole_package(site):
    assert package_files(site) == package_files(ROOT / "src")
    assert (site / "liftgate/flows/retrain.py").is_file()
    assert (site / "liftgate/pipeline/dvc.yaml").read_bytes() == (ROOT / "dvc.yaml").read_bytes()


@pytest.mark.servers
def test_the_readme_works_from_a_wheel_with_no_network_and_no_process_left(site, tmp_path):
    site, folder, contacts = (
        shutil.copytree(site, tmp_path / "site"),
        tmp_path / "user",
        tmp_path / "contacts",
    )
    (site / "sitecustomize.py").write_text(WATCHER)
    shutil.copytree(ROOT / "data", folder / "data")
    variables = {"PYTHONPATH": site, "CONTACTS": contacts, "PREFECT_API_URL": None}
    located = shell(
        folder, sys.executable, "-c", "import liftgate.flows as f; print(f.__file__)", **variables
    )
    assert located.out.startswith(str(site))
    for command, shown in session(ROOT / "README.md"):
        if command.startswith("cd "):
            folder /= command.removeprefix("cd ")
            continue
        result = shell(folder, "bash", "-c", command, **variables)
        assert_shows(result.err + result.out, shown)
        assert processes_in(folder) == []
    assert (folder / "scores.csv").exists()
    assert not contacts.exists(), contacts.read_text()

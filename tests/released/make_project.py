"""Packs a whole project, once for each release.

With the release's `src` and `tests` on PYTHONPATH: `python make_project.py RELEASE/project.tar.xz`.
"""

import os
import re
import shutil
import sqlite3
import sys
import sysconfig
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import projects

import liftgate


def live(root):
    """Two months: promotions, an override, a rollback and a rejection."""
    projects.new_project(root, projects.month(1, 3000), targeting={"value": 30, "cost": 2})
    projects.run(root)
    projects.add_month(root, 2, projects.month(2, 3000))
    projects.run(root)
    projects.liftgate(root, "promote", 1, "--reason", "A trial.")
    projects.liftgate(root, "rollback")
    projects.edit_params(root, seed=1)
    projects.run(root)
    projects.shell(root, "dvc", "gc", "--workspace", "--force")
    projects.scores(root)
    (root / "history.json").write_text(projects.liftgate(root, "history", "--json").out, "utf-8")


def anonymise(root):
    """As if the project and the packages had been in folders that are now gone."""
    places = {root: "/old/coupons", Path(liftgate.__file__).parents[1]: "/old/packages"}
    places |= {sysconfig.get_path("purelib"): "/old/packages", Path(__file__).parent: "/old"}

    def moved(text):
        for place, name in places.items():
            text = text.replace(str(place), name)
        return re.sub(rf"{tempfile.gettempdir()}/\w+", "/old/temporary", text)

    for name in (".git", ".dvc/tmp", ".liftgate/locks"):
        shutil.rmtree(root / name)
    with closing(sqlite3.connect(root / "mlflow.db")) as store:
        store.execute("DELETE FROM logged_model_tags WHERE tag_key LIKE 'mlflow.source.git.%'")
        dump = moved("\n".join(store.iterdump()))
    (root / "mlflow.db").unlink()
    with closing(sqlite3.connect(root / "mlflow.db")) as store:
        store.executescript(dump)
    for path in list(root.rglob("*")):
        if path.is_symlink():
            target = moved(str(path.readlink()))
            path.unlink()
            path.symlink_to(target)
        elif path.name == "MLmodel" or path.name.endswith(".manifest.json"):
            path.write_text(moved(path.read_text("utf-8")), "utf-8")


def unowned(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    os.environ["LOGNAME"] = "analyst"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder) / "coupons"
        with projects.shared_prefect(Path(folder)):
            live(root)
        anonymise(root)
        with tarfile.open(sys.argv[1], "w:xz", preset=9) as archive:
            archive.add(root, root.name, filter=unowned)

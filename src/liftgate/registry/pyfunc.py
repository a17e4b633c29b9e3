"""Logging a model so that MLflow can load and serve it, as code and plain files."""

import os
import shutil
import tempfile
import zipfile
from importlib.metadata import distributions
from pathlib import Path

import mlflow

from liftgate.params.project import Params
from liftgate.registry.pyfunc_load import save_settings
from liftgate.registry.record import TWIN

_PACKAGE = Path(__file__).parents[1]
_MODEL = "model"
# liftgate itself is stored with the model and never named here: an index could answer with another package.
_REQUIREMENTS = (
    "mlflow", "numpy", "pandas", "pyarrow", "pydantic", "ruamel.yaml", "scikit-learn", "scipy", "skops",
    "threadpoolctl",
)  # fmt: skip

# MLflow would store the current folder's uv.lock, and restore that in place of the requirements.
os.environ.setdefault("MLFLOW_UV_AUTO_DETECT", "false")


def log_pyfunc(model_folder: Path, params: Params) -> str:
    """Log a saved model under the active run, without its unit hashes, and return its URI.

    It has no signature, since MLflow's would refuse integers for floats, nulls and categories.
    """
    with tempfile.TemporaryDirectory() as temporary:
        files = {
            "model": Path(temporary, _MODEL),
            "settings": Path(temporary, "settings.json"),
            "source": Path(temporary, "liftgate.zip"),
        }
        shutil.copytree(model_folder, files["model"], ignore=shutil.ignore_patterns("units.npz", TWIN))
        save_settings(params, files["settings"])
        _zip_source(files["source"])
        logged = mlflow.pyfunc.log_model(
            name=_MODEL,
            python_model=str(Path(__file__).with_name("pyfunc_model.py")),
            artifacts={name: str(path) for name, path in files.items()},
            pip_requirements=_installed(_REQUIREMENTS),
            signature=False,
        )
    return str(logged.model_uri)


def model_folder_in(downloaded_pyfunc: Path) -> Path:
    """The folder that `UpliftModel.load` reads."""
    return downloaded_pyfunc / "artifacts" / _MODEL


def _zip_source(target: Path) -> None:
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for source in sorted(_PACKAGE.rglob("*.py")):
            archive.write(source, source.relative_to(_PACKAGE.parent))


def _installed(names: tuple[str, ...]) -> list[str]:
    found = {name: next(iter(distributions(name=name)), None) for name in names}
    return [f"{name}=={package.version}" for name, package in found.items() if package]

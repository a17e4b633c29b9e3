"""Users' estimators on disk, in skops's format: a zip of JSON and arrays."""

import io
import json
import zipfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from liftgate.errors import InputError, listing
from liftgate.regression.portable import KIND, Portable, is_portable

_SCHEMA, _RELEASE = "schema.json", "_sklearn_version"

# The inner workings of common estimators, which skops does not vouch for itself.
_USUAL_PARTS = (
    "liftgate.regression.portable.Portable",
    "numpy.dtype",
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "sklearn._loss._loss.CyHalfSquaredError",
    "sklearn._loss.link.IdentityLink",
    "sklearn._loss.link.Interval",
    "sklearn._loss.link.LogitLink",
    "sklearn._loss.loss.HalfBinomialLoss",
    "sklearn._loss.loss.HalfSquaredError",
    "sklearn._loss.loss.HalfTweedieLossIdentity",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels.ConstantKernel",
    "sklearn.gaussian_process.kernels.Product",
    "sklearn.gaussian_process.kernels.RBF",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
)


def save_estimators(estimators: list[Any], path: Path) -> None:
    import skops.io

    skops.io.dump(estimators, path, compression=zipfile.ZIP_DEFLATED)


def load_estimators(path: Path, trusted: Sequence[str]) -> list[Any]:
    """One that another release of scikit-learn fitted is read as plain arrays, if its kind allows."""
    installed = version("scikit-learn")
    with zipfile.ZipFile(path) as archive:
        schema = json.loads(archive.read(_SCHEMA))
        nodes, releases = schema["content"], [_release(node) for node in schema["content"]]
        portable = {
            place: Portable(_plain(node, archive))
            for place, (node, release) in enumerate(zip(nodes, releases, strict=True))
            if release not in (None, installed) and _is_fitted_and_portable(node)
        }
        others = [node for place, node in enumerate(nodes) if place not in portable]
        content = _with_schema(archive, schema | {"content": others}) if portable else path.read_bytes()
    try:
        loaded = iter(_through_skops(content, path.parent, trusted))
    except InputError:
        raise
    except Exception as error:
        if earlier := {*releases} - {None, installed}:
            raise InputError(
                f"The model in {path.parent} holds an estimator of scikit-learn {earlier.pop()}, which "
                f"{installed} cannot open.\nInstall that release, or fit the model again."
            ) from error
        raise
    return [portable[place] if place in portable else next(loaded) for place in range(len(nodes))]


def _through_skops(content: bytes, folder: Path, trusted: Sequence[str]) -> list[Any]:
    import skops.io

    needed = skops.io.get_untrusted_types(data=content)
    if unknown := [name for name in needed if name not in (*_USUAL_PARTS, *trusted)]:
        raise InputError(
            f"The model in {folder} holds an estimator that needs {listing(unknown)}, and loading "
            "a type runs its code.\nIf you trust them, name them: UpliftModel.load(folder, trusted=[...])."
        )
    return list(skops.io.loads(content, trusted=needed))


def _attributes(node: dict[str, Any]) -> dict[str, Any]:
    state = node.get("content")
    return state["content"] if isinstance(state, dict) and state.get("__loader__") == "DictNode" else {}


def _release(node: dict[str, Any]) -> str | None:
    stored = _attributes(node).get(_RELEASE)
    return json.loads(stored["content"]) if stored else None


def _is_fitted_and_portable(node: dict[str, Any]) -> bool:
    ours = node["__module__"].startswith("sklearn.") and is_portable(node["__class__"])
    return bool(ours and "n_features_in_" in _attributes(node))


def _plain(node: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    """A stored object as dicts, lists and arrays. No class is built, so no code of the file's choice runs."""
    content = node.get("content")
    if node["__loader__"] == "JsonNode":
        return json.loads(node["content"])
    if node["__loader__"] == "NdArrayNode" and "file" in node:
        return np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False)[()]
    if isinstance(content, list):
        return [_plain(item, archive) for item in content]
    return {name: _plain(item, archive) for name, item in _attributes(node).items()} | {
        KIND: node["__class__"]
    }


def _with_schema(archive: zipfile.ZipFile, schema: dict[str, Any]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, json.dumps(schema) if name == _SCHEMA else archive.read(name))
    return content.getvalue()

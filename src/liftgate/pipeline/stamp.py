"""Which code and libraries made a result."""

import hashlib
from importlib import metadata
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

import liftgate

_PACKAGE = Path(liftgate.__file__).parent

# The libraries that can change a result, each with a file of its own that changes with its version.
_LIBRARIES = {
    "great-expectations": "great_expectations/*_version*",
    "numpy": "numpy/version.py",
    "pandas": "pandas/_version_meson.py",
    "pyarrow": "pyarrow/_generated_version.py",
    "python-calamine": "python_calamine/*.so",
    "scikit-learn": "sklearn/__init__.py",
    "scipy": "scipy/version.py",
    "xgboost": "xgboost/VERSION",
    "xgboost-cpu": "xgboost/VERSION",
}


class Stamp(BaseModel):
    model_config = ConfigDict(frozen=True)

    code: str
    libraries: dict[str, str]

    @classmethod
    def current(cls) -> Self:
        digest = hashlib.sha256()
        for name, path in _sources().items():
            digest.update(name.encode() + path.read_bytes())
        return cls(
            code=digest.hexdigest(), libraries={name: found.version for name, found in _installed().items()}
        )


def watched_files() -> dict[str, Path]:
    """Files that an upgrade changes, by a name that is the same on every machine."""
    versions = {
        f"libraries/{name}": path
        for name, found in _installed().items()
        for path in Path(str(found.locate_file(""))).glob(_LIBRARIES[name])
    }
    return _sources() | versions


def _sources() -> dict[str, Path]:
    """The whole package: any list of the parts that stages use would one day miss an import."""
    # Not named .py, so that the links stay out of the way of linters and test runners.
    found = {path.relative_to(_PACKAGE): path for path in sorted(_PACKAGE.rglob("*.py"))}
    return {".".join(name.with_suffix("").parts): path for name, path in found.items()}


def _installed() -> dict[str, metadata.Distribution]:
    return {name: found for name in _LIBRARIES for found in list(metadata.distributions(name=name))[:1]}

"""What a stored MLflow model calls. Every stored version names `load`, so it never moves or changes."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from liftgate.errors import InputError, require_format
from liftgate.files import read_json, write_json
from liftgate.model import UpliftModel
from liftgate.params.targeting import TargetingParams
from liftgate.targeting.requests import Responder

TARGETING_FORMAT = 1


def save_targeting(params: TargetingParams, target: Path) -> None:
    write_json(target, {"format": TARGETING_FORMAT, "targeting": params.model_dump(mode="json")})


def load(artifacts: Mapping[str, str]) -> Callable[[Any], pd.DataFrame]:
    """The function that scores a request."""
    stored = read_json(Path(artifacts["targeting"]))
    require_format(stored["format"], TARGETING_FORMAT, "The MLflow model")
    model = UpliftModel.load(Path(artifacts["model"]))
    responder = Responder(model, TargetingParams.model_validate(stored["targeting"]))

    def predict(request: Any) -> pd.DataFrame:
        try:
            return responder.answer(request)
        except InputError as error:
            # MLflow's server hides the message of any other kind of exception.
            raise MlflowException.invalid_parameter_value(str(error)) from error

    return predict

"""What a stored MLflow model calls. Every stored version names `load`, so it never moves or changes."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from pydantic import BaseModel

from liftgate.causal.model import UpliftModel
from liftgate.errors import InputError
from liftgate.io.files import read_json, write_json
from liftgate.migrations import current_format, migrate
from liftgate.params.data import Reading
from liftgate.params.project import Params
from liftgate.params.targeting import TargetingParams
from liftgate.policy.policy import Policy
from liftgate.policy.requests import Responder


class ServingSettings(BaseModel):
    """What scoring takes from params.yaml, as it stood when the version was logged."""

    format: int = current_format("serving")
    targeting: TargetingParams
    reading: Reading


def save_settings(params: Params, target: Path) -> None:
    write_json(
        target, ServingSettings(targeting=params.targeting, reading=params.data).model_dump(mode="json")
    )


def load(artifacts: Mapping[str, str]) -> Callable[[Any], pd.DataFrame]:
    """The function that scores a request."""
    stored = read_json(Path(artifacts["settings"]))
    settings = ServingSettings.model_validate(migrate("serving", stored, "The MLflow model"))
    responder = Responder(
        Policy(UpliftModel.load(Path(artifacts["model"])), settings.targeting), settings.reading
    )

    def predict(request: Any) -> pd.DataFrame:
        try:
            return responder.answer(request)
        except InputError as error:
            # MLflow's server hides the message of any other kind of exception.
            raise MlflowException.invalid_parameter_value(str(error)) from error

    return predict

"""The MLflow model. This file is stored with each version, and run when the version is loaded."""

import sys
from pathlib import Path
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext


class Uplift(PythonModel):
    _skip_type_hint_validation = True  # liftgate checks the columns itself, as it does for a file

    def load_context(self, context: PythonModelContext) -> None:
        # Last on the path: the stored source serves only where liftgate is not installed.
        sys.path.append(context.artifacts["source"])
        from liftgate.model import UpliftModel
        from liftgate.params.targeting import TargetingParams
        from liftgate.targeting.requests import Responder

        params = TargetingParams.model_validate_json(Path(context.artifacts["targeting"]).read_bytes())
        self.responder = Responder(UpliftModel.load(Path(context.artifacts["model"])), params)

    def predict(self, context, model_input, params=None) -> Any:  # type: ignore[no-untyped-def]
        from liftgate.errors import InputError

        try:
            return self.responder.answer(model_input)
        except InputError as error:
            # MLflow's server hides the message of any other kind of exception.
            raise MlflowException.invalid_parameter_value(str(error)) from error


set_model(Uplift())

"""The MLflow model. This file is stored with each version, and run when the version is loaded."""

import sys
from typing import Any

from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext


class Uplift(PythonModel):
    _skip_type_hint_validation = True  # liftgate checks the columns itself, as it does for a file

    def load_context(self, context: PythonModelContext) -> None:
        # Last on the path: the stored source serves only where liftgate is not installed.
        sys.path.append(context.artifacts["source"])
        from liftgate.registry.pyfunc_load import load

        self.score = load(context.artifacts)

    def predict(self, context, model_input, params=None) -> Any:  # type: ignore[no-untyped-def]
        return self.score(model_input)


set_model(Uplift())

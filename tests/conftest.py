import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import liftgate  # noqa: F401  (switches telemetry off before any tool is imported)

# Tests never touch the servers or the settings of whoever runs them.
for name in [name for name in os.environ if name.startswith(("PREFECT_API_", "MLFLOW_TRACKING_"))]:
    del os.environ[name]
_HOME = tempfile.TemporaryDirectory()
os.environ.update(
    OMP_WAIT_POLICY="PASSIVE",  # two test processes share two cores
    PREFECT_HOME=_HOME.name,
    PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
    PREFECT_LOGGING_TO_API_BATCH_INTERVAL="0.1",
)

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which the project may not redistribute."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder

"""Runs Great Expectations. Only counts come back, since its results and errors quote cells."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.exceptions.exceptions import GreatExpectationsError
from great_expectations.execution_engine import pandas_execution_engine
from great_expectations.expectations.registry import (
    get_expectation_impl,
    list_registered_expectation_implementations,
)

from liftgate.errors import InputError, suggestion
from liftgate.params.checks import Expectation

_AGGREGATES = re.compile("_(mean|stdev|sum|count|proportion)_")  # a minimum or a median is some row's cell


@dataclass(frozen=True)
class ExpectationResult:
    met: bool
    unexpected: int | None = None  # rows; None for an expectation about a whole column or table
    observed: float | None = None  # of such an expectation, if it is an aggregate
    evaluated: bool = True


class Validator:
    """An in-memory context, which writes no file and draws no progress bar."""

    def __init__(self) -> None:
        config = DataContextConfig(
            store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            progress_bars=ProgressBarsConfig(globally=False),
            analytics_enabled=False,
        )
        source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("liftgate")
        self._batches = source.add_dataframe_asset("table").add_batch_definition_whole_dataframe("whole")

    def validate(self, frame: pd.DataFrame, expectations: Sequence[Expectation]) -> list[ExpectationResult]:
        """A verdict for each expectation, in order."""
        # A suite drops repeats and reorders its results, so each distinct expectation carries a number.
        keys = [repr((item.type, sorted(item.kwargs.items()))) for item in expectations]
        with warnings.catch_warnings(action="ignore"), _without_fingerprint():
            built = [_build(expectations[keys.index(key)], keys.index(key)) for key in dict.fromkeys(keys)]
            suite = gx.ExpectationSuite(name="liftgate", expectations=built)
            batch = self._batches.get_batch({"dataframe": frame.reset_index(drop=True)})
            results = batch.validate(suite, result_format={"result_format": "BASIC"}).results
        verdicts = {result.expectation_config.meta["number"]: _verdict(result) for result in results}  # type: ignore[union-attr]
        return [verdicts.get(keys.index(key), ExpectationResult(False, evaluated=False)) for key in keys]


def suite_document(expectations: Sequence[tuple[str, Expectation]]) -> dict[str, Any]:
    """Expectations, each with its check's name, as the JSON that `gx.ExpectationSuite(**document)` takes."""
    listed = [
        {
            "type": item.type,
            "kwargs": {key: value for key, value in item.kwargs.items() if key != "severity"},
            "severity": "critical" if item.on_failure == "fail" else "warning",
            "meta": {"check": check},
        }
        for check, item in expectations
    ]
    return {"name": "liftgate", "expectations": listed}


@contextmanager
def _without_fingerprint() -> Iterator[None]:
    """Great Expectations hashes every cell of a table under 1 GB, for a marker that nothing here reads."""
    usual = pandas_execution_engine.HASH_THRESHOLD
    pandas_execution_engine.HASH_THRESHOLD = 0
    try:
        yield
    finally:
        pandas_execution_engine.HASH_THRESHOLD = usual


def _build(expectation: Expectation, number: int) -> Any:
    known = list_registered_expectation_implementations()
    if expectation.type not in known:
        raise InputError(
            f"checks.expectations: Great Expectations has no {expectation.type!r}."
            f"{suggestion(expectation.type, known)}"
        )
    arguments: dict[str, Any] = {**expectation.kwargs, "meta": {"number": number}, "catch_exceptions": True}
    try:
        return get_expectation_impl(expectation.type)(**arguments)
    except (ValueError, TypeError, GreatExpectationsError) as error:
        problem = " ".join(str(error).split())
        raise InputError(
            f"checks.expectations: correct the kwargs of {expectation.type}. {problem}"
        ) from None


def _verdict(result: Any) -> ExpectationResult:
    # An error is reported here and not raised, either flat or under the name of each metric.
    errors = result.exception_info or {}
    if errors.get("raised_exception", bool(errors)):
        return ExpectationResult(False, evaluated=False)
    unexpected = result.result.get("unexpected_count")
    observed = result.result.get("observed_value")
    aggregate = _AGGREGATES.search(result.expectation_config.type) and isinstance(observed, Real)
    return ExpectationResult(
        bool(result.success),
        None if unexpected is None else int(unexpected),
        float(observed) if aggregate else None,
    )

"""Running one piece of work as a Prefect task."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE

from liftgate.data.cells import CellError
from liftgate.errors import InputError, OutageError
from liftgate.progress import say, timed

Result = TypeVar("Result")


class _WithheldError(InputError):
    """Stands in for an error that quotes a cell, which must reach no server and no notification."""

    def __init__(self, original: CellError) -> None:
        super().__init__(f"{original.public}\nUse `liftgate run` to see the value.")
        self.original = original


def run_task(name: str, work: Callable[[], Result], retry_seconds: Sequence[float] = ()) -> Result:
    """Only an outage is tried again, after each of `retry_seconds`: a failed check would fail again."""
    # The work and its result stay in this closure, since Prefect would search through them row by row.
    results: list[Result] = []

    @task(
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(retry_seconds),
        retry_delay_seconds=list(retry_seconds) or None,
        retry_condition_fn=_is_outage,
    )
    def tracked() -> None:
        try:
            results.append(work())
        except CellError as error:
            raise _WithheldError(error) from None

    with timed(name):
        tracked()
    return results[-1]


@contextmanager
def withheld_details() -> Iterator[None]:
    """Around a flow: raise again, for the terminal, what was kept from Prefect."""
    try:
        yield
    except _WithheldError as error:
        raise error.original from None


def _is_outage(_task: Any, _run: Any, state: Any) -> bool:
    error = state.result(raise_on_failure=False)
    if isinstance(error, OutageError):
        say(f"{str(error).splitlines()[0]} Trying again shortly.")
    return isinstance(error, OutageError)

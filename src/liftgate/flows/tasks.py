"""Running one piece of work as a Prefect task."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx
from prefect import get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from liftgate.errors import InputError, OutageError
from liftgate.io.cells import CellError
from liftgate.progress import say, timed

Result = TypeVar("Result")

_DRAIN_SECONDS = 30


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
def from_the_terminal() -> Iterator[None]:
    """Around a flow that a command calls: short errors, and nothing left to send when the server stops."""
    try:
        with get_client(sync_client=True) as client:
            client.hello()
        yield
    except _WithheldError as error:
        raise error.original from None
    except httpx.HTTPError as error:
        raise OutageError(
            f"Prefect's server is not available ({type(error).__name__}).\n"
            "Check the disk's free space. If PREFECT_API_URL is set, check that server, or unset it."
        ) from error
    finally:
        for worker in (APILogWorker, EventsWorker):
            worker.drain_all(timeout=_DRAIN_SECONDS)


def _is_outage(_task: Any, _run: Any, state: Any) -> bool:
    error = state.result(raise_on_failure=False)
    if isinstance(error, OutageError):
        say(f"{str(error).splitlines()[0]} Trying again shortly.")
    return isinstance(error, OutageError)

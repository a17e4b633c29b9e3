"""Running pieces of work as Prefect tasks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx
from prefect import allow_failure, get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State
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


class Tasks:
    """The tasks of one flow run. Each names those that it follows, so that Prefect can draw the graph."""

    def __init__(self, retry_seconds: Sequence[float]) -> None:
        self._retry_seconds = list(retry_seconds)
        self._states: dict[str, State[Any]] = {}
        self._ancestors: dict[str, set[str]] = {}

    @property
    def done(self) -> list[str]:
        return list(self._states)

    def run(
        self,
        name: str,
        work: Callable[[], Result],
        *,
        after: Iterable[str] = (),
        found: Callable[[Result], str] | None = None,
    ) -> Result:
        """Run `work` as a task, and log what `found` says of its result, which must quote no cell.

        Names in `after` that needed no work are passed over. Only an outage is tried again: a failed check
        would fail again.
        """
        # The work and its result stay in this closure, since Prefect would search through them row by row.
        results: list[Result] = []

        @task(
            name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(self._retry_seconds),
            retry_delay_seconds=self._retry_seconds or None,
            retry_condition_fn=_is_outage,
        )
        def tracked() -> None:
            try:
                results.append(work())
            except CellError as error:
                raise _WithheldError(error) from None
            if found:
                get_run_logger().info("%s", found(results[-1]))

        earlier = self._states.keys() & set(after)
        indirect = {ancestor for one in earlier for ancestor in self._ancestors[one]}
        self._ancestors[name] = earlier | indirect
        # A blocked run's record and report follow a task that failed.
        follows = [allow_failure(self._states[one]) for one in earlier - indirect]
        with timed(name):
            self._states[name] = tracked(wait_for=follows, return_state=True)
        self._states[name].result()  # raises what the work raised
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
            "Check the disk's free space. If PREFECT_API_URL or Prefect's profile names a server, "
            "check that server, or unset it."
        ) from error
    finally:
        for worker in (APILogWorker, EventsWorker):
            worker.drain_all(timeout=_DRAIN_SECONDS)


def _is_outage(_task: Any, _run: Any, state: Any) -> bool:
    error = state.result(raise_on_failure=False)
    if isinstance(error, OutageError):
        say(f"{str(error).splitlines()[0]} Trying again shortly.")
    return isinstance(error, OutageError)

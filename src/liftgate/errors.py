"""Errors that a user can act on. Each message names the cause and the remedy."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class LiftgateError(Exception):
    """Shown without a traceback; the command exits with `exit_status`."""

    exit_status = 1


class OutageError(LiftgateError):
    """A server, the disk or a lock is unavailable, so trying again may work."""


class InputError(LiftgateError, ValueError):
    """Bad usage, bad params or input that cannot be read."""

    exit_status = 2


class MissingColumnError(InputError):
    """A table lacks a column that was asked for."""


class BlockedError(LiftgateError, ValueError):
    """A check failed, so a model trained on this data could not be trusted."""

    exit_status = 3


def listing(values: Iterable[object], most: int = 30) -> str:
    """Quote values for a message, cutting a long list short."""
    names = [repr(str(value)) for value in values]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def suggestion(word: str, known: Iterable[str]) -> str:
    """A 'Did you mean' sentence with a leading space, or nothing."""
    close = get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def require_columns(wanted: Iterable[str], present: Sequence[object], where: str = "the data") -> None:
    """Refuse a table that lacks a column, showing the columns that it has."""
    known = set(present)
    missing = [name for name in dict.fromkeys(wanted) if name not in known]
    if missing:
        hint = suggestion(missing[0], map(str, present))
        raise MissingColumnError(
            f"There is no column {listing(missing)} in {where}.{hint}\nIts columns are {listing(present)}."
        )


def require_format(found: object, supported: int, what: str) -> None:
    """Refuse a stored file that a later release wrote."""
    if not isinstance(found, int) or not 1 <= found <= supported:
        raise InputError(
            f"{what} has format {found}, and this liftgate reads up to format {supported}. Upgrade liftgate."
        )

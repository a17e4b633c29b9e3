"""The result of one check."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Status = Literal["pass", "warn", "fail", "not_testable"]


class Finding(BaseModel):
    """What a check saw. It holds aggregates only: never an id, a row or a cell."""

    model_config = ConfigDict(frozen=True)

    name: str
    status: Status
    message: str  # what was seen, the limit, and why it matters
    remedy: str = ""
    waived: str | None = None  # the reason that params give; a waived failure has the status "warn"
    waits: bool = False  # a warning that only a person can settle: promotion waits, as for approval
    table: tuple[dict[str, str | int | float | None], ...] = ()  # the evidence, as rows

    def __str__(self) -> str:
        return f"{self.message}\n{self.remedy}".strip()

"""How each column is parsed: its type, its decimal mark or date order, and the words for a missing value.

Only cells such as 8.500 and 01/02/2024 can mean two things. What they mean is inferred once, from the
training table, and pinned, so that the rows around such a cell never change its value.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.errors import InputError
from liftgate.io.cells import NO_TEXT, BadValueError, CellError
from liftgate.io.dates import DateReader
from liftgate.io.headers import locate
from liftgate.io.numbers import NumberReader
from liftgate.io.tables import filled_cells
from liftgate.io.values import (
    as_numbers,
    as_texts,
    holds_numbers,
    number_text,
    to_series,
)
from liftgate.params.data import ColumnType, Reading


@dataclass(frozen=True)
class Schema:
    """The columns' types, and how their cells are written. A type of None leaves a column as it is stored."""

    types: Mapping[str, ColumnType | None]
    reading: Reading

    def parse(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with its text read as a file's would be. Columns that it lacks are passed over."""
        return Parser(self, strict=True).parse_frame(frame)

    def pinned(self, parsers: Sequence["Parser"]) -> Self:
        """With the marks and orders that the parsers met. Where their tables differ, the last one counts."""
        marks: dict[str, str] = {}
        orders: dict[str, str] = {}
        for settled in (False, True):  # what a column showed outweighs what it borrowed from others
            for parser in parsers:
                marks |= parser.numbers.marks(self._of("number"), borrowed=not settled)
                orders |= parser.dates.orders(self._of("date"), borrowed=not settled)
        settings = {name: getattr(self.reading, name) for name in Reading.model_fields}
        found = {"decimal_marks": {n: mark for n, mark in marks.items() if mark}, "date_orders": orders}
        return type(self)(self.types, Reading.model_validate(settings | found))

    def _of(self, kind: ColumnType) -> list[str]:
        return [name for name in self.types if self.types[name] == kind]


class Parser:
    """Gives the columns of one table their types, batch by batch.

    A table may prove that it is written in another way than is pinned. A cell that could mean two things
    then follows the table, or if `strict` is refused, since on its own it would have meant the other.
    """

    def __init__(self, schema: Schema, separator: str = ",", *, strict: bool = False) -> None:
        self._types, self._reading, self._strict = schema.types, schema.reading, strict
        self.numbers = NumberReader(schema.reading, separator, strict=strict)
        self.dates = DateReader(schema.reading, strict=strict)

    def parse_batch(self, stored: Mapping[str, pa.Array], where: Callable[[int], str]) -> pa.Table:
        """`where` tells a user how to find a row of the batch."""

        def refusal(name: str, bad: BadValueError) -> InputError:
            place, value = f"In column {name!r} on {where(bad.row)}", str(stored[name][bad.row].as_py())[:60]
            return CellError(
                f"{place}, {value!r} {bad.problem}.\n{bad.remedy}",
                f"{place}, the value {bad.problem}.\n{bad.remedy}",
                name,
            )

        return pa.table(self._columns(stored, refusal))

    def parse_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Errors name the column and never a value, since they may reach a report."""
        places = locate(self._types, frame.columns.tolist(), optional=self._types)
        dtypes, texts = frame.dtypes.tolist(), {}
        changed: dict[str, Any] = {}
        for name, place in places.items():
            kind, dtype = self._types[name], dtypes[place]
            if kind not in ("number", "date"):
                continue
            if kind == "number" and dtype.kind in "biufm" and not self._reading.missing:
                continue
            column = frame.iloc[:, place]
            if kind == "number" and (holds_numbers(column) or dtype.kind == "m"):
                numbers = as_numbers(column, self._reading)
                if np.isnan(numbers).sum() > column.isna().sum():
                    changed[name] = numbers
            elif kind == "number":
                texts[name] = as_texts(column, number_text)
            elif dtype.kind != "M":
                texts[name] = as_texts(column)
        # A model that pinned nothing has always read each column of a frame by itself.
        apart = self._strict and self._reading.decimal_marks is None
        for part in ({name: texts[name]} for name in texts) if apart else [texts]:
            parser = Parser(Schema(self._types, self._reading)) if apart else self
            for name, values in parser._columns(part, self._frame_refusal).items():
                changed[name] = values.to_numpy(zero_copy_only=False)
        parsed = frame.copy(deep=False) if changed else frame
        for name, values in changed.items():
            parsed.isetitem(places[name], values)
        return parsed

    def _frame_refusal(self, name: str, bad: BadValueError) -> InputError:
        message = f"Column {name!r} should hold {self._types[name]}s, but row {bad.row + 1:,} {bad.problem}. "
        if self._types[name] == "date":
            message += "Write dates year first, or convert them with pandas.to_datetime."
        else:
            message += "Give it as a number, or leave it empty if it is missing."
        return CellError(message, message, name)

    def _columns(
        self, stored: Mapping[str, pa.Array], refusal: Callable[[str, BadValueError], InputError]
    ) -> dict[str, pa.Array]:
        done: dict[str, pa.Array] = {}
        for last_try in (False, True):  # a later column may show how an earlier one is written
            for name in [name for name in stored if name not in done]:
                try:
                    done[name] = self._column(name, stored[name], last_try)
                except BadValueError as bad:
                    if last_try or not bad.ambiguous:
                        raise refusal(name, bad) from None
        return {name: done[name] for name in stored}

    def _column(self, name: str, values: pa.Array, last_try: bool) -> pa.Array:
        kind = self._types[name]
        if kind is None or (kind == "text" and pa.types.is_integer(values.type)):
            return values
        if kind == "number" and _is_numeric(values.type):
            if pa.types.is_decimal(values.type):  # through text, which rounds as a CSV file's digits do
                values = values.cast(pa.string()).cast(pa.float64())
            return pa.array(as_numbers(to_series([values], name), self._reading))
        if kind == "date" and (pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)):
            return pa.array(values.to_numpy(zero_copy_only=False).astype("datetime64[s]"))
        texts = values if values.type == pa.string() else as_texts(to_series([values], name))
        if kind == "number":
            return pa.array(self.numbers.read(name, texts, last_try=last_try))
        if kind == "date":
            return pa.array(self.dates.read(name, texts, last_try=last_try))
        filled = filled_cells(texts)
        texts = texts if filled.all() else pc.if_else(filled, texts, NO_TEXT)
        return texts.dictionary_encode() if kind == "category" else texts


def _is_numeric(kind: pa.DataType) -> bool:
    tests = ("is_integer", "is_floating", "is_decimal", "is_boolean", "is_duration")
    return any(getattr(pa.types, test)(kind) for test in tests)

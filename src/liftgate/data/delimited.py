"""CSV and TSV files, plain or gzipped. Every cell is read as text, so that nothing is typed by a guess."""

import csv
import gzip
import zlib
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from liftgate.data.cells import flags, may_contain, setting
from liftgate.data.layout import Layout, Record, find_layout, records
from liftgate.data.tables import (
    column_names,
    filled_cells,
    refuse_totals,
    without_empty_rows,
)
from liftgate.errors import InputError

_BLOCK_BYTES = 1 << 21


class Delimited:
    """A text table. Arrow reads the rows; the csv module reads the head, and finds the line of a fault."""

    def __init__(self, path: Path, name: str, encoding: str, expected: Collection[str]) -> None:
        self.name, self._path, self._encoding = name, path, encoding
        self._gzipped = path.suffix.lower() == ".gz"
        with self._explained(), self._text() as text:
            layout = find_layout(text, name, expected)
        self._layout, self._separator, self._width = layout, layout.separator, layout.width
        self.header = column_names(layout.header, name)
        self.point_is_usual = layout.separator == ","

    def estimate_rows(self) -> int:
        with self._explained(), self._path.open("rb") as file:
            start = (gzip.GzipFile(fileobj=file) if self._gzipped else file).read(_BLOCK_BYTES)
            share = file.tell() / self._path.stat().st_size
        # gzip reads ahead, so of a small, tightly packed file the share says little.
        return int(_count_lines(start) / share) * (16 if self._gzipped and share > 0.01 else 1)

    def count_rows(self, most: int) -> int:
        lines = -self._layout.skipped
        with self._explained(), self._bytes() as stream:
            while lines <= most and (block := stream.read(_BLOCK_BYTES)):
                lines += _count_lines(block)
        return lines

    def batches(self, places: Sequence[int]) -> Generator[pa.RecordBatch]:
        if not self._layout.has_rows:
            return
        rows, held = 0, None  # a batch is held back until it is known not to end in totals
        with self._explained(), self._bytes() as stream, self._reader(stream) as reader:
            for stored in reader:
                if len(batch := without_empty_rows(stored)):
                    self._refuse_misshapen(batch, rows)
                    if held is not None:
                        yield self._select(held, places)
                    rows, held = rows + len(batch), batch
        if held is not None:
            refuse_totals(held, self, rows)
            yield self._select(held, places)

    def where(self, row: int) -> str:
        with suppress(StopIteration, csv.Error):
            return self._line(next(islice(self._rows(), row, None)).first_line)
        return f"row {row + 1:,} of {self.name}"

    def _reader(self, stream: pa.NativeFile) -> pa.RecordBatchReader:
        names = [str(place) for place in range(self._width)]
        blank = f'{self._separator} \t"\x1a'
        return pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=self._layout.skipped,
                encoding=self._encoding,
                # Each batch costs a little per column, so a wide file needs longer ones.
                block_size=_BLOCK_BYTES * min(1 + self._width // 100, 4),
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )

    def _select(self, batch: pa.RecordBatch, places: Sequence[int]) -> pa.RecordBatch:
        columns = [batch.column(place) for place in places]
        if (
            self._layout.padded
        ):  # Arrow keeps the space after a separator, and then the quotes after that space
            columns = [
                pc.replace_substring_regex(column, r'^ "(.*)"$|^ (.*)$', r"\1\2") for column in columns
            ]
        return pa.record_batch(columns, names=[str(place) for place in places])

    def _refuse_misshapen(self, batch: pa.RecordBatch, before: int) -> None:
        """Two faults that leave the number of cells right."""
        for place, column in enumerate(batch.columns):
            if place >= len(self.header) and (beyond := filled_cells(column)).any():
                raise self._ragged(self.where(before + int(beyond.argmax())), self._width)
            broken = may_contain(column, "\n") or may_contain(column, "\r")
            if (
                broken
                and (
                    swallowing := flags(pc.match_substring_regex(column, _swallowed_row(self._layout)))
                ).any()
            ):
                raise self._open_quote(self.where(before + int(swallowing.argmax())))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a library's failure, which may quote a whole row, into a message that names the line."""
        try:
            yield
        except (UnicodeError, pa.ArrowInvalid) as error:
            raise self._diagnose(error) from None
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or "it is cut short, damaged or not gzip"
            raise InputError(f"{self.name} cannot be read: {reason}. Export or copy it again.") from None

    def _diagnose(self, error: Exception) -> InputError:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            return self._undecodable()
        longest, following = Record(0, 0, []), self._layout.skipped + 1
        try:
            for row in self._rows():
                if len(row.cells) != self._width and row.first_line == row.last_line:
                    return self._ragged(self._line(row.first_line), len(row.cells))
                if len(row.cells) != self._width:
                    return self._open_quote(self._line(row.first_line))
                longest = max(row, longest, key=lambda record: record.last_line - record.first_line)
                following = row.last_line + 1
        except csv.Error:  # a cell without end
            return self._open_quote(self._line(following))
        except (OSError, EOFError, zlib.error):
            longest = Record(0, 0, [])
        if longest.last_line > longest.first_line:
            return self._open_quote(self._line(longest.first_line))
        return InputError(f"{self.name} cannot be read as a table. Export it again.")

    def _undecodable(self) -> InputError:
        line = 1
        with suppress(UnicodeError, OSError, EOFError, zlib.error), self._text("replace") as text:
            line = next((number for number, content in enumerate(text, 1) if "\ufffd" in content), 1)
        return InputError(
            f"The text on {self._line(line)} is not {self._encoding}. Name its encoding, such as gbk, "
            f"cp1252 or utf-16, with {setting('encoding', 'NAME')}, or save it as UTF-8."
        )

    def _line(self, number: int) -> str:
        return f"line {number:,} of {self.name}"

    def _ragged(self, where: str, cells: int) -> InputError:
        return InputError(
            f"The number of cells on {where} is {cells:,}, but there are {len(self.header):,} "
            f"names in its header (line {self._layout.header_line}).\n"
            f"Correct or delete the line, or put quotes around a value that contains {self._separator!r}."
        )

    def _open_quote(self, where: str) -> InputError:
        return InputError(
            f"A quote on {where} is not closed, so it swallows the rows below. Correct the line."
        )

    def _rows(self) -> Iterator[Record]:
        with self._text("replace") as text:
            for record in records(text, self._separator, skip_spaces=False):
                if record.first_line > self._layout.skipped:
                    yield record

    def _text(self, errors: str = "strict") -> TextIO:
        if self._gzipped:
            return gzip.open(self._path, "rt", encoding=self._encoding, errors=errors, newline="")
        return self._path.open(encoding=self._encoding, errors=errors, newline="")

    def _bytes(self) -> pa.NativeFile:
        return pa.input_stream(self._path, compression="gzip" if self._gzipped else None)


def _swallowed_row(layout: Layout) -> str:
    """A pattern for a whole row inside a cell. Prose differs: it has a space after its commas."""
    mark, space = layout.separator, " " * layout.padded
    cell = rf"(?:[^\r\n {mark}][^\r\n{mark}]*)?"
    more = min(max(layout.width - 1, 1), 100)
    end = r"(?:[\r\n]|$)" if more >= layout.width - 1 else ""
    return rf"[\r\n]{cell}(?:[{mark}]{space}{cell}){{{more}}}{end}"


def _count_lines(block: bytes) -> int:
    return block.count(b"\n") or block.count(b"\r")

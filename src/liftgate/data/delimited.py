"""CSV and TSV files, plain or gzipped. Every cell is read as text, so that nothing is typed by a guess."""

import csv
import gzip
import zlib
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from liftgate.data.cells import flags, may_contain, setting
from liftgate.data.tables import (
    HEAD_ROWS,
    column_names,
    filled_cells,
    find_header,
    names_found,
    refuse_totals,
    without_empty_rows,
)
from liftgate.errors import InputError

_SEPARATORS = ",;\t|"
_BLOCK_BYTES = 1 << 21
_HEAD_CHARACTERS = 1 << 22


class _Record(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]


class Delimited:
    """A text table. Arrow reads the rows; the csv module reads the head, and finds the line of a fault."""

    def __init__(self, path: Path, name: str, encoding: str, expected: Collection[str]) -> None:
        self.name, self._path, self._encoding = name, path, encoding
        self._gzipped = path.suffix.lower() == ".gz"
        with self._explained(), self._text() as text:
            lines = _first_lines(text)
        if not "".join(lines).strip():
            raise InputError(f"{name} is empty. Export it again.")
        heads = {separator: _head(lines, separator) for separator in _SEPARATORS}
        self._separator = max(heads, key=lambda separator: _fit(heads[separator], expected))
        head = heads[self._separator] or [_Record(1, 1, [lines[0]])]
        place = find_header([record.cells for record in head], expected)
        _, self._skipped, cells = head[place]
        self._has_rows = place + 1 < len(head) or len(lines) > self._skipped + HEAD_ROWS
        self._width = _row_width(cells, head[place + 1 :])
        self._padded = len(cells) > 1 and all(
            f"{self._separator} {c}" in lines[self._skipped - 1] for c in cells[1:]
        )
        self.header = column_names(cells[: self._width], name)
        self.point_is_usual = self._separator == ","

    def estimate_rows(self) -> int:
        with self._path.open("rb") as file:
            start = file.read(1 << 18)
        used = len(start)
        if self._gzipped:
            unpacker = zlib.decompressobj(wbits=31)
            with self._explained():
                start = unpacker.decompress(start, 1 << 22)
            used -= len(unpacker.unconsumed_tail) + len(unpacker.unused_data)
        return _count_lines(start) * self._path.stat().st_size // max(used, 1)

    def count_rows(self, most: int) -> int:
        lines = -self._skipped
        with self._explained(), self._bytes() as stream:
            while lines <= most and (block := stream.read(_BLOCK_BYTES)):
                lines += _count_lines(block)
        return lines

    def batches(self, places: Sequence[int]) -> Generator[pa.RecordBatch]:
        if not self._has_rows:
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
            return f"line {next(islice(self._rows(), row, None)).first_line:,} of {self.name}"
        return f"row {row + 1:,} of {self.name}"

    def _reader(self, stream: pa.NativeFile) -> pa.RecordBatchReader:
        names = [str(place) for place in range(self._width)]
        blank = f'{self._separator} \t"\x1a'
        return pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=self._skipped,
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
        if self._padded:  # Arrow keeps the space after a separator, and then the quotes after that space
            columns = [
                pc.replace_substring_regex(column, r'^ "(.*)"$|^ (.*)$', r"\1\2") for column in columns
            ]
        return pa.record_batch(columns, names=[str(place) for place in places])

    def _refuse_misshapen(self, batch: pa.RecordBatch, before: int) -> None:
        """Two faults that leave the number of cells right."""
        swallowed_row = rf"[\r\n]([^\r\n]*[{self._separator}]){{{min(max(self._width - 1, 1), 999)}}}"
        for place, column in enumerate(batch.columns):
            if place >= len(self.header) and (beyond := filled_cells(column)).any():
                raise self._ragged(self.where(before + int(beyond.argmax())), self._width)
            broken = may_contain(column, "\n") or may_contain(column, "\r")
            if broken and (swallowing := flags(pc.match_substring_regex(column, swallowed_row))).any():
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
        undecodable = isinstance(error, UnicodeError) or "UTF8" in str(error)
        line = self._skipped + 1 if not undecodable else 1
        with suppress(UnicodeError, csv.Error, OSError, EOFError, zlib.error):
            if undecodable:
                with self._text("replace") as text:
                    line = next((number for number, content in enumerate(text, 1) if "\ufffd" in content), 1)
            else:
                for first, last, cells in self._rows():
                    if len(cells) != self._width:
                        where = f"line {first:,} of {self.name}"
                        return self._open_quote(where) if last > first else self._ragged(where, len(cells))
                    line = last + 1
        if not undecodable:
            return self._open_quote(f"line {line:,} of {self.name}")
        return InputError(
            f"Line {line:,} of {self.name} is not {self._encoding} text. Name its encoding, such as gbk, "
            f"cp1252 or utf-16, with {setting('encoding', 'NAME')}, or save it as UTF-8."
        )

    def _ragged(self, where: str, cells: int) -> InputError:
        return InputError(
            f"There are {cells:,} cells on {where}, and {len(self.header):,} names in its header "
            f"(line {self._skipped}). Correct or delete the line; a value with {self._separator!r} needs quotes."
        )

    def _open_quote(self, where: str) -> InputError:
        return InputError(
            f"A quote on {where} is not closed, so it swallows the rows below. Correct the line."
        )

    def _rows(self) -> Iterator[_Record]:
        with self._text("replace") as text:
            for record in _records(text, self._separator, skip_spaces=False):
                if record.first_line > self._skipped:
                    yield record

    def _text(self, errors: str = "strict") -> TextIO:
        if self._gzipped:
            return gzip.open(self._path, "rt", encoding=self._encoding, errors=errors, newline="")
        return self._path.open(encoding=self._encoding, errors=errors, newline="")

    def _bytes(self) -> pa.NativeFile:
        return pa.input_stream(self._path, compression="gzip" if self._gzipped else None)


def _first_lines(text: TextIO) -> list[str]:
    lines, room = [], _HEAD_CHARACTERS
    while len(lines) < 10 * HEAD_ROWS and room > 0 and (line := text.readline(_HEAD_CHARACTERS)):
        lines.append(line if lines else line.removeprefix("\ufeff"))
        room -= len(line)
    return lines


def _records(lines: Iterable[str], separator: str, *, skip_spaces: bool) -> Iterator[_Record]:
    """The rows that are not empty."""
    reader, last = csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces), 0
    for cells in reader:
        if "".join(cells).strip():
            yield _Record(last + 1, reader.line_num, cells)
        last = reader.line_num


def _head(lines: list[str], separator: str) -> list[_Record]:
    head = []
    with suppress(csv.Error):  # an endless cell: reading the rows will say where
        for record in islice(_records(lines, separator, skip_spaces=True), HEAD_ROWS):
            head.append(record)
    return head


def _fit(head: list[_Record], expected: Collection[str]) -> tuple[int, int, int]:
    """How well a separator fits: by the names that it finds, then by the rows that it cuts alike."""
    if not head:
        return -1, 0, 0
    rows = [record.cells for record in head]
    width, alike = Counter(map(len, rows)).most_common(1)[0]
    return names_found(rows[find_header(rows, expected)], expected), alike if width > 1 else 0, width


def _row_width(header: list[str], rows: list[_Record]) -> int:
    """The header's width, unless only the header, or only the rows, end in a spare separator."""
    usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else len(header)
    spare = [*header[usual:], *(cell for row in rows for cell in row.cells[len(header) :])]
    return len(header) if "".join(spare).strip() else usual


def _count_lines(block: bytes) -> int:
    return block.count(b"\n") or block.count(b"\r")

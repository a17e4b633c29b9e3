"""CSV and TSV files, plain or gzipped. Every cell is read as text, so that nothing is typed by a guess."""

import codecs
import csv
import gzip
import io
import re
import shutil
import tempfile
import zlib
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from liftgate.errors import InputError
from liftgate.io.cells import flags, may_contain, setting
from liftgate.io.sources import is_gzip
from liftgate.io.tables import (
    HEAD_ROWS,
    column_names,
    filled_cells,
    find_header,
    is_rule,
    names_found,
    refuse_totals,
    without_empty_rows,
)

_SEPARATORS = ",;\t|"
_HEAD_LINES = 10 * HEAD_ROWS
_HEAD_CHARACTERS = 1 << 22  # room for a hundred rows of the widest table, and a bound on a file without lines


class TextRow(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    header: list[str]
    header_line: int
    skipped: int  # the lines above the first row
    width: int  # the cells in a row
    padded: bool  # whether a space follows each separator
    has_rows: bool


def find_layout(text: TextIO, name: str, expected: Collection[str]) -> Layout:
    lines = _first_lines(text)
    heads = {separator: _head(lines, separator) for separator in _SEPARATORS}
    separator = max(heads, key=lambda separator: _fit(heads[separator], expected))
    if not (head := heads[separator]):
        raise InputError(f"{name} is empty, or is not a table. Export it again.")
    if _fit(_head(lines, " "), expected)[0] > max(_fit(head, expected)[0], 1) and _fit(head, ())[1] == 0:
        raise InputError(
            f"{name} is separated by spaces, which leave empty cells and two-word values in doubt. "
            "Save it with commas, semicolons or tabs (in R, with write.csv)."
        )
    place = find_header([record.cells for record in head], expected)
    (header_line, skipped, header), *rows = head[place:]
    padded = lines[skipped - 1].count(f"{separator} ") >= max(len(header) - 1, 1)
    if rows and is_rule(rows[0].cells):
        skipped = rows.pop(0).last_line
    width = _row_width(header, rows)
    has_rows = len(lines) == _HEAD_LINES or any(line.strip() for line in lines[skipped:])
    return Layout(separator, header[:width], header_line, skipped, width, padded, has_rows)


def _first_lines(text: TextIO) -> list[str]:
    lines: list[str] = []
    room = _HEAD_CHARACTERS
    while len(lines) < _HEAD_LINES and room > 0 and (line := text.readline(_HEAD_CHARACTERS)):
        lines.append(line if lines else line.removeprefix("\ufeff"))
        room -= len(line)
    return lines


def records(lines: Iterable[str], separator: str, *, skip_spaces: bool) -> Iterator[TextRow]:
    """The rows that are not empty."""
    reader, last = csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces), 0
    for cells in reader:
        if "".join(cells).strip():
            yield TextRow(last + 1, reader.line_num, cells)
        last = reader.line_num


def _head(lines: list[str], separator: str) -> list[TextRow]:
    head = []
    with suppress(csv.Error):  # an endless cell: reading the rows will say where
        for record in islice(records(lines, separator, skip_spaces=True), HEAD_ROWS):
            head.append(record)
    return head


def _fit(head: list[TextRow], expected: Collection[str]) -> tuple[int, int, int]:
    """How well a separator fits: by the names that it finds, then by the rows that it cuts alike."""
    if not head:
        return -1, 0, 0
    rows = [record.cells for record in head]
    width, alike = Counter(map(len, rows)).most_common(1)[0]
    return names_found(rows[find_header(rows, expected)], expected), alike if width > 1 else 0, width


def _row_width(header: list[str], rows: list[TextRow]) -> int:
    """The header's width, unless only the header, or only the rows, end in a spare separator."""
    usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else len(header)
    spare = [*header[usual:], *(cell for row in rows for cell in row.cells[len(header) :])]
    return len(header) if "".join(spare).strip() else usual


_BLOCK_BYTES = 1 << 21  # large enough that the cost of each batch is lost in that of its cells
_LONGEST_CELL_LINES = 100  # once Arrow has failed, a longer cell is taken for the cause
# So that the csv module reads every cell that Arrow does, and blames no other line than Arrow failed on.
csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))


class Delimited:
    """A text table. Arrow reads the rows; the csv module reads the head, and finds the line of a fault."""

    def __init__(self, path: Path, name: str, encoding: str, expected: Collection[str]) -> None:
        self.name, self._path, self._encoding = name, path, encoding
        self._gzipped = is_gzip(path)
        with self._explained(), self._text() as text:
            layout = find_layout(text, name, expected)
        self._layout, self.separator, self._width = layout, layout.separator, layout.width
        self.header = column_names(layout.header, name)
        self.has_rows = layout.has_rows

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
        with self._explained(), closing(self._filled_rows()) as filled:
            for batch in filled:
                self._refuse_misshapen(batch, rows)
                if held is not None:
                    yield self._select(held, places)
                rows, held = rows + len(batch), batch
        if held is not None:
            refuse_totals(held, self, rows)
            yield self._select(held, places)

    def where(self, row: int) -> str:
        with suppress(StopIteration, csv.Error, UnicodeError):
            return self._line(next(islice(self._rows(), row, None)).first_line)
        return f"row {row + 1:,} of {self.name}"

    def _filled_rows(self) -> Generator[pa.RecordBatch]:
        """Arrow fails on a blank line with too few cells, so the rest is then read from a copy without any.

        Its own remedy is a callback, which is slow, and aborts Python if Arrow's thread outlives it.
        """
        given = 0
        with suppress(pa.ArrowInvalid), closing(self._parse(self._utf8())) as batches:
            for batch in batches:
                yield batch
                given += len(batch)
            return
        with closing(self._parse(self._without_blanks())) as batches:
            for batch in batches:
                if given < len(batch):
                    yield batch[given:]
                given = max(given - len(batch), 0)

    def _parse(self, stream: pa.NativeFile) -> Generator[pa.RecordBatch]:
        with stream, self._reader(stream) as reader, ThreadPoolExecutor(1) as pool:
            yield from filter(len, map(without_empty_rows, _one_ahead(iter(reader), pool)))

    def _without_blanks(self) -> pa.NativeFile:
        blank = re.compile(rf'[\r\n](?:[{self.separator} \t\x1a]|"")++(?![^\r\n])')
        with self._text() as text, tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="") as copy:
            while lines := text.read(_BLOCK_BYTES) + text.readline(_BLOCK_BYTES):
                copy.write(blank.sub("\n", f"\n{lines}")[1:])
            copy.flush()
            return pa.OSFile(copy.name)

    def _reader(self, stream: pa.NativeFile) -> pa.RecordBatchReader:
        names = [str(place) for place in range(self._width)]
        return pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=self._layout.skipped,
                # Each batch costs a little per column, so a wide file needs longer ones.
                block_size=_BLOCK_BYTES * min(1 + self._width // 100, 4),
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )

    def _select(self, batch: pa.RecordBatch, places: Sequence[int]) -> pa.RecordBatch:
        columns = [batch.column(place) for place in places]
        if self._layout.padded:
            # Arrow keeps the space after a separator, and then the quotes after that space.
            columns = [pc.replace_substring_regex(cells, r'^ "(.*)"$|^ (.*)$', r"\1\2") for cells in columns]
        return pa.record_batch(columns, names=[str(place) for place in places])

    def _refuse_misshapen(self, batch: pa.RecordBatch, before: int) -> None:
        """Two faults that leave the number of cells right."""
        for place, column in enumerate(batch.columns):
            if place >= len(self.header) and (beyond := filled_cells(column)).any():
                raise self._ragged(self.where(before + int(beyond.argmax())), self._width)
            if may_contain(column, "\n") or may_contain(column, "\r"):
                swallowing = flags(pc.match_substring_regex(column, _swallowed_row(self._layout)))
                if swallowing.any():
                    raise self._open_quote(self.where(before + int(swallowing.argmax())))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a library's failure, which may quote a whole row, into a message that names the cause."""
        try:
            try:
                yield
            except pa.ArrowInvalid:
                raise self._first_fault() from None
        except UnicodeError:
            raise InputError(
                f"{self.name} is not {self._encoding} text. Name its encoding, such as gbk, cp1252 or "
                f"utf-16, with {setting('encoding', 'NAME')}, or save it as UTF-8. If it is no text file, "
                "export it as CSV or Parquet."
            ) from None
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or "it is cut short or damaged"
            raise InputError(f"{self.name} cannot be read: {reason}. Export or copy it again.") from None

    def _first_fault(self) -> InputError:
        """Arrow does not say on which line it failed."""
        following = self._layout.skipped + 1
        try:
            for row in self._rows():
                if len(row.cells) != self._width and row.cells != ["\x1a"]:  # DOS's end of file
                    where, one_line = self._line(row.first_line), row.first_line == row.last_line
                    return self._ragged(where, len(row.cells)) if one_line else self._open_quote(where)
                following = row.last_line + 1
                if row.last_line - row.first_line > _LONGEST_CELL_LINES:
                    return self._open_quote(self._line(row.first_line))
        except csv.Error:  # a cell without end
            with self._text() as text:
                lines = islice(text, following - 1, following + _LONGEST_CELL_LINES)
                if any(len(line) > _BLOCK_BYTES for line in lines):
                    return InputError(
                        f"A cell on {self._line(following)} is over {_BLOCK_BYTES >> 20} MB long, which is "
                        "the limit. Shorten it, or export the table without that column."
                    )
            return self._open_quote(self._line(following))
        return InputError(f"{self.name} cannot be read as a table. Export it again.")

    def _line(self, number: int) -> str:
        return f"line {number:,} of {self.name}"

    def _ragged(self, where: str, cells: int) -> InputError:
        return InputError(
            f"The number of cells on {where} is {cells:,}, but there are {len(self.header):,} "
            f"names in its header (line {self._layout.header_line}).\n"
            f"Correct or delete the line, or put quotes around a value that contains {self.separator!r}."
        )

    def _open_quote(self, where: str) -> InputError:
        return InputError(
            f"A quote on {where} is not closed, so it swallows the rows below. Correct the line."
        )

    def _rows(self) -> Iterator[TextRow]:
        with self._text() as text:
            for record in records(text, self.separator, skip_spaces=False):
                if record.first_line > self._layout.skipped:
                    yield record

    def _text(self) -> TextIO:
        return io.TextIOWrapper(self._bytes(), self._encoding, newline="")

    def _utf8(self) -> pa.NativeFile:
        """Arrow would decode on a thread of its own, which aborts Python if it is still at work on exit."""
        if codecs.lookup(self._encoding).name == "utf-8":
            return self._bytes()
        with self._text() as text, tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="") as copy:
            shutil.copyfileobj(text, copy)
            copy.flush()
            return pa.OSFile(copy.name)

    def _bytes(self) -> pa.NativeFile:
        return pa.input_stream(self._path, compression="gzip" if self._gzipped else None)


def _one_ahead(batches: Iterator[pa.RecordBatch], pool: ThreadPoolExecutor) -> Iterator[pa.RecordBatch]:
    """Split the next lines while the last are given their types."""
    coming = pool.submit(next, batches, None)
    while (batch := coming.result()) is not None:
        coming = pool.submit(next, batches, None)
        yield batch


def _swallowed_row(layout: Layout) -> str:
    """A pattern for a whole row inside a cell. Prose differs: it has a space after its commas."""
    mark, space = layout.separator, " " * layout.padded
    cell = rf"(?:[^\r\n {mark}][^\r\n{mark}]*)?"
    more = min(max(layout.width - 1, 1), 100)
    end = r"(?:[\r\n]|$)" if more >= layout.width - 1 else ""
    return rf"[\r\n]{cell}(?:[{mark}]{space}{cell}){{{more}}}{end}"


def _count_lines(block: bytes) -> int:
    return block.count(b"\n") or block.count(b"\r")

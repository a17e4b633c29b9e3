"""CSV that is safe to open in a spreadsheet: users' text stays text."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_FORMULA = r"^(?:[\t\r\n]|\s*[=+\-@])"
_NUMBER = r"^ *[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"
_NEEDS_QUOTES = r'[",;\t\r\n]'  # some spreadsheets split at a semicolon or a tab


def write_csv(batches: Iterable[pa.Table], target: Path) -> None:
    """Write tables that have the same columns as one file, compressed if its name ends in .gz."""
    with pa.output_stream(target, "gzip" if target.suffix.lower() == ".gz" else None) as stream:
        for number, batch in enumerate(batches):
            if number == 0:
                stream.write(_header(pa.array(batch.column_names)))
            _write_rows(batch, stream)


def inert(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before whatever a spreadsheet would run. A signed number is no formula."""
    risky = pc.match_substring_regex(texts, _FORMULA)
    if not pc.any(risky).as_py():
        return texts
    risky = pc.and_not(risky, pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _header(names: pa.Array) -> bytes:
    line, quoted = io.StringIO(), _needs_quotes(names)
    writer = csv.writer(line, lineterminator="\n", quoting=csv.QUOTE_ALL if quoted else csv.QUOTE_MINIMAL)
    writer.writerow(inert(names).to_pylist())
    return line.getvalue().encode()


def _write_rows(batch: pa.Table, stream: pa.NativeFile) -> None:
    columns, quoted = [], False
    for chunked in batch.columns:
        column = chunked.combine_chunks()
        labelled = pa.types.is_dictionary(column.type)
        texts = column.dictionary if labelled else column
        if texts.type in (pa.string(), pa.large_string()):
            quoted |= _needs_quotes(texts)
            column = inert(texts).take(column.indices) if labelled else inert(texts)
        columns.append(column)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    pyarrow.csv.write_csv(pa.table(columns, names=batch.column_names), stream, options)


def _needs_quotes(texts: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, _NEEDS_QUOTES)).as_py())

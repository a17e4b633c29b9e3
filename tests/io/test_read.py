"""A file gives the clean file's values however it was saved, or a message that names the cause."""

import contextlib
import csv
import gzip
import io
import subprocess
import sys
import tracemalloc
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftgate.errors import InputError
from liftgate.io import delimited, tables
from liftgate.io.cells import CellError
from liftgate.io.read import read_batches, read_header, read_table
from liftgate.io.sources import find_files, parquet_parts
from liftgate.params.data import Reading

TYPES = {"id": "text", "arm": "category", "spent": "number", "joined": "date", "bought": "number"}
ROWS = [
    list(TYPES),
    ["007", "None", "1234.5", "2024-01-31", "1"],
    ["12345678901234567890", "NA", "-0.25", "2024-02-03", "0"],
    ["#N/A", "优惠券", "", "2023-12-01", "1"],
]


def text(rows=ROWS, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def replaced(column, values):
    place = ROWS[0].index(column)
    return [
        ROWS[0],
        *([*row[:place], new, *row[place + 1 :]] for row, new in zip(ROWS[1:], values, strict=True)),
    ]


def assert_clean(frame):
    assert list(frame["id"]) == ["007", "12345678901234567890", "#N/A"]
    assert list(frame["arm"]) == ["None", "NA", "优惠券"]
    np.testing.assert_array_equal(frame["spent"], [1234.5, -0.25, np.nan])
    assert list(frame["joined"].dt.date) == [date(2024, 1, 31), date(2024, 2, 3), date(2023, 12, 1)]
    assert list(frame["bought"]) == [1, 0, 1]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, types=TYPES, name="june.csv", **reading):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, types, Reading(**reading))

    return write_and_read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 512)


FORMS = {
    "clean": text(),
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "pipes": text(delimiter="|"),
    "bom and crlf": "\ufeff" + text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "quoted": text(quoting=csv.QUOTE_ALL),
    "no last line end": text().rstrip(),
    "space after separator": text().replace(",", ", "),
    "space then quotes": text(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "title": "June campaign, final\n\n" + text(),
    "title with crlf": "June campaign\r\n\r\n\r\n" + text(lineterminator="\r\n"),
    "padded title": "June;;;;\n;;;;\nExported;today;;;\n" + text(delimiter=";"),
    "sep line": "sep=;\n" + text(delimiter=";"),
    "two headers": "Who,Who,Past,Past,Result\n" + text(),
    "dashes for units": text([ROWS[0], ["", "", "-", "", "-"], *ROWS[1:]]),
    "empty rows": text([*ROWS[:2], [], [" "], [""] * 5, ["", ""], *ROWS[2:], [""] * 5]),
    "spare separator": text(lineterminator=",\n"),
    "spare separator on rows only": text(ROWS[:1]) + text(ROWS[1:], lineterminator=",\n"),
    "spare separator on header only": text(ROWS[:1], lineterminator=",\n") + text(ROWS[1:]),
    "header case and spaces": text([[f" {name.upper()} " for name in ROWS[0]], *ROWS[1:]]),
    "column order": text([row[::-1] for row in ROWS]),
    "prose": text(
        [[*ROWS[0], "note"], *([*row, 'a "b"\none, two, three, four, five, six'] for row in ROWS[1:])]
    ),
    "decimal commas": text(replaced("spent", ["1234,5", "-0,25", ""]), delimiter=";"),
    "thousands points": text(replaced("spent", ["1.234,50 €", "0,25-", "NA"]), delimiter=";"),
    "thousands spaces": text(replaced("spent", ["1\u00a0234,5", "−0,25", "n/a"])),
    "money": text(replaced("spent", ["$1,234.50", "($0.25)", "NULL"])),
    "exponent and percent": text(replaced("spent", ["1.2345E+3", "-25%", "#N/A"])),
    "full-width digits": text(replaced("spent", ["１２３４．５", " -.25 ", "None"])),
    "yes and no": text(replaced("bought", ["Yes", " no", "YES"])),
    "true and false": text(replaced("bought", ["TRUE", "FALSE", "true"])),
    "day first": text(replaced("joined", ["31/01/2024", "03/02/2024", "01/12/2023"])),
    "month first": text(replaced("joined", ["1/31/2024 1:05 PM", "2/3/2024 12:00 AM", "12/1/2023 9:00"])),
    "month names": text(replaced("joined", ["31 Jan 2024", "February 3, 2024", "01DEC2023"])),
    "year first": text(replaced("joined", ["2024年1月31日", "2024/2/3", "20231201"])),
    "offsets": text(replaced("joined", ["2024-02-01T01:00+08:00", "2024-02-03", "2023-12-01 10:00:00.5Z"])),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_values(read, form):
    assert_clean(read(FORMS[form]))


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-be"])
def test_another_encoding_is_refused_until_declared(read, encoding):
    with pytest.raises(InputError, match=r"--encoding .*data\.encoding"):
        read(text().encode(encoding))
    assert_clean(read(text().encode(encoding), encoding=encoding))


def test_a_late_undecodable_line_is_refused_even_in_an_unread_column(read):
    content = ("city,n\n" + "Bonn,1\n" * 5000 + "Köln,2\n").encode("cp1252")
    with pytest.raises(InputError, match=r"june\.csv is not utf-8 text"):
        read(content, {"n": "number"})


def test_gzip_whole_and_cut_short(read):
    assert_clean(read(gzip.compress(text(delimiter="\t").encode()), name="june.TSV.GZ"))
    packed = gzip.compress("".join(f"{n},{n}\n" for n in range(50_000)).encode())
    with pytest.raises(InputError, match="cut short"):
        read(packed[:-2000], {}, name="cut.csv.gz")


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        (
            "spent",
            ["1", "about 5", "2"],
            r"'spent' on line 5 of june.csv, 'about 5' is not a number.*\n.*--missing",
        ),
        ("spent", ["7", "y", "2"], r"line 5 .* 'y' is a word among numbers"),
        ("spent", ["1", "1,234", "2"], r"line 5 .* '1,234' could .*\n.*--decimal .*data\.decimal"),
        ("spent", ["1.5", "2", "1,5"], r"line 6 .* '1,5' has another decimal mark"),
        ("spent", ["1", "2", "1,2,3"], r"line 6 .* '1,2,3' is not a number"),
        (
            "joined",
            ["01/01/2024", "01/02/2024", ""],
            r"line 5 .* '01/02/2024' .*\n.*--date-format .*data\.date_f",
        ),
        ("joined", ["31/01/2024", "01/31/2024", ""], r"line 5 .* another order"),
        ("joined", ["31/01/24", "", ""], r"line 4 .* '31/01/24' has a two-digit year"),
        ("joined", ["2024-02-30", "", ""], r"line 4 .* is not a date"),
        ("joined", ["today", "", ""], r"line 4 .* is not a date"),
        ("joined", ["202411", "", ""], r"line 4 .* is not a date"),
        ("joined", ["31-Jan-24", "", ""], r"line 4 .* has a two-digit year"),
        ("joined", ["45353", "", ""], r"line 4 .* a spreadsheet's count of days"),
        ("joined", ["31/01/2024 25:00", "", ""], r"line 4 .* is not a date"),
    ],
)
def test_a_doubtful_value_is_named_but_not_in_public(read, column, values, message):
    with pytest.raises(CellError, match=message) as caught:
        read("Title\n\n" + text(replaced(column, values)))
    assert column in caught.value.public
    assert not any(repr(value) in caught.value.public for value in values)


def test_settings_settle_what_the_file_leaves_open(read):
    types = {"n": "number", "day": "date"}
    content = "n;day\n1.234;01/02/24 08:30\n-999;never\n"
    frame = read(content, types, decimal=",", date_format="%d/%m/%y", missing=["-999", "Never"])
    assert frame.iloc[0].tolist() == [1234, datetime(2024, 2, 1, 8, 30)]
    assert frame.iloc[1].isna().all()
    with pytest.raises(CellError, match="decimal mark or a thousands"):
        read(content, {"n": "number"})
    with pytest.raises(CellError, match="is not a date like %d/%m/%Y"):
        read("day\n01/31/2024\n", {"day": "date"}, date_format="%d/%m/%Y")


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("a,b\n1.234,2\n", 1.234),
        ('a,b\n1.234,"2,5"\n', 1234),
        ('a,b\n"1,234",2.5\n', 1234),
        ("a;b\n1,234;2,5\n", 1.234),
        ("a;b\n1.234;2.5\n", 1.234),
        ('a,b\n"12,34,567",2\n', 1234567),
    ],
)
def test_other_columns_settle_the_decimal_mark(read, content, value):
    assert read(content, {"a": "number", "b": "number"})["a"].item() == value


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,a", "cells on line 302 of june.csv is 2, but there are 3"),
        ("1,a,b,c", "cells on line 302 of june.csv is 4, but there are 3"),
        ('1,a,"secret', "quote on line 302 of june.csv is not closed"),
        ('1,"secret,b', "quote on line 302 of june.csv is not closed"),
    ],
)
@pytest.mark.parametrize("after", [5, 500])
def test_a_misshapen_row_is_named(read, small_blocks, line, message, after):
    with pytest.raises(InputError, match=message) as caught:
        read("n,x,note\n" + "1,a,b\n" * 300 + line + "\n" + "1,a,b\n" * after, {"n": "number"})
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (text(ROWS[:1]), "a header and no rows"),
        (text(ROWS[:1]) + "\n\n", "a header and no rows"),
        (text([*ROWS, ["Total", "", "1234.25", "", "2"]]), "line 5 of june.csv, holds totals"),
        (text([[*row, row[2]] for row in ROWS]), "More than one column of june.csv is called 'spent'"),
        (text().replace("spent", "spend"), "no column 'spent' in june.csv. Did you mean 'spend'"),
    ],
)
def test_a_broken_table_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_header_does_not_make_a_row_public(read):
    with pytest.raises(CellError) as caught:
        read(text(ROWS[1:]))
    assert "007" not in caught.value.public


def test_batches_join_up_to_the_table(tmp_path, small_blocks):
    path, types = tmp_path / "many.csv", {"id": "text", "n": "number", "kind": "category", "day": "date"}
    path.write_text(
        "id;n;kind\n0;0,5;a\n" + "".join(f"{n};1,{n:03};k{n // 90}\n" for n in range(1, 1000)) * 3
    )
    batches = list(read_batches(path, types, Reading(), 700, optional=["day"]))
    whole = read_table(path, types, Reading(), optional=["day"])
    assert [len(batch) for batch in batches] == [700, 700, 700, 700, 198]
    pd.testing.assert_frame_equal(pd.concat(batches).astype({"kind": "str"}), whole.astype({"kind": "str"}))
    assert whole["n"].iloc[-1] == 1.999


def test_a_process_that_stops_reading_early_still_exits(tmp_path):
    path = tmp_path / "long.csv"
    path.write_bytes(("n,城市\n" + "1,北京\n" * 2_000_000).encode("gbk"))
    script = (
        "import sys; from liftgate.io.read import *;"
        "batches = read_batches(sys.argv[1], {'n': 'number'}, Reading(encoding='gbk'), 5);"
        "print(len(next(batches)))"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "5\n", "")


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=20),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_grouped_amounts_round_trip(tmp_path_factory, cents, marks):
    path = tmp_path_factory.mktemp("amounts") / "a.csv"
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    path.write_text(text([["a", "b"], *([cell, "x"] for cell in cells)], delimiter=";"))
    assert list(read_table(path, {"a": "number"}, Reading())["a"]) == [cent / 100 for cent in cents]


@given(
    st.lists(st.dates(date(1900, 1, 1)), min_size=1, max_size=5), st.sampled_from(["%d/%m/%Y", "%m/%d/%Y"])
)
def test_a_date_is_right_or_refused(tmp_path_factory, days, pattern):
    path = tmp_path_factory.mktemp("days") / "a.csv"
    path.write_text("day\n" + "\n".join(day.strftime(pattern) for day in days))
    if any(day.day > 12 for day in days) or all(day.day == day.month for day in days):
        assert list(read_table(path, {"day": "date"}, Reading())["day"].dt.date) == days
    else:
        with pytest.raises(CellError, match="day or the month"):
            read_table(path, {"day": "date"}, Reading())


@given(st.datetimes(datetime(1900, 1, 2)), st.integers(-720, 720))
def test_a_time_is_moved_to_utc(tmp_path_factory, moment, minutes):
    moment = moment.replace(microsecond=0, year=2024)
    local = moment.replace(tzinfo=UTC).astimezone(timezone(timedelta(minutes=minutes)))
    path = tmp_path_factory.mktemp("times") / "a.csv"
    path.write_text(f"at\n{local:%d %b %Y %I:%M:%S %p %z}\n{moment:%Y/%m/%d %H:%M:%S}\n")
    assert list(read_table(path, {"at": "date"}, Reading())["at"]) == [moment, moment]


def test_parquet_keeps_its_types_meaning(tmp_path):
    stored = {
        "id": pa.array([2**62 + 1, None]),
        "arm": pa.array([1.0, 0.0]),
        "spent": pa.array([Decimal("1.234"), None]),
        "joined": pa.array([date(2024, 1, 31), None]),
        "bought": pa.array([True, None]),
    }
    pq.write_table(pa.table(stored), tmp_path / "a.parquet")
    frame = read_table(tmp_path / "a.parquet", TYPES, Reading(decimal=","))
    assert [frame[name][0] for name in TYPES] == [2**62 + 1, "1", 1.234, datetime(2024, 1, 31), 1]
    assert frame.drop(columns="arm").iloc[1].isna().all()


def test_a_code_for_missing_holds_however_the_number_is_stored(tmp_path):
    reading, frame = Reading(missing=["-999", "never"]), pd.DataFrame({"n": [1.0, -999]})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    for name in ("a.parquet", "a.csv"):
        np.testing.assert_array_equal(read_table(tmp_path / name, {"n": "number"}, reading)["n"], [1, np.nan])


def test_a_parquet_folder_is_one_table_with_its_partitions(tmp_path):
    frame = pd.DataFrame({"n": [1, 2, 3], "month": ["01", "01", "02"]})
    frame.to_parquet(tmp_path / "export", partition_cols=["month"])
    (tmp_path / "export" / "_SUCCESS").touch()
    (folder,) = find_files("export", tmp_path)
    found = read_table(folder, {"n": "number", "month": "text"}, Reading())
    assert found.to_dict("list") == frame.to_dict("list")


def test_one_part_of_a_parquet_folder_keeps_its_partition(tmp_path):
    pd.DataFrame({"n": [1, 2, 3], "month": ["01", "01", "02"]}).to_parquet(tmp_path, partition_cols=["month"])
    (last,) = read_batches(
        tmp_path, {"n": "number", "month": "text"}, Reading(), 9, part=parquet_parts(tmp_path)[1]
    )
    assert last.to_dict("list") == {"n": [3], "month": ["02"]}


def test_a_workbook_with_a_title_and_other_sheets(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "june.xlsx"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (["June"], [], ROWS[0], ["007", "None", 1234.5, date(2024, 1, 31), True], [], *ROWS[2:]):
        sheet.append(row)
    sheet["A7"].data_type = "s"  # or openpyxl would store #N/A as an error
    book.save(path)
    assert_clean(read_table(path, TYPES, Reading()))
    book.copy_worksheet(sheet)["C6"] = "lots"
    book.save(path)
    with pytest.raises(InputError, match=r"several sheets .*--sheet"):
        read_table(path, TYPES, Reading())
    with pytest.raises(CellError, match=r"row 6 of june\.xlsx, 'lots'"):
        read_table(path, TYPES, Reading(sheet="Data Copy"))


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.zip"])
def test_a_file_that_is_not_what_it_is_called(read, name):
    with pytest.raises(InputError, match=name):
        read(text(), name=name)


def test_finding_files(tmp_path):
    for name in ("b.csv", "a.csv", "~$a.csv", "export [1].tsv"):
        (tmp_path / name).touch()
    assert [file.name for file in find_files("*.csv", tmp_path)] == ["a.csv", "b.csv"]
    assert find_files(str(tmp_path / "export [1].tsv"), tmp_path / "x") == [tmp_path / "export [1].tsv"]
    with pytest.raises(InputError, match=r"no file 'c\.csv'.*\n.* holds 'a\.csv', 'b\.csv'"):
        find_files("c.csv", tmp_path)


def test_too_many_columns(tmp_path):
    (tmp_path / "wide.csv").write_text(text([[f"c{n}" for n in range(2001)], ["1"] * 2001]))
    with pytest.raises(InputError, match="2,001 columns, and the limit is 2,000"):
        read_header(tmp_path / "wide.csv", Reading())


def test_too_many_rows_are_refused_before_they_are_read(tmp_path):
    path = tmp_path / "long.csv.gz"
    million = gzip.compress(b"x,1\n" * 1_000_000, compresslevel=1)  # reading them would stop at the first x
    path.write_bytes(gzip.compress(b"a,b\n") + million * (tables.MAX_ROWS // 1_000_000 + 1))
    tracemalloc.start()
    with pytest.raises(InputError, match="more than 50,000,000 rows"):
        read_table(path, {"a": "number"}, Reading())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_rows_are_kept_when_no_wanted_column_has_a_value(tmp_path):
    (tmp_path / "a.csv").write_text("other,kind\n" + "1,\n" * 5)
    assert [len(batch) for batch in read_batches(tmp_path / "a.csv", {}, Reading(), 2)] == [2, 2, 1]
    assert read_table(tmp_path / "a.csv", {"kind": "category"}, Reading())["kind"].isna().sum() == 5


@given(st.text(',;"\n\r a1.', max_size=40), st.sampled_from(["number", "category", "date", "text"]))
def test_any_text_is_read_or_refused(tmp_path_factory, body, kind):
    path = tmp_path_factory.mktemp("any") / "a.csv"
    path.write_text("x,y\n" + body, newline="")
    with contextlib.suppress(InputError):
        frame = read_table(path, {"x": kind, "y": "text"}, Reading())
        assert 0 < len(frame) <= len(body.splitlines())

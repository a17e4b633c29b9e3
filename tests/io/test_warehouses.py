"""What warehouses, Spark and statistics packages export is read rightly, or refused with the true cause."""

import gzip
import time
from datetime import date, datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from liftgate import Experiment
from liftgate.errors import InputError
from liftgate.experiment.ingest import read_training
from liftgate.io import delimited
from liftgate.io.read import read_table
from liftgate.io.sources import find_files
from liftgate.params.data import DataParams, Reading

FRAME = pd.DataFrame({"arm": ["control", "email"] * 3, "y": [0, 1, 1, 0, 0, 1]})
TYPES = {"arm": "category", "y": "number"}


def read(path, types=TYPES, **reading):
    return read_table(path, types, Reading(**reading))


def days(tmp_path, column, **options):
    pq.write_table(pa.table({"day": column}), tmp_path / "d.parquet", **options)
    return read(tmp_path / "d.parquet", {"day": "date"})["day"].to_numpy().tolist()


def test_sparks_far_dates_do_not_wrap_round(tmp_path):
    far = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2026, 1, 5, 9, 30)]
    assert days(tmp_path, pa.array(far), use_deprecated_int96_timestamps=True) == far


@pytest.mark.parametrize(
    ("kind", "bits"), [(pa.date32(), 32), (pa.timestamp("us", "UTC"), 64), (pa.timestamp("ns"), 64)]
)
def test_an_infinite_date_is_missing(tmp_path, kind, bits):
    largest = 2 ** (bits - 1) - 1
    column = pa.array([largest, -largest, 0, None], f"int{bits}").cast(kind)
    assert days(tmp_path, column) == [None, None, datetime(1970, 1, 1), None]


def test_text_stored_as_bytes_is_text(tmp_path):
    frame = FRAME.assign(arm=[b"control", "优惠券".encode()] * 3, uuid=[bytes([255, n]) for n in range(6)])
    frame.to_parquet(tmp_path / "d.parquet")
    found = read(tmp_path / "d.parquet", TYPES | {"uuid": "text"})
    assert list(found["arm"][:2]) == ["control", "优惠券"]
    assert found["uuid"].nunique() == 6
    assert Experiment(frame, treatment="arm", outcome="y").arms == ("control", "优惠券")


@pytest.mark.parametrize("path", ["table", "table/data", "table/data/*.parquet"])
@pytest.mark.parametrize(
    ("kind", "log"),
    [("Delta", "_delta_log/0.json"), ("Hudi", ".hoodie/1.commit"), ("Iceberg", "metadata/v1.metadata.json")],
)
def test_a_table_that_keeps_replaced_files_is_refused_by_name(tmp_path, path, kind, log):
    for name in (log, "data/a.parquet"):
        (tmp_path / "table" / name).parent.mkdir(parents=True)
        FRAME.to_parquet(tmp_path / "table" / name)
    with pytest.raises(InputError, match=f"in the {kind} format"):
        read(find_files(path, tmp_path)[0])


def test_parts_need_no_suffix_and_a_backup_is_no_part(tmp_path):
    for name in ("000000_0", "b.parquet.gzip", "b.parquet.bak"):
        FRAME.to_parquet(tmp_path / name)
    (tmp_path / "README").write_text("notes")
    assert len(read(tmp_path)) == 12
    assert len(read(tmp_path / "b.parquet.gzip")) == 6


def test_markers_and_empty_parts_are_passed_over(tmp_path):
    for number, part in enumerate([FRAME[:0], FRAME, FRAME]):
        part.assign(day="2026-01-20").to_csv(tmp_path / f"part-{number}.csv", index=False)
    for name in ("_started_1", "_committed_1", "part-3.csv", "part-1.csv.metadata"):
        (tmp_path / name).touch()
    params = DataParams(path="", treatment="arm", outcome="y", date="day", outcome_window_days=7, features=())
    exported = [date(2026, 1, 21), date(2026, 3, 1), date(2026, 1, 21)]
    found = read_training(find_files("*", tmp_path), params, as_of=exported)
    assert set(found.frame["liftgate_file"]) == {"part-1.csv"}
    assert "These files have a header and no rows: 'part-0.csv'." in found.notices


@pytest.mark.parametrize(("name", "pack"), [("d.csv", gzip.compress), ("unpacked.csv.gz", bytes)])
def test_gzip_is_known_by_its_content(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(FRAME.to_csv(index=False).encode()))
    assert list(read(tmp_path / name)["y"]) == list(FRAME["y"])


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("d.dta", FRAME.to_stata, "is not CSV"),
        ("d.txt", lambda path: FRAME.to_csv(path, sep=" ", index=False), "separated by spaces"),
        ("d.txt", lambda path: path.write_text('"arm" "y"\n"1" "a" 0\n'), "separated by spaces"),
        ("d.txt", lambda path: path.write_text(FRAME.to_string()), "separated by spaces"),
        ("d.csv", lambda path: path.write_text(f"arm,y\na,1\n{'b' * 5_000_000},0\n"), "line 3 .* over 2 MB"),
        ("d.csv", lambda path: path.write_text(f"arm,y\n{'b' * 200_000},0\na\n"), "cells on line 3 "),
    ],
)
def test_a_refusal_gives_the_true_cause(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("written", "pattern"),
    [
        ("2026-07-05 08:30:00.000 America/New_York", None),
        ("2026-07-05 08:30:00.000 America/New_York", "%Y-%m-%d %H:%M:%S.%f %Z"),
        ("2026-07-05T14:30+02:00[Europe/Paris]", None),
        ("Jul 5, 2026 5:30 AM PDT", None),
        ("2026-07-05 12:30:00 GMT", None),
        ("05JUL2026:12:30:00", None),
        ("05JUL26:12:30:00", "%d%b%y:%H:%M:%S"),
    ],
)
def test_zone_names_and_sas_times_are_read(tmp_path, written, pattern):
    (tmp_path / "d.csv").write_text(f'day,y\n"{written}",1\n,0\n2026-01-01,0\n')
    found = read(tmp_path / "d.csv", {"day": "date"}, date_format=pattern)["day"].to_numpy().tolist()
    assert found == [datetime(2026, 7, 5, 12, 30), None, datetime(2026, 1, 1)]


def test_a_zone_with_several_meanings_is_refused(tmp_path):
    (tmp_path / "d.csv").write_text("day,y\n2026-07-05 08:30 CST,1\n")
    with pytest.raises(InputError, match="time zone"):
        read(tmp_path / "d.csv", {"day": "date"})


def test_rows_around_a_late_blank_line_are_each_read_once(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    lines = [f"a,{n}\n" + {300: " \n", 20: ",\n", 350: '""\r\n'}.get(n, "") for n in range(400)]
    (tmp_path / "d.csv").write_text("".join([" \n", "arm,y\n", *lines, " "]))
    assert list(read(tmp_path / "d.csv")["y"]) == list(range(400))


def test_blank_lines_cost_little(tmp_path):
    (tmp_path / "d.csv").write_text("arm,y\na,1\n" + " \n" * 500_000)
    start = time.process_time()
    assert len(read(tmp_path / "d.csv")) == 1
    assert time.process_time() - start < 1


@pytest.mark.parametrize(("cell", "corner"), [("XFD1", "XFD7"), ("Z1048576", "Z1048576")])
def test_a_stray_cell_far_from_the_table_is_named(tmp_path, cell, corner):
    book = openpyxl.Workbook()
    for row in [list(FRAME), *FRAME.to_numpy().tolist()]:
        book.active.append(row)
    book.active[cell].number_format = "0.00"
    book.save(tmp_path / "d.xlsx")
    assert len(read(tmp_path / "d.xlsx")) == 6
    book.active[cell] = " "
    book.save(tmp_path / "d.xlsx")
    with pytest.raises(InputError, match=f"stray cell .* {corner}"):
        read(tmp_path / "d.xlsx")

"""Encoding and writing the files of a report."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

from pursuitnet import InputError
from pursuitnet.reporting.files import encode_result, write_report
from pursuitnet.reporting.result import Result


def test_csv_escapes_text_that_starts_like_a_formula():
    table = pd.DataFrame({"name": ["=1+1", "<b>"], "value": [-2.0, np.nan]})
    lines = encode_result(Result({}, {"rows": table}))["rows.csv"].decode().splitlines()
    assert list(csv.reader(lines)) == [["name", "value"], ["'=1+1", "-2"], ["<b>", ""]]


def test_nan_metric_is_encoded_as_null():
    files = encode_result(Result({"ratio": np.nan}))
    assert json.loads(files["metrics.json"]) == {"ratio": None}


def test_write_report_deletes_only_files_of_previous_report(tmp_path):
    (tmp_path / "notes.txt").write_text("user data")
    write_report(tmp_path, {"index.html": b"first", "rows.csv": b"1"})
    assert (tmp_path / "rows.csv").read_bytes() == b"1"
    page_path = write_report(tmp_path, {"index.html": b"second"})
    assert page_path.read_bytes() == b"second"
    assert not (tmp_path / "rows.csv").exists()
    assert (tmp_path / "notes.txt").read_text() == "user data"


def test_write_report_does_not_overwrite_other_files(tmp_path):
    write_report(tmp_path, {"rows.csv": b"1"})
    write_report(tmp_path, {})
    (tmp_path / "rows.csv").write_text("user data")
    with pytest.raises(InputError, match=r"not from a report \(rows.csv\)"):
        write_report(tmp_path, {"rows.csv": b"2"})
    assert (tmp_path / "rows.csv").read_text() == "user data"

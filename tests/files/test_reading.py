"""Files as people save them, and what `init` makes of their columns."""

import json
import random

import pandas as pd
import pytest
import yaml

from bayesd.config.load import validate_config
from bayesd.events.files import EventFile, Source
from tests.support.generated import FEATURES, events
from tests.support.offline import bayesd

ROWS = [("ab"[i % 2], f"word{i} café") for i in range(80)]


def table(changes, separator="\t"):
    rows = [("label", "text"), *((label, changes.get(i, text)) for i, (label, text) in enumerate(ROWS))]
    return "".join(separator.join(row) + "\n" for row in rows)


def texts(path, **options):
    config = validate_config({"name": "test", "features": {"text": {"kind": "text"}}})
    return [json.loads(line.value)["text"] for line in EventFile(Source(str(path), **options), "label", config)]


@pytest.mark.parametrize(
    "changes",
    [{5: '"Big news" today'}, {5: '"never closed'}, {5: '"opens', 9: 'closes"'}, {60: '"opens', 61: 'and "ends" here'}],
    ids=range(4),
)
def test_a_stray_quote_in_a_tsv_is_text(folder, changes):
    assert texts(folder.write("f", table(changes))) == [changes.get(i, text) for i, (_, text) in enumerate(ROWS)]


@pytest.mark.parametrize("separator", "\t,")
def test_a_cell_that_is_really_quoted_keeps_its_lines(folder, separator):
    found = texts(folder.write("f", table({5: '"Dear all,\n\nhello, ""you""\nbye"'}, separator)))
    assert len(found) == 80 and found[5] == 'Dear all,\n\nhello, "you"\nbye'


def test_rows_swallowed_by_a_quote_in_a_csv_are_an_error(folder):
    file = folder.write("f", table({5: '"opens', 9: 'closes"'}, ","))
    assert (
        "line 7: not valid CSV (a quote takes in the rows down to line 11)" in bayesd("init", file, fails=True).stderr
    )


@pytest.mark.parametrize(
    ("saved", "option"),
    [("utf-16", "utf-8"), ("utf-8-sig", "windows-1252"), ("cp1252", "latin1"), ("utf-16-be", "utf-16be")],
)
def test_a_byte_order_mark_comes_before_the_option(folder, saved, option):
    assert texts(folder.write("f", table({}).encode(saved)), encoding=option) == [text for _, text in ROWS]


@pytest.mark.parametrize("line", [2, 32, 90_000])
@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_bytes_that_do_not_fit_get_their_line(folder, line, end):
    file = folder.write("f", end.join([b"label,text", *[b"a,b"] * (line - 2), b"a,caf\xe9", b"b,c"]))
    said = bayesd("replay", "-c", folder.config(features=FEATURES), file, fails=True).stderr
    assert f"line {line}: " in said and "--encoding" in said


def test_a_missing_header_is_the_cause(folder):
    file = folder.write("f", table({}).partition("\n")[2])
    for command in (["init"], ["evaluate", "-c", folder.config(features=FEATURES)]):
        assert "looks like data. Put a line with the columns' names" in bayesd(*command, file, fails=True).stderr


def test_parquet_gives_the_clean_result(folder):
    rows = [each | {"at": pd.Timestamp("2026-01-01") + pd.Timedelta(minutes=i)} for i, each in enumerate(events(200))]
    pd.DataFrame(rows).rename(columns=str.title).to_parquet(file := folder.path / "f.parquet")
    sections = {"features": FEATURES, "fields": {"time": "at"}, "model": {"half_life": "1h"}}
    expected = folder.evaluate([each | {"at": str(each["at"])} for each in rows], **sections)
    assert json.loads(bayesd("evaluate", "-c", folder.path / "config.yaml", file, "--json").stdout) == expected


COLUMNS = {
    "row numbers with gaps": (lambda i, draw: 7 * i + draw.randrange(7), {}),
    "shuffled ids": (lambda i, draw: 100_000 + i * 7919 % 400, {}),
    "amounts in cents": (lambda i, draw: draw.randrange(10**7), {"x": "number"}),
    "padded codes": (lambda i, draw: draw.choice(["042.10", "250.5", "401.9"]), {"x": "category"}),
    "URLs": (lambda i, draw: f"https://h{i % 7}.example/p?u={i}", {"x": "text"}),
    "mail dates": (lambda i, draw: f"Mon, 1 Jan 2024 {i // 60:02}:{i % 60:02}:00 +0100", {}),
    "lists of texts": (lambda i, draw: [f"some words {i}", f"and {i} more"], {"x": "text"}),
    "lists of objects": (
        lambda i, draw: [{"sku": f"s{i % 5}", "n": i % 7}] * 2,
        {"x.sku": "counts", "x.0.n": "number"},
    ),
}


@pytest.mark.parametrize("column", COLUMNS)
def test_init_and_then_evaluate(folder, column):
    draw, (cell, expected) = random.Random(0), COLUMNS[column]
    file = folder.events({"x": cell(i, draw), "y": draw.choice("pq"), "label": draw.choice("ab")} for i in range(300))
    printed = bayesd("init", file).stdout
    assert {name: each["kind"] for name, each in yaml.safe_load(printed)["features"].items()} == expected | {
        "y": "category"
    }
    figures = json.loads(bayesd("evaluate", "-c", folder.write("c.yaml", printed), file, "--json").stdout)
    assert figures["events"] == 300
    assert all("no better than" in each for each in figures["warnings"])  # the labels are random

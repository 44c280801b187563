"""What users stored opens in every later release. A sample is never regenerated: a new format gets a new one.

format-N.model is an export, and format-N.topics the messages of a model log and a join topic, after a daemon
read format-1.jsonl: its first 60 events, then a snapshot, then the rest. Format 2 has a second number, for co-moments.
From format 3 on they are of the tenant `kept`. The tenant `gone` learned the first five, and was forgotten at the end.
"""

import json
from pathlib import Path

import msgspec
import pytest

from bayesd.formats import codec
from bayesd.join.reading import decode_record
from bayesd.join.records import unpack_pending
from tests.support.generated import FEATURES, expected_statistics, statistics
from tests.support.offline import Learner, bayesd, read_model

HERE = Path(__file__).parent
FORMATS = range(1, codec.FORMAT + 1)
TAUGHT = [json.loads(line) for line in (HERE / "format-1.jsonl").read_text().splitlines()]
TWO_NUMBERS = FEATURES | {"again": {"kind": "number", "path": "amount"}}
TENANTS = {1: "", 2: "", 3: "kept", 4: "kept"}


def sections(version):
    return {"fields": {"tenant": "account"}} if TENANTS[version] else {}


def without_copy(found):
    return {key: value for key, value in found.items() if key[0] != "again"}


@pytest.mark.parametrize("version", FORMATS)
def test_an_exported_model(version):
    stored = read_model(HERE / f"format-{version}.model")
    assert without_copy(statistics(stored, tenant=TENANTS[version])) == expected_statistics(TAUGHT)
    # Today's tokens, keys and buckets are those that were stored.
    fresh = Learner(features=FEATURES if version == 1 else TWO_NUMBERS)
    fresh.feed(TAUGHT)
    ours, theirs = statistics(fresh.model, False), statistics(stored, False, TENANTS[version])
    assert theirs == pytest.approx({key: value for key, value in ours.items() if key[0] or version > 1})
    # So are the names of the weights, which an earlier format has for each column.
    layout = Learner(stored, **{"features": fresh.config.model_dump()["features"]} | sections(version)).layout
    weights = set(stored.tenant(TENANTS[version]).calibration.loss.weight_ids)
    assert weights and weights <= {column.id for column in layout.columns} | set(layout.weightings.shared.ids)


@pytest.mark.parametrize("version", FORMATS)
def test_a_model_log_and_its_join_topic(service, version):
    stored = msgspec.msgpack.decode((HERE / f"format-{version}.topics").read_bytes())
    service = service()
    service.create("model-log", 1, retention_ms=-1)
    by_offset = {offset: (key, value) for offset, key, value in stored["model-log"]}
    for offset in range(max(by_offset) + 1):  # a filler stands where each transaction marker was
        key, value = by_offset.get(offset, (b"filler", b""))
        service.send([value], "model-log", key=key)
    assert without_copy(service.statistics(tenant=TENANTS[version])) == expected_statistics(TAUGHT)
    assert list(service.model().tenants) == [TENANTS[version]]
    records = [decode_record(value) for _, _, value in stored["join"]]
    held = [unpack_pending(each).features["text"] for record in records for each in getattr(record, "pending", [])]
    assert sorted(held) == sorted(each["text"] for each in TAUGHT + TAUGHT[:5] * (version >= 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"{}", "isn't a model"),
        (lambda data: data[:-5], "is damaged"),
        (lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:], "is damaged"),
        (lambda data: data.replace(b"model\n\x01", b"model\n\x63"), "has format 99"),
    ],
)
def test_a_model_file_that_cannot_be_read_says_why(folder, change, message):
    file = folder.write("model", change((HERE / "format-1.model").read_bytes()))
    assert (
        message in bayesd("model", "inspect", "-c", folder.config(features=FEATURES), "--file", file, fails=True).stderr
    )

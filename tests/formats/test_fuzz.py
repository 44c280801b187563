"""Seeded mutations of events and of stored models. FUZZ_ROUNDS=100 runs a hundred times as many."""

import math
import os
import random
from pathlib import Path

import msgspec
import pytest
import zstandard

from bayesd import storage
from bayesd.errors import UserError
from tests.support.generated import FEATURES, events
from tests.support.offline import Learner, as_bytes

ROUNDS = range(int(os.environ.get("FUZZ_ROUNDS", "1")))
ODD_VALUES = [None, True, 0, -0.0, 5e-324, 1e-200, 1e30, -1e30, 2**64, math.nan, math.inf, "", " ", "\0", "nan", "1e5"]
ODD_VALUES += [
    "²",
    "٣",
    "ﷺ" * 50,
    "\u0301",
    "a\nb",
    "0001-01-01",
    [],
    {},
    [[]],
    [None],
    {"": 1},
    {"a": 1e9},
    {"a": None},
]
SCRAPS = [b'"', b"\\", b"\\ud800", b"{", b"}", b"[", b"\xff", b"\0", b"NaN", b"e999", b"-", b",", b"\xcb", b"\xc0"]
EVERY_DISTRIBUTION = FEATURES | {
    **{
        name: {"kind": "number", "path": "amount", "distribution": name}
        for name in ("lognormal", "poisson", "histogram")
    },
    **{name: {"kind": "counts", "path": "tags", "distribution": name} for name in ("bernoulli", "complement")},
}


def mutated(data, draw):
    at = draw.randrange(len(data))
    return (
        data[:at]
        + draw.choice([*SCRAPS, draw.randbytes(1), draw.randbytes(1), b""])
        + data[at + draw.choice([0, 1, 1, 1]) :]
    )


def assert_sound(predictions):
    for prediction in predictions:
        chances = prediction["probabilities"].values()
        assert not chances or math.isclose(sum(chances), 1)


@pytest.mark.parametrize("round_", ROUNDS)
@pytest.mark.parametrize("method", ["weighted", "textbook"])
def test_no_event_breaks_the_engine(method, round_):
    draw, learned, answered, refused = random.Random(f"{method} {round_}"), 0, 0, 0
    for _ in range(12):
        model = {"method": method, "smoothing": draw.choice([0, 1]), "half_life": draw.choice([None, 3, "1s"])}
        learner = Learner(
            features=EVERY_DISTRIBUTION,
            fields={"weight": "weight", "time": "time"},
            model=model,
            output={"explain": 2, "top": 1000, "include": ["tags"]},
            labels=draw.choice([None, {"window": "1s", "default": "ok"}]),
        )
        sent = []
        for event in events(120, draw.randrange(999), labeled=0.7):
            odd = {name: draw.choice(ODD_VALUES) for name in [*event, "weight", "time"] if draw.random() < 0.12}
            sent.append(as_bytes(event | odd) if draw.random() < 0.8 else mutated(as_bytes(event), draw))
        predictions = learner.feed(sent, draw.choice([1, 7, 120]))
        assert_sound(predictions)
        learner.finish()
        learned += learner.exported().events
        answered += sum(bool(each["label"]) for each in predictions)
        refused += len(learner.rejects)
    # Of 1,440 events, a good share must have gone each way, or the test has tried nothing.
    assert learned > 300 and answered > 100 and refused > 300


@pytest.mark.parametrize("round_", ROUNDS)
@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_damaged_model_is_refused_or_works(round_, version):
    """The checksum is made good again, so that the damage reaches the decoder."""
    draw, head = random.Random(round_), len(storage.MAGIC) + 1
    stored = (Path(__file__).parent / f"format-{version}.model").read_bytes()
    body, refused = zstandard.decompress(stored[head:]), 0
    sections = {"fields": {"tenant": "account"}} if version >= 3 else {}

    def damaged():
        if version < 3:
            return mutated(body, draw)
        file = msgspec.msgpack.decode(body)  # its deltas are compressed one by one
        parts = [zstandard.compress(mutated(zstandard.decompress(part), draw)) for part in file["model"]]
        return msgspec.msgpack.encode(file | {"model": parts})

    for _ in range(300):
        try:
            model = storage.decode_model(stored[:head] + zstandard.compress(damaged()), "mutant").open("mutant")
            learner = Learner(model, features=FEATURES, output={"top": 1000}, **sections)
        except UserError:
            refused += 1
        else:
            assert_sound(learner.feed([each | {"account": "kept"} for each in events(6, labeled=0.5)]))
    assert 0 < refused < 300

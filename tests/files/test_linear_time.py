"""Reading takes time in step with the input, up to the limits.

Each case is of the largest size that an event may have, and would take minutes at quadratic cost. The bound is on the
process's own CPU time, and some fifty times what is needed, so a slow or busy machine doesn't matter.
"""

import time

import pytest

from bayesd.commands.forget import Subject
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.records import Forget
from tests.support.offline import Learner

CPU_SECONDS = 10
BYTES = 900_000
FEATURES = {
    "text": {"kind": "text", "ngrams": 3, "characters": True},
    "category": {"kind": "category"},
    "tags": {"kind": "counts"},
    "number": {"kind": "number"},
    "when": {"kind": "time"},
    "flag": {"kind": "boolean"},
}
REPEATED = [
    "\u0301\u0316",
    "\u0f73",
    "\ufdfa",
    "\u1100\u1161",
    "\u200d",
    "\u4e2d",
    "a",
    "A ",
    "1",
    "1,",
    "a.",
    "a@",
    " ",
]
REPEATED += ["<", "<a ", "<!--", "<style>", "&", "&#1", "http://", "www.a", "\n>", "-", "'a", "\\", "0"]


@pytest.fixture
def cpu_bound():
    began = time.process_time()
    yield
    assert time.process_time() - began < CPU_SECONDS


@pytest.mark.parametrize("unit", REPEATED, ids=ascii)
def test_each_field_is_read_in_linear_time(unit, cpu_bound):
    value = "a" + unit * (BYTES // len(unit.encode().replace(b"\\", b"..").replace(b"\n", b"..")))
    learner = Learner(features=FEATURES)
    for field in [*FEATURES, "id", "label"]:
        learner.feed([{"text": "usual", "label": "a"} | {field: [value] if field == "tags" else value}])
    assert learner.model.events + len(learner.rejects) == len(FEATURES) + 2
    assert learner.model.events >= 1


def test_html_that_closes_tags_it_never_opened(cpu_bound):
    learner = Learner(features={"text": {"kind": "text"}})
    learner.feed([{"text": "<div>" * (BYTES // 10) + "word" + "</b>" * (BYTES // 10), "label": "a"}])
    assert learner.model.events == 1


def test_forgetting_a_word_among_many_phrases(cpu_bound):
    learner = Learner(features={"text": {"kind": "text", "ngrams": 3}})
    learner.feed([{"text": f"a{i} secret b{i} c{i}", "label": "ab"[i % 2]} for i in range(20_000)])
    ledger = Ledger()
    ledger.model = learner.model
    ledger.apply(1, Forget(Subject(None, None, "secret").erasure()))
    assert learner.feed([{"text": "secret"}])[0]["reason"] == "no_known_feature"

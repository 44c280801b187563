"""Text and times as people and systems write them."""

import pytest

from bayesd.model.model import Model
from tests.support import ROOT
from tests.support.generated import FEATURES, names_in, statistics
from tests.support.offline import Learner, read_model

TEXT = {"text": {"kind": "text"}}


def learned(text, model=None):
    learner = Learner(model, features=FEATURES)
    learner.feed([{"text": text, "label": "a"}])
    return learner.model


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("c\u200bl\u200da\u200ci\u00adm\u2062 \u202epr\u200fize\ufeff", "claim prize"),
        ("v\ufe0fi\U000e0041agra", "viagra"),
        ("KIRIK İADE ÇIKTI", "kırık iade çıktı"),
        ("مُنْتَجٌ جـــميل", "منتج جميل"),
        ("كتاب علي ١٢", "کتاب علی ۱۲"),
        ("❤️", "❤"),
        ("<p>Win&nbsp;ca<b>sh</b></p><style>p {color: red}</style><!-- note --><div>now</div>", "win cash now"),
        ("<HTML><a href='https://www.evil.example/x'>pay</a>", "pay https://www.evil.example/x"),
    ],
    ids=range(8),
)
def test_spellings_of_one_text(written, plain):
    assert statistics(learned(written), False) == statistics(learned(plain), False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("می\u200cخواهم क्\u200dष", {"مي\u200cخواهم", "क्\u200dष"}),
        ("ok👍🏽👩\u200d💻😡😡", {"ok", "👍🏽", "👩\u200d💻", "😡"}),
        ("http://bank.example@evil-host.test/", {"http", "bank", "example", "evil", "host", "test", "evil_host_test"}),
        ("if a <b then <3", {"if", "a"} | {"b", "then", "3"}),
    ],
    ids=range(4),
)
def test_words(text, words):
    assert names_in(learned(text), "text", "words") == words


@pytest.mark.timeout(20)
@pytest.mark.parametrize("piece", ["<div>", "<a ", "<p x='", "://", "://a@", "\u200d"])
def test_a_long_run_of_markup_is_read_in_good_time(piece):
    assert learned("<p>word</p>" + piece * 150_000).events == 1


def test_a_model_of_format_1_keeps_its_tokeniser():
    old = read_model(ROOT / "tests/formats/format-1.model")
    before = names_in(old, "text", "words")
    reloaded = Model(learned("kırık 😡", old).export())
    assert names_in(learned("<p>çıktı", reloaded), "text", "words") - before == {"kırık", "p", "çıktı"}


def test_a_time_gives_its_own_clocks_hour_and_weekday():
    learner = Learner(features={"sent": {"kind": "time"}}, labels={"window": "1h"})
    times = ["Sat, 2 Jan 2027 23:30:00 -0800", "2027-01-02 23:01:00 UTC", 1_798_931_000, None]
    learner.feed(
        [
            *({"id": i, "sent": each, "x": 1} for i, each in enumerate(times)),
            *({"id": i, "label": "a"} for i in range(4)),
        ]
    )
    assert statistics(learner.exported()) == {
        ("class", "a"): 4,
        ("sent", "23:00", "a"): 3,
        ("sent", "Saturday", "a"): 3,
    }

import random

import pytest

from tests.support.offline import Learner

FEATURES = {"x": {"kind": "number"}, "skewed": {"kind": "number"}, "c": {"kind": "category"}, "text": {"kind": "text"}}


def stream(count, seed, noise=0.1, labeled=True, change=lambda event, draw: {}):
    draw, made = random.Random(seed), []
    for _ in range(count):
        side = draw.random() < 0.5
        event = {
            "x": draw.gauss(0, 1),
            "skewed": draw.expovariate(1),
            "c": "ab"[side],
            "text": f"w{int(draw.paretovariate(1))}",
        }
        label = {"label": "ab"[side != (draw.random() < noise)]} if labeled else {}
        made.append(event | change(event, draw) | label)
    return made


def alarms(learner):
    return {name for name, signal in learner.drift.signals.items() if signal.alarms}


@pytest.fixture
def settled():
    learner = Learner(features=FEATURES)
    learner.feed(stream(8000, 0), 250)
    assert not alarms(learner)
    return learner


@pytest.mark.parametrize("batch", [30, 1000])
def test_a_rise_in_the_error_rate_from_10_to_30_percent(settled, batch):
    settled.feed(stream(1000, 1, noise=0.3), batch)
    assert alarms(settled) == {("error_rate", "")}


@pytest.mark.parametrize(
    ("change", "signal"),
    [
        (lambda event, _: {"x": event["x"] + 1}, ("distribution", "x")),
        (lambda event, _: {"skewed": event["skewed"] + 1}, ("distribution", "skewed")),
        (lambda _, draw: {"x": None} if draw.random() < 0.2 else {}, ("missing", "x")),
        (lambda _, draw: {"text": f"v{draw.randrange(9)}"}, ("unknown", "text")),
        (lambda _, draw: {"c": "a"} if draw.random() < 0.5 else {}, ("predictions", "")),
    ],
)
def test_a_change_before_any_label(settled, change, signal):
    settled.feed(stream(1000, 1, labeled=False, change=change), 30)
    assert signal in alarms(settled)


@pytest.mark.slow
def test_no_alarm_in_a_million_stationary_events(settled):
    for seed in range(1, 101):
        settled.feed(stream(10_000, seed), 500)
    assert not alarms(settled)

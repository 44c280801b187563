"""Reviewers' verdicts come in minutes, and chargebacks in days. The verdicts mustn't blind the model to an attack."""

import heapq
import random
from functools import cache
from itertools import count

import pytest

from tests.support import fraud
from tests.support.fraud import DAY, START
from tests.support.offline import Learner

PER_DAY = 720
STEP = 15  # payments, which is half an hour
REVIEWS_PER_DAY = 15
CHARGEBACK_DELAY = 5 * DAY
VERDICT_DELAY = 20 * 60
ATTACK = 600


FEATURES = fraud.FEATURES | {"merchant": {"kind": "category"}}


def payments(days, seed, first_day=0):
    """Some merchants have more fraud than others."""
    draw = random.Random(seed)
    made = fraud.payments(days, PER_DAY, 0.02, seed, first_day)
    for each in made:
        each["merchant"] = draw.randrange(3 if each["label"] == "fraud" and draw.random() < 0.6 else 30)
    return made


def stream(seed):
    """Twelve usual days, and then two in which 600 frauds at a new merchant come among the other payments."""
    attack = fraud.payments(2, ATTACK // 2, 1, seed + 20, first_day=12)
    for number, each in enumerate(attack):
        each |= {"id": f"attack {number}", "merchant": "new", "is_confirmed": number % 20 == 0}
    return sorted(payments(14, seed) + attack, key=lambda each: each["time"])


@cache
def caught(seed, verdicts=(), reviewed="flagged"):
    sections = {"features": FEATURES, "fields": {"time": "time"}, "decision": {"threshold": {"fraud": 0.15}}}
    history = Learner(**sections)
    history.feed(payments(20, seed + 10, first_day=-20), 2000)
    learner = Learner(history.exported(), labels={"window": "30d", "default": "ok"}, **sections)
    sent, coming, order, flagged, reviews = stream(seed), [], count(), 0, 0
    for start in range(0, len(sent), STEP):
        some, labels = sent[start : start + STEP], []
        while coming and coming[0][0] <= some[0]["time"]:
            labels.append(heapq.heappop(coming)[2])
        lines = [each | {"label": None} for each in some]
        for each, said in zip(some, learner.feed(lines[:1] + labels + lines[1:]), strict=True):
            label, is_flagged = {"id": each["id"], "label": each["label"]}, said["label"] == "fraud"
            is_reviewed = False
            if each["id"].startswith("attack"):
                flagged += is_flagged
            elif (is_flagged or reviewed == "any") and reviews < (each["time"] - START) / DAY * REVIEWS_PER_DAY:
                is_reviewed = True
                reviews += 1
            if each.get("is_confirmed") or (is_reviewed and each["label"] in verdicts):
                heapq.heappush(coming, (each["time"] + VERDICT_DELAY, next(order), label))
            elif each["label"] == "fraud":
                heapq.heappush(coming, (each["time"] + CHARGEBACK_DELAY, next(order), label))
    return flagged


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("reviewed", ["flagged", "any"])
@pytest.mark.parametrize("verdicts", [("fraud", "ok"), ("fraud",)], ids=["both", "only fraud"])
def test_true_labels_that_come_sooner_cost_at_most_a_tenth_of_the_catch(seed, verdicts, reviewed):
    assert caught(seed) > ATTACK / 2
    assert caught(seed, verdicts, reviewed) >= 0.9 * caught(seed)

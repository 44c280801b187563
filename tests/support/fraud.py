"""Generated card payments, whose frauds are reported days later."""

import math
import random
from collections import defaultdict

DAY = 86400
START = 1.7e9
FEATURES = {
    "amount": {"kind": "number"},
    "country": {"kind": "category"},
    "present": {"kind": "boolean"},
    "campaign": {"kind": "category"},
}
DELAYS = {
    "fixed": lambda draw: 3 * DAY,
    "uniform": lambda draw: draw.uniform(0, 20) * DAY,
    "exponential": lambda draw: min(draw.expovariate(1 / 5), 28) * DAY,
    "spread": lambda draw: min(draw.lognormvariate(math.log(4), 0.7), 28) * DAY,
}


def payments(days, per_day, share, seed, first_day=0, start=START):
    """`campaign` is noise, and has new values every five days."""
    draw, made = random.Random(seed), []
    for number in range(days * per_day):
        day, fraud = first_day + number / per_day, draw.random() < share
        made.append(
            {
                "id": f"p{seed}-{number}",
                "time": start + day * DAY,
                "amount": round(draw.lognormvariate(3.5 + fraud, 1), 2),
                "country": draw.choices(["KR", "BR", "DE", "US"], [4, 1, 1, 1] if fraud else [1, 2, 3, 4])[0],
                "present": draw.random() < (0.3 if fraud else 0.7),
                "campaign": f"c{int(day // 5)}-{draw.randrange(3)}",
                "label": "fraud" if fraud else "ok",
            }
        )
    return made


def with_late_labels(labeled, delay, sent=("fraud",)):
    """Pairs of an arrival time and a line, in order, up to the last event."""
    draw, placed = random.Random(0), []
    for each in labeled:
        placed.append((each["time"], {key: value for key, value in each.items() if key != "label"}))
        if (at := each["time"] + delay(draw)) <= labeled[-1]["time"] and each["label"] in sent:
            placed.append((at, {"id": each["id"], "label": each["label"]}))
    return sorted(placed, key=lambda pair: pair[0])


def mean_by_ten_days(predictions, labeled):
    """Of the probability of fraud, over the predictions that had a label."""
    days, found = {each["id"]: (each["time"] - labeled[0]["time"]) / DAY for each in labeled}, defaultdict(list)
    for each in predictions:
        if each["label"]:
            found[int(days[each["id"]] // 10)].append(each["probabilities"].get("fraud", 0))
    return [sum(values) / len(values) for _, values in sorted(found.items())]

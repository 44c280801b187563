"""What is sent. Without the folder of public data sets, generated events of the same shape stand in."""

import gzip
import random
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice

import numpy as np
import orjson

# Both are prime, so that no partition goes round the rows any sooner than the topic does.
DISTINCT_EVENTS, DISTINCT_TEXTS = 30_011, 100_003
MAIN = ("numbers", "mixed", "text", "text77")
OPTIONAL = ("numbers50", "numbers500", "long", "korean", "million", "mix")
TEXT = {"text": {"kind": "text"}}


@dataclass
class Workload:
    name: str
    rows: list
    features: dict
    generated: bool

    @property
    def is_text(self):
        return "text" in self.features

    @property
    def taught(self):
        """The rows that every model learns beforehand. Accuracy is measured on the rest."""
        return self.rows[: len(self.rows) * 4 // 5]

    @cached_property
    def stream(self):
        """The rows of a backlog. A real set has too few texts, and a batch that repeats one would flatter bayesd."""
        return remixed(self.rows) if self.is_text and not self.generated else self.rows

    def values(self, count, labeled_share):
        return messages(self.stream, count, labeled_share)


def messages(rows, count, labeled_share):
    """`count` messages that go round the rows, each with an id of its own."""
    every = round(1 / labeled_share) if labeled_share else 0
    tails = []
    for number, row in enumerate(rows[:count]):
        left_out = {"id"} if every and number % every == 0 else {"id", "label"}
        tails.append(orjson.dumps({key: row[key] for key in row if key not in left_out})[1:])
    return (b'{"id":"e%d",%b' % pair for pair in enumerate(islice(cycle(tails), count)))


def remixed(rows):
    """Distinct texts that no model has met. Each joins halves of two rows of one class, and has a typo."""
    draw = random.Random(0)
    by_label = defaultdict(list)
    for row in rows:
        by_label[row["label"]].append(row["text"].split(" "))
    made = {}
    while len(made) < DISTINCT_TEXTS:
        row = draw.choice(rows)
        first, second = row["text"].split(" "), draw.choice(by_label[row["label"]])
        text = " ".join(first[: len(first) // 2] + second[len(second) // 2 :])
        at = draw.randrange(len(text) + 1)
        text = text[:at] + draw.choice(text or "x") + text[at:]
        made[text] = row | {"text": text}
    return list(made.values())


def numbers(width, count=DISTINCT_EVENTS):
    draw = np.random.default_rng(0)
    labels = draw.integers(0, 2, count)
    values = (draw.normal(size=(count, width)) + 0.3 * labels[:, None]) * draw.uniform(1, 100, width)
    names = [f"x{i}" for i in range(width)]
    return [dict(zip(names, row), label=f"c{y}") for row, y in zip(values.round(3).tolist(), labels)]


def texts(vocabulary, words, classes, count=DISTINCT_EVENTS, zipf=True, seed=0):
    """Words by Zipf's law, or else uniformly, which is the worst case for caches."""
    draw = np.random.default_rng(seed)
    labels = draw.integers(0, classes, count)
    ranks = draw.random((count, words))
    ranks = (vocabulary**ranks if zipf else vocabulary * ranks).astype(int)
    ranks = np.where(draw.random(ranks.shape) < 0.3, (ranks + 7 * labels[:, None]) % vocabulary, ranks)
    return [{"text": " ".join(map("w{:05x}".format, row)), "label": f"c{y}"} for row, y in zip(ranks.tolist(), labels)]


def mixed():
    draw = np.random.default_rng(1)
    return [row | {f"k{i}": f"value-{draw.integers(3 + 4 * i)}" for i in range(8)} for row in numbers(6)]


SOURCES = {
    "numbers": (None, lambda: numbers(10)),
    "numbers50": (None, lambda: numbers(50, 10_000)),
    "numbers500": (None, lambda: numbers(500, 5000)),
    "mixed": ("adult", mixed),
    "text": ("sms_spam", lambda: texts(9000, 16, 2)),
    "mix": ("sms_spam", lambda: texts(9000, 16, 2)),
    "text77": ("banking77", lambda: texts(2500, 12, 77)),
    "korean": ("nsmc", lambda: [row | {"text": row["text"].replace("w0", "영화")} for row in texts(50_000, 8, 2)]),
    "long": (None, lambda: texts(50_000, 500, 2, 5003)),
    "million": (None, lambda: texts(1_000_000, 40, 2, 150_000, zipf=False)),
}


def read_set(folder, name):
    with gzip.open(folder / f"{name}.jsonl.gz") as lines:
        return list(map(orjson.loads, lines))


def features_of(rows):
    kinds = {key: "category" if isinstance(value, str | bool | None) else "number" for key, value in rows[0].items()}
    return (
        TEXT if "text" in kinds else {key: {"kind": kind} for key, kind in kinds.items() if key not in ("id", "label")}
    )


def load(name, folder=None):
    public, generate = SOURCES[name]
    rows = read_set(folder, public) if folder and public else generate()
    return Workload(name, rows, features_of(rows), generated=not (folder and public))

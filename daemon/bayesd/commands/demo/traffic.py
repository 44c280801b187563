"""Generated support tickets. Nothing here is real data."""

import json
import random
from collections import deque
from typing import Any

from bayesd.transport.base import Writer

EVENTS, LABELS, PREDICTIONS = "demo.events", "demo.labels", "demo.predictions"
ID_PREFIX = "ticket-"
TOPICS = {
    "billing": "invoice charged refund card payment price receipt twice subscription tax coupon overdue",
    "delivery": "parcel late courier tracking address lost arrived damaged box driver customs doorstep",
    "account": "password login locked email reset profile verify code username delete privacy phone",
    "technical": "crash error slow screen update install freeze sync button timeout blank upload",
}
FILLER = "hello please help my the is not again today why thanks still can you order need with"
USUAL_AMOUNTS = {"billing": 4.2, "delivery": 3.6, "account": 3.0, "technical": 3.0}
LABEL_DELAY = 1.5
# The story, in seconds. It repeats, with the teams swapping back and forth.
LATE_LABELS_FROM, DRIFT_EVERY = 7, 17
FIRST_RATE, FULL_RATE = 8, 500


class Traffic:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._run = f"{ID_PREFIX}{seed:x}"
        self._sent = 0
        self._owed = 0.0
        self._clock = 0.0
        self._late: deque[tuple[float, dict[str, str]]] = deque()

    def phase(self) -> str:
        if self._clock < LATE_LABELS_FROM:
            return "Learning from tickets that come with a label"
        if self._clock < DRIFT_EVERY:
            return f"Late labels: they now come {LABEL_DELAY:g} s after the ticket, by id"
        return "Drift: two teams have swapped topics, and prices have changed"

    def send(self, writer: Writer, clock: float) -> None:
        """Everything that is due by `clock`, in seconds from the start."""
        self._owed += min(clock - self._clock, 1) * min(FIRST_RATE * 1.6 ** min(clock, 20), FULL_RATE)
        self._clock = clock
        events = []
        labels = []
        while self._owed >= 1:
            self._owed -= 1
            ticket, team = self._ticket()
            if clock >= LATE_LABELS_FROM:
                self._late.append((clock + LABEL_DELAY, {"id": ticket["id"], "label": team}))
            elif self._random.random() < 0.7:
                ticket["label"] = team
            events.append(ticket)
        while self._late and self._late[0][0] <= clock:
            labels.append(self._late.popleft()[1])
        for topic, documents in ((EVENTS, events), (LABELS, labels)):
            writer.send(topic, [json.dumps(document).encode() for document in documents], [None] * len(documents))
        writer.flush()

    def _ticket(self) -> tuple[dict[str, Any], str]:
        draw = self._random
        subject = team = draw.choice(list(TOPICS))
        drifted = int(self._clock // DRIFT_EVERY) % 2 == 1
        if drifted:
            team = {"account": "technical", "technical": "account"}.get(subject, subject)
        words = [
            *draw.sample(TOPICS[subject].split(), draw.randint(2, 3)),
            draw.choice(draw.choice(list(TOPICS.values())).split()),
            *draw.sample(FILLER.split(), 3),
        ]
        draw.shuffle(words)
        self._sent += 1
        amount = round(draw.lognormvariate(USUAL_AMOUNTS[subject] + drifted, 0.8), 2)
        return {"id": f"{self._run}-{self._sent}", "text": " ".join(words), "amount": amount}, team

"""What the demo shows. It knows only what any user can see: the predictions topic and /metrics."""

import json
from collections import Counter, deque
from typing import Any

from prometheus_client.parser import text_string_to_metric_families
from rich.console import Group
from rich.text import Text

from bayesd.commands.demo.traffic import ID_PREFIX
from bayesd.events.messages import Messages
from bayesd.reports.terminal import table

BARS = "▁▂▃▄▅▆▇█"
HISTORY = 70
FEWEST_CHECKED = 8


class View:
    def __init__(self) -> None:
        self._totals: Counter[str] = Counter()
        self._checked = 0.0, 0.0
        self._accuracies: deque[float] = deque(maxlen=HISTORY)
        self._drifts: list[str] = []
        self._latest: deque[dict[str, Any]] = deque(maxlen=5)
        self._own: deque[dict[str, Any]] = deque(maxlen=2)

    def see_metrics(self, page: str) -> None:
        totals: Counter[str] = Counter()
        self._drifts = []
        for family in text_string_to_metric_families(page):
            for name, labels, value, *_ in family.samples:
                if name.endswith("_total"):
                    totals[labels.get("outcome") or labels.get("result") or name] += int(value)
                if name == "bayesd_drift_alarms_total" and value:
                    self._drifts.append(
                        " of ".join(filter(None, [labels["signal"].replace("_", " "), labels["feature"]]))
                    )
        self._totals = totals
        correct = totals["bayesd_scored_correct_total"]
        scored = totals["bayesd_scored_total"]
        if scored - self._checked[1] >= FEWEST_CHECKED:
            self._accuracies.append((correct - self._checked[0]) / (scored - self._checked[1]))
            self._checked = correct, scored

    def see_predictions(self, messages: Messages) -> None:
        for prediction in map(json.loads, filter(None, messages.values())):
            (self._latest if prediction["id"].startswith(ID_PREFIX) else self._own).append(prediction)

    def summary(self) -> str:
        accuracy = f"{self._accuracies[-1]:4.0%}" if self._accuracies else "   -"
        counts = ", ".join(f"{self._totals[name]} {name}" for name in ("learned", "predicted"))
        drifts = f"; drift signalled: {', '.join(self._drifts)}" if self._drifts else ""
        return f"accuracy {accuracy}; {counts}, {self._totals['matched']} late labels matched{drifts}"

    def render(self, phase: str) -> Group:
        curve = "".join(BARS[min(int(accuracy * len(BARS)), len(BARS) - 1)] for accuracy in self._accuracies)
        rows: list[list[object]] = [
            [
                ("" if each["id"].startswith(ID_PREFIX) else "yours: ") + str(each["event"]["text"])[:48],
                each["label"] or each["reason"],
                f"{max(each['probabilities'].values(), default=0):.2f}",
            ]
            for each in (*self._latest, *self._own)
        ]
        predictions = table("Latest predictions", ["ticket", "team", "p"], rows)
        return Group(Text(phase, "bold"), Text(curve, "green"), Text(self.summary() + "\n"), predictions)

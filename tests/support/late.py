import random

from tests.support.generated import CLASSES, events


def shuffled_story(count, seed):
    """Events with early, late, repeated, corrected and withdrawn labels; and each event as finally labeled."""
    draw, placed, final = random.Random(seed), [], []
    for event in events(count, seed, labeled=0.2):
        event["time"] = 1.7e9 + draw.uniform(0, 10_000)
        labels = [draw.choice([*CLASSES, None]) for _ in range(draw.choice([0, 1, 1, 1, 2, 3]))]
        placed.append((draw.random(), event))
        placed += zip(sorted(draw.random() for _ in labels), ({"id": event["id"], "label": each} for each in labels))
        final.append(event | {"label": labels[-1]} if labels else event)
    return [line for _, line in sorted(placed, key=lambda entry: entry[0])], final

"""The backtest and the inspection, for a terminal. Users' text is never read as markup or control codes."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bayesd.errors import printable

LARGEST_MATRIX = 8
MISTAKES_SHOWN = 10
CLASSES_SHOWN = 12
GOALS = {"youden": "Youden's J", "f1": "F1", "costs": "cost per event"}


def table(title: str, header: list[str], rows: list[list[object]]) -> Table:
    grid = Table(title=Text(printable(title), "bold"), title_justify="left", box=box.SIMPLE_HEAD, min_width=len(title))
    grid.show_header = any(header)
    for name in header:
        grid.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(f"{cell:.4f}" if isinstance(cell, float) else printable(cell)) for cell in row))
    return grid


def common_mistakes(figures: dict[str, Any]) -> list[list[object]]:
    cells = [[a, b, n] for a, row in figures["confusion"].items() for b, n in row.items() if a != b]
    return sorted(cells, key=lambda cell: -cell[2])[:MISTAKES_SHOWN]


def remark(feature: dict[str, Any]) -> str:
    if feature["repeats"]:
        return f"repeats {feature['repeats']}"
    return "adds nothing" if feature["adds_nothing"] else ""


def listing(values: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {value:.6g}" if abs(value) >= 100 else f"{name} {value:.3g}" for name, value in values.items()
    )


def show_backtest(console: Console, figures: dict[str, Any]) -> None:
    summary: list[list[object]] = [
        ["events", figures["events"], f"{figures['rejected']} rejected; scores at most {figures['lag']} events stale"],
        ["accuracy", figures["accuracy"], f"always the most common class: {figures['majority_accuracy']:.4f}"],
        ["log loss", figures["log_loss"], ""],
        ["ROC AUC", "-" if figures["roc_auc"] is None else figures["roc_auc"], ""],
        [
            "calibration error",
            figures["calibration_error"],
            f"second half: {figures['calibration_error_second_half']:.4f}",
        ],
    ]
    if delayed := figures.get("delayed"):
        for name, title in {"accuracy": "delayed accuracy", "log_loss": "delayed log loss"}.items():
            change = delayed[name] - delayed["undelayed"][name]
            summary.append([title, delayed[name], f"{change:+.4f} on the last {delayed['events']} events"])
    console.print(table("Each event scored, then learned", ["", "", ""], summary))
    classes = figures["classes"]
    rows = [[name, each["events"], each["precision"], each["recall"]] for name, each in classes.items()]
    console.print(table("Classes", ["class", "events", "precision", "recall"], rows))
    if len(classes) <= LARGEST_MATRIX:
        rows = [[name, *(figures["confusion"][name].get(other, 0) for other in classes)] for name in classes]
        console.print(table("Confusion", ["actual \\ predicted", *classes], rows))
    else:
        console.print(table("Most common mistakes", ["actual", "predicted", "events"], common_mistakes(figures)))
    for point in figures["operating_points"]:
        result = f"{point['value']:.4f}, at precision {point['precision']:.4f} and recall {point['recall']:.4f}"
        lines = f"# best {GOALS[point['goal']]}: {result}\n{printable(point['config'])}"
        console.print(Text(lines), soft_wrap=True)


def show_model(console: Console, model: dict[str, Any]) -> None:
    size = f"{model['events']} events learned, {model['memory_bytes'] / 2**20:.1f} MiB"
    console.print(f"Version {model['version']}: {model['method']}, {size}\n")
    classes = list(model["classes"])[:CLASSES_SHOWN]
    total = len(model["classes"])
    title = "Classes" if len(classes) == total else f"Classes (the largest of {total}; --json has all)"
    console.print(table(title, ["class", "weight"], [[name, f"{model['classes'][name]:.6g}"] for name in classes]))
    rows = [
        [
            name,
            each["kind"],
            "" if each["influence"] is None else f"{each['influence']:.1%}",
            listing(each["weights"]),
            remark(each),
        ]
        for name, each in model["features"].items()
    ]
    console.print(table("Features", ["feature", "kind", "influence", "learned weights", ""], rows))
    for name, each in model["features"].items():
        console.print(table(name, ["", ""], [[label, listing(each["by_class"][label])] for label in classes]))

"""The backtest and the inspection, for a terminal. Users' text is never read as markup or control codes."""

from itertools import islice
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bayesd.errors import printable

LARGEST_MATRIX = 8
MISTAKES_SHOWN = 10
CLASSES_SHOWN = 12
GROUPS_SHOWN = 20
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
    cells = [[a, b, n] for a, row in figures["decided"]["confusion"].items() for b, n in row.items() if a != b]
    return sorted(cells, key=lambda cell: -cell[2])[:MISTAKES_SHOWN]


def remark(feature: dict[str, Any]) -> str:
    if feature["repeats"]:
        return f"repeats {feature['repeats']}"
    return "adds nothing" if feature["adds_nothing"] else ""


def listing(values: dict[str, float]) -> str:
    return "; ".join(
        f"{name} {value:.6g}" if abs(value) >= 100 else f"{name} {value:.3g}" for name, value in values.items()
    )


def headlines(figures: dict[str, Any]) -> list[list[object]]:
    """Rows of a name, a figure and a note. For a rare class, accuracy says little and comes late."""
    decided = figures["decided"]
    positive = figures["positive_class"]
    accuracy: list[list[object]] = [
        ["accuracy", decided["overall_accuracy"], f"always the most common class: {figures['majority_accuracy']:.4f}"]
    ]
    if decided["coverage"] < 0.995:
        accuracy.append(["coverage", decided["coverage"], f"accuracy of those answered: {decided['accuracy']:.4f}"])
    ranking: list[list[object]] = []
    if positive and figures["average_precision"] is not None:
        own = decided["classes"][positive]
        caught = f"{decided['confusion'][positive].get(positive, 0)} of {own['events']} caught"
        ranking = [
            ["average precision", figures["average_precision"], f"by chance: {own['events'] / figures['events']:.4f}"],
            [f"recall of {positive}", own["recall"], f"{caught}, at precision {own['precision']:.4f}"],
        ]
    rows = [*ranking, *accuracy] if figures["rare_class"] else [*accuracy, *ranking]
    rows.append(["log loss", figures["log_loss"], ""])
    if figures["roc_auc"] is not None:
        rows.append(["ROC AUC", figures["roc_auc"], ""])
    second_half = f"second half: {figures['calibration_error_second_half']:.4f}"
    rows.append(["calibration error", figures["calibration_error"], second_half])
    if delayed := figures.get("delayed"):
        late, prompt = map(_comparable, (delayed, delayed["undelayed"]))
        for name in [name for name in late if None not in (late[name], prompt[name])]:
            rows.append([f"{name} with no delay", prompt[name], f"the delay makes it {late[name] - prompt[name]:+.4f}"])
    return rows


def method_note(figures: dict[str, Any]) -> str:
    if figures["holdout"]:
        how = f"the last {figures['holdout']:.0%}, scored on a frozen model"
    elif "delayed" in figures:
        how = "each scored by a model whose labels came late, from when the first had come"
    else:
        how = f"each scored before it was learned, by a model at most {figures['lag']} events behind"
    return f"{figures['events']:,} events, {how}. {figures['rejected']} rejected."


def group_table(figures: dict[str, Any]) -> tuple[list[str], list[list[object]]]:
    names = [name for name in _comparable(figures) if name != "average precision" or figures["positive_class"]]
    rows: list[list[object]] = []
    for each in figures["by"]["groups"][:GROUPS_SHOWN]:
        values = ("-" if (value := _comparable(each)[name]) is None else value for name in names)
        rows.append([each["value"] or "(none)", each["events"], each["decided"]["coverage"], *values])
    return [figures["by"]["field"], "events", "coverage", *names], rows


def _comparable(summary: dict[str, Any]) -> dict[str, Any]:
    accuracy = summary["decided"]["overall_accuracy"]
    return {"accuracy": accuracy, "log loss": summary["log_loss"], "average precision": summary["average_precision"]}


def show_backtest(console: Console, figures: dict[str, Any]) -> None:
    console.print(Text(method_note(figures)), soft_wrap=True)
    console.print(table("", ["", "", ""], headlines(figures)))
    if figures["rare_class"]:
        for each in figures["review"]:
            result = f"{each['caught']} caught in {each['reviewed']} events (recall {each['recall']:.4f})"
            console.print(
                Text(f"# review the top {each['share']:.1%}: {result}\n{printable(each['config'])}"), soft_wrap=True
            )
        console.print()
    classes = figures["decided"]["classes"]
    confusion = figures["decided"]["confusion"]
    rows = [[name, each["events"], each["precision"], each["recall"]] for name, each in classes.items()]
    console.print(table("Classes, as published", ["class", "events", "precision", "recall"], rows))
    if len(classes) <= LARGEST_MATRIX:
        rows = [
            [name, *(confusion[name].get(other, 0) for other in classes), classes[name]["abstained"]]
            for name in classes
        ]
        console.print(table("Confusion", ["actual \\ published", *classes, "(none)"], rows))
    else:
        console.print(table("Most common mistakes", ["actual", "published", "events"], common_mistakes(figures)))
    if not figures["rare_class"]:
        rows = [
            [f"{each['min_probability']:g}", each["coverage"], each["accuracy"]] for each in figures["coverage_curve"]
        ]
        console.print(table("With decision.min_probability", ["at", "coverage", "accuracy"], rows))
    if "by" in figures:
        console.print(table(f"By {figures['by']['field']}", *group_table(figures)))
    for point in figures["operating_points"]:
        result = f"{point['value']:.4f}, at precision {point['precision']:.4f} and recall {point['recall']:.4f}"
        lines = f"# best {GOALS[point['goal']]}: {result}\n{printable(point['config'])}"
        console.print(Text(lines), soft_wrap=True)


def show_model(console: Console, model: dict[str, Any]) -> None:
    size = f"{model['events']} events learned, {model['memory_bytes'] / 2**20:.1f} MiB"
    console.print(
        ("" if model["version"] is None else f"Version {model['version']}: ") + f"{model['method']}, {size}\n"
    )
    if "tenants" in model:
        console.print(table(*tenant_table(model)))
    else:
        _show_contents(console, model)
    for warning in model["warnings"]:
        console.print(Text(printable(f"Warning: {warning}")), soft_wrap=True)


def tenant_table(model: dict[str, Any]) -> tuple[str, list[str], list[list[object]]]:
    rows: list[list[object]] = [
        [name, each["events"], each["classes"], f"{each['count_bytes'] / 1000:,.0f}"]
        for name, each in islice(model["tenants"].items(), GROUPS_SHOWN)
    ]
    title = f"The largest of {len(model['tenants'])} tenants (`model inspect --tenant` shows one)"
    return title, ["tenant", "events", "classes", "KB of counts"], rows


def _show_contents(console: Console, model: dict[str, Any]) -> None:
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
    rows = [[name, f"{each['influence']:.1%}", listing(each["weights"])] for name, each in model["together"].items()]
    if rows:
        console.print(table("Features together", ["features", "influence", "learned weights"], rows[:MISTAKES_SHOWN]))
    for name, each in model["features"].items():
        console.print(table(name, ["", ""], [[label, listing(each["by_class"][label])] for label in classes]))

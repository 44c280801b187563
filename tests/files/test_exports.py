"""Files as banks, trackers and APIs export them. `init` and then `evaluate` give the plain file's figures."""

import csv
import io
import json
import random
from datetime import date, timedelta

import pytest
import yaml

from tests.support.offline import bayesd


def payments():
    draw = random.Random(0)
    for day in range(120):
        label, usual = draw.choice([("food", -40), ("rent", -1100), ("salary", 2600)])
        amount = round(usual * draw.uniform(0.6, 1.4), 2)
        yield date(2026, 1, 1) + timedelta(day), draw.choice(["card", "transfer"]), amount, label


def table(day=str, amount=str, separator=",", newest_first=False, footer=""):
    text = io.StringIO()
    rows = [(day(when), kind, amount(size), label) for when, kind, size, label in payments()]
    csv.writer(text, delimiter=separator).writerows(
        [("date", "type", "amount", "label"), *rows[:: 1 - 2 * newest_first]]
    )
    return text.getvalue() + footer


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


def inferred(folder, content, *options, name="export.csv"):
    result = bayesd("init", folder.write(name, content), *options)
    return yaml.safe_load(result.stdout), result.stderr


def evaluated(folder, content, *options, name="export.csv", label="label"):
    path = folder.write(name, content)
    config = folder.write("inferred.yaml", bayesd("init", path, "--label", label, *options).stdout)
    return json.loads(bayesd("evaluate", "-c", config, path, "--json", *options).stdout)


def essentials(figures):
    return figures["events"], figures["rejected"], figures["log_loss"]


EXPORTS = {
    "dollars": table(amount=lambda x: f"${x:,.2f}" if x > 0 else f"(${-x:,.2f})"),
    "German": table(lambda day: f"{day:%d.%m.%Y}", lambda x: german(f"{x:,.2f} €"), ";"),
    "day first": table(lambda day: f"{day:%d/%m/%Y}", newest_first=True),
    "month first": table(lambda day: f"{day.month}/{day.day}/{day:%y} 9:00 AM", newest_first=True),
    "month's name": table(lambda day: f"{day.day} {day:%b %Y}", newest_first=True),
    "serial days": table(lambda day: (day - date(1899, 12, 30)).days, newest_first=True),
    "compact": table(lambda day: f"{day:%Y%m%d}", newest_first=True),
    "month first, with dots": table(lambda day: f"{day:%m.%d.%Y}", newest_first=True),
    "year first, in two digits": table(lambda day: f"{day:%y/%m/%d}", newest_first=True),
    "credits and debits": table(amount=lambda x: f"{abs(x):.2f} {'CR' if x > 0 else 'DR'}"),
    "a total": table(footer='\nTotal,,"6,012.55",120\n'),
    "a preamble": "Account,Label,12345\n" + table(),
    "a footer": table(footer='\n"For your information only."\nDownloaded 2026-05-09,,,\n'),
}


@pytest.mark.parametrize("content", EXPORTS.values(), ids=EXPORTS)
def test_an_export_gives_the_plain_files_figures(folder, content):
    assert essentials(evaluated(folder, content)) == essentials(evaluated(folder, table()))


def test_a_footer_is_noted(folder):
    assert any("2 lines below the table" in each for each in evaluated(folder, EXPORTS["a footer"])["warnings"])


def test_whole_amounts_with_points_between_thousands(folder):
    content = table(amount=lambda x: german(f"{round(x):,}"), separator=";")
    assert essentials(evaluated(folder, content)) == essentials(evaluated(folder, table(amount=round)))
    by_hand = folder.config(features={"amount": {"kind": "number"}})
    assert "`decimal`" in bayesd("evaluate", "-c", by_hand, folder.write("a.csv", content), fails=True).stderr


def test_columns_that_stay_doubtful_are_warned_of(folder):
    content = table(lambda day: f"{day.day % 12 + 1}/{day.month}/2026", lambda x: f"{abs(x) + 1000:,.0f}")
    config, warnings = inferred(folder, content)
    assert list(config["features"]) == ["type"]
    assert "time_format" in warnings and "`decimal`" in warnings


LOOKALIKES = {
    "candidate_salary": (lambda draw: draw.randrange(38_000, 54_000, 500), "number"),
    "build": (lambda draw: f"2024.{draw.randrange(1, 4)}.{draw.randrange(1, 4)}", "category"),
    "version": (lambda draw: draw.choice(["1.1", "1.10", "1.2", "1.20"]), "category"),
    "sort_code": (lambda draw: draw.choice(["40-47-84", "20-00-00", "60-16-13"]), "category"),
    "host": (lambda draw: f"192.168.100.{draw.randrange(100, 110)}", "category"),
    "phone": (lambda draw: f"+1415555100{draw.randrange(9)}", "category"),
    "code": (lambda draw: draw.choice(["SAR12", "TOP3", "ALL7"]), "category"),
    "lap": (lambda draw: f"{draw.randrange(20, 30)}:10", "category"),
    "weight": (lambda draw: draw.choice([draw.randrange(1, 10), *[f"{draw.uniform(1, 9):.3f}"] * 3]), "number"),
    "pesos": (lambda draw: f"${draw.randrange(1, 900)}.{draw.randrange(100, 999)}", None),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_what_only_looks_like_a_date_or_an_amount(folder, name):
    draw, (cell, kind) = random.Random(0), LOOKALIKES[name]
    rows = [f"{cell(draw)},{draw.choice('pq')},{draw.choice('ab')}" for _ in range(120)]
    config, warnings = inferred(folder, "\n".join([f"{name},other,label", *rows]))
    assert config["features"].get(name) == (kind and {"kind": kind})
    assert ("`decimal`" in warnings) == (kind is None)


def test_rows_with_the_wrong_number_of_cells_can_be_skipped(folder):
    content = table().replace("\r\n", "\r\n2026-01-01,card,1,2,food\r\n", 2)
    assert "--skip-bad-rows" in bayesd("init", folder.write("a.csv", content), fails=True).stderr
    figures = evaluated(folder, content, "--skip-bad-rows")
    assert essentials(figures) == essentials(evaluated(folder, table()))
    assert any("2 rows with the wrong number of cells" in each for each in figures["warnings"])


def test_repeated_columns_are_one_list(folder):
    config = folder.config(features={"Labels": {"kind": "counts"}}, output={"include": ["Labels"]})
    said = bayesd("replay", "-c", config, folder.write("a.csv", "key,Labels,Labels\n1,web,ios\n2,web,\n3,,\n")).stdout
    assert [json.loads(line)["event"]["Labels"] for line in said.splitlines()] == [["web", "ios"], ["web"], []]


EVENTS = [{"type": kind, "amount": amount, "label": label} for _, kind, amount, label in payments()]
JSON_FORMS = {
    "an array": json.dumps(EVENTS, indent=1),
    "an array on one line": json.dumps(EVENTS),
    "an array with an event on each line": "[" + ",\n".join(map(json.dumps, EVENTS)) + "]",
    "an array on each line": "\n".join(json.dumps(EVENTS[start : start + 7]) for start in range(0, 120, 7)),
    "indented objects": "\n".join(json.dumps(each, indent=2) for each in EVENTS),
}


@pytest.mark.parametrize("content", JSON_FORMS.values(), ids=JSON_FORMS)
def test_json_in_other_forms_than_lines(folder, content):
    plain = evaluated(folder, "\n".join(map(json.dumps, EVENTS)), name="a.json")
    assert essentials(evaluated(folder, content, name="a.json")) == essentials(plain)
    asked = folder.write("asked.json", content.replace('"label"', '"other"'))
    said = bayesd("replay", "-c", folder.path / "inferred.yaml", asked).stdout.splitlines()
    assert len({json.loads(line)["id"] for line in said}) == 120


def issues():
    draw = random.Random(0)
    for number in range(1, 91):
        user, team = draw.randrange(12), draw.randrange(3)
        link = f"https://api.example.com/repos/a/b/issues/{number}"
        author = {"login": f"user{user}", "id": 7000 + 13 * user, "node_id": f"U_{user * 31:x}", "type": "User"}
        author |= {
            "url": f"https://api.example.com/users/user{user}",
            "avatar_url": f"https://a.example.com/{user}?v=4",
        }
        labels = [
            {"id": 50 + team, "name": f"team{team}", "color": f"aa{team}", "url": f"https://a.example.com/{team}"}
        ]
        yield {
            "url": link,
            "comments_url": f"{link}/comments",
            "repository_url": "https://api.example.com/repos/a/b",
            "id": 900_000 + 17 * number,
            "number": number,
            "title": f"the w{team} thing is broken again {draw.randrange(50)}",
            "user": author,
            "labels": labels * (number % 10 > 0),
            "assignees": [],
            "reactions": {"url": f"{link}/reactions", "total_count": draw.randrange(4)},
        }


@pytest.mark.parametrize("label", ["labels.name", "labels.0.name"])
def test_an_apis_payloads(folder, label):
    content = json.dumps(list(issues()))
    config, warnings = inferred(folder, content, "--label", label, name="issues.json")
    assert list(config["features"]) == ["title", "user.login", "reactions.total_count"]
    assert "left out 'url'" in warnings
    assert evaluated(folder, content, name="issues.json", label=label)["events"] == 81


def test_a_label_that_cannot_be_read_is_an_error(folder):
    path = folder.write("issues.json", json.dumps(list(issues())))
    assert "--label: labels.id, labels.name" in bayesd("init", path, "--label", "labels", fails=True).stderr


def test_a_model_that_learns_nothing_is_warned_of(folder):
    def is_warned(events):
        return any(
            "no better than" in each for each in folder.evaluate(events, features={"x": {"kind": "number"}})["warnings"]
        )

    draw = random.Random(0)
    rare = [draw.random() < 0.03 for _ in range(2000)]
    assert is_warned([{"x": draw.random(), "label": draw.random() < 0.3} for _ in range(2000)])
    assert not is_warned([{"x": draw.gauss(1.5 * each, 1), "label": each} for each in rare])
